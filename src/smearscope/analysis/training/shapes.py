"""Draw the shapes of bacilli, clumps and debris, to be stained and laid on real fields."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.training.examples import Role, marked

FINE_UM_PER_PX = 0.09
_COARSE_UM_PER_PX = 0.18  # for shapes many times the size of a bacillus
_STEP_UM = 0.04  # between the points of a line
_MARGIN_UM = 1.0
_BODY_MARK_EVERY = 18  # points of a line
_CLUMP_SIZES = (2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 8, 11, 15, 20)


@dataclass(frozen=True)
class Shape:
    """Says how much stain lies at each pixel of a body. It is about 1 along the axis of a rod."""

    thickness: np.ndarray
    um_per_px: float
    marks: np.ndarray  # x_px, y_px, role
    lengths_um: np.ndarray  # for each mark, that of its bacillus


def rod(rng: np.random.Generator) -> Shape:
    """Draw one bacillus: straight, curved or kinked, and evenly stained or beaded."""
    width_um = rng.uniform(0.35, 0.95)
    length_um = rng.uniform(6, 11) if rng.random() < 0.05 else _length_um(rng, width_um)
    return _bacilli([_axis(rng, length_um)], width_um, rng)


def clump(rng: np.random.Generator) -> Shape:
    """Draw bacilli that lie side by side in a cord, end to end, in a fan or in a heap."""
    count, width_um = int(rng.choice(_CLUMP_SIZES)), rng.uniform(0.35, 0.75)
    disorder, usual_um = rng.choice([0.06, 0.15, 0.35, 1.0]), _length_um(rng, width_um)
    spread = np.sqrt(count - 1)
    along_um = rng.normal(0, rng.uniform(0.05, 0.35) * usual_um, count) * spread
    across_um = np.linspace(-0.5, 0.5, count) * rng.uniform(0.7, 2.2) * width_um * spread
    lengths_um = np.clip(usual_um * rng.lognormal(0, 0.22, count), 2.4 * width_um, 7)
    axes = [
        _axis(rng, length_um) * np.exp(1j * rng.normal(0, disorder)) + along + 1j * across
        for length_um, along, across in zip(lengths_um, along_um, across_um, strict=True)
    ]
    if count <= 3 and rng.random() < 0.5:  # daughters that have snapped apart into a V or a chain
        snap = rng.choice([0.25, 1.4])
        for index in range(1, count):
            turned = (axes[index] - axes[index][0]) * np.exp(1j * rng.normal(0, snap))
            gap_um = rng.uniform(0.5, 1.2) + width_um / 2
            gap_um *= np.exp(1j * rng.normal(0, 0.4))
            axes[index] = axes[index - 1][-1] + gap_um + turned
    elif rng.random() < 0.4:  # a cord bends as a whole
        bend_per_um = rng.normal(0, 0.04)
        axes = [axis + 1j * bend_per_um * axis.real**2 for axis in axes]
    return _bacilli(axes, width_um, rng)


def grains(rng: np.random.Generator) -> Shape:
    """Draw one round speck, or a scatter of them, as stain precipitate and cocci form."""
    count = int(rng.choice([1, 1, 1, 1, 1, 2, 2, 4, 9, 25, 60]))
    usual_um = np.clip(rng.lognormal(-0.75 if count < 9 else -1.2, 0.5), 0.18, 2.2)
    radii_um = usual_um * rng.lognormal(0, 0.25, count)
    # A few specks that touch in a row are a beaded rod to any eye, so a few are spread widely.
    spread_um = usual_um * np.sqrt(count - 1) * (rng.uniform(1, 2.5) if count > 4 else 4)
    places_um = rng.normal(0, spread_um, (count, 2))
    if count == 2 and usual_um > 0.45:  # but two stout ones are not
        places_um = np.outer([-1, 1], [0, radii_um.sum() * rng.uniform(0.4, 0.65)])
    y_um, x_um = _grid_um(np.abs(places_um).max() + 1.3 * radii_um.max(), FINE_UM_PER_PX)
    thickness, stretch = np.zeros_like(x_um), rng.uniform(1, 1.3)
    for (x, y), radius_um in zip(places_um.tolist(), radii_um.tolist(), strict=True):
        inside = 1 - (((x_um - x) / stretch) ** 2 + (y_um - y) ** 2) / radius_um**2
        thickness += np.sqrt(np.maximum(inside, 0)) * rng.uniform(0.6, 1.2)
    return _debris(thickness, FINE_UM_PER_PX)


def blot(rng: np.random.Generator) -> Shape:
    """Draw a lump of uneven outline and texture, too stout to be taken for a cord of bacilli."""
    radius_um = np.clip(rng.lognormal(0.55, 0.5), 0.7, 5)
    stretch = rng.uniform(1, np.clip(radius_um, 1.2, 2.2))
    y_um, x_um = _grid_um(1.6 * radius_um * stretch, _COARSE_UM_PER_PX)
    wobble = rng.uniform(0.05, 0.28) * _noise(rng, len(x_um), radius_um / _COARSE_UM_PER_PX)
    inside_um = radius_um * (1 + wobble) - np.hypot(x_um / stretch, y_um)
    body = 0.5 + 0.5 * np.tanh(inside_um / rng.uniform(0.1, 0.1 + 0.3 * radius_um))
    texture = rng.uniform(0, 0.3) * _noise(rng, len(x_um), rng.uniform(3, 9))
    return _debris(body * np.exp(texture), _COARSE_UM_PER_PX)


def shard(rng: np.random.Generator) -> Shape:
    """Draw a crystal or a chip of glass, which refraction outlines in dark and bright bands."""
    length_um = np.clip(rng.lognormal(1.1, 0.6), 1, 12)
    width_um = max(length_um / rng.uniform(1, 5), 0.5)
    y_um, x_um = _grid_um(1.5 * length_um + 1, _COARSE_UM_PER_PX)
    power, side_px = rng.choice([1, 1.5, 2, 5]), len(x_um)
    reach = (np.abs(x_um / length_um) ** power + np.abs(y_um / width_um) ** power) ** (1 / power)
    wobble = rng.uniform(0, 0.3) * _noise(rng, side_px, rng.uniform(6, 20))
    body = (reach < 1 + wobble) * (
        1 + rng.uniform(0, 0.6) * _noise(rng, side_px, rng.uniform(4, 9))
    )
    body, band_px = body.astype(np.float32), rng.uniform(1, 2.5)
    bands = cv2.GaussianBlur(body, (0, 0), band_px) - cv2.GaussianBlur(body, (0, 0), 1.7 * band_px)
    bands *= rng.choice([-3, 3, 5]) * (1 + 0.5 * _noise(rng, side_px, 15))
    return _debris(rng.uniform(0, 0.7) * body + np.maximum(bands, -0.35), _COARSE_UM_PER_PX)


def sheet(rng: np.random.Generator) -> Shape:
    """Draw a lake of stain or a flat cell, whose rim may have dried or curled into a line."""
    radius_um = rng.uniform(4, 22)
    y_um, x_um = _grid_um(1.5 * radius_um, _COARSE_UM_PER_PX)
    side_px, sides = len(x_um), int(rng.choice([4, 5, 7, 24]))
    angles = (np.arange(sides) + rng.uniform(-0.3, 0.3, sides)) * 2 * np.pi / sides
    reach_um = np.max([x_um * np.cos(a) + y_um * np.sin(a) for a in angles.tolist()], axis=0)
    inside_um = radius_um * (0.7 + rng.uniform(0, 0.1) * _noise(rng, side_px, side_px / 6))
    inside_um += rng.uniform(0, 0.4) * _noise(rng, side_px, 14) - reach_um
    body = 0.5 + 0.5 * np.tanh(inside_um / rng.choice([0.15, 0.3, 0.8, 2]))
    texture = sum(rng.uniform(0, 0.2) * _noise(rng, side_px, grain) for grain in (3, 7, 30))
    rim = np.exp(-(((inside_um - 0.3) / rng.uniform(0.25, 0.8)) ** 2))
    rim *= np.maximum(1 + 0.6 * _noise(rng, side_px, 45), 0) * rng.choice([0, 0, 0.3, 0.8, -0.4])
    return _debris(body * np.exp(texture) + rim, _COARSE_UM_PER_PX)


def thread(rng: np.random.Generator) -> Shape:
    """Draw a fibre, a strand of mucus or a scratch: as thin as a bacillus, but far longer."""
    along = np.linspace(-1, 1, round(rng.uniform(22, 60) / _STEP_UM))
    heading = _wave(rng, len(along), 6) * rng.choice([0.02, 0.2, 0.5])
    axis = np.cumsum(_STEP_UM * np.exp(1j * heading))
    stain = np.exp(rng.uniform(0, 0.45) * _wave(rng, len(along), int(rng.integers(4, 20))))
    stain *= 1 - np.abs(along) ** rng.choice([2, 8])
    thickness, _ = _draw(axis, stain, rng.choice([0.4, 0.6, 0.9, 1.5, 2.5]))
    coarse = cv2.resize(thickness, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return _debris(coarse, _COARSE_UM_PER_PX)


def _length_um(rng: np.random.Generator, width_um: float) -> float:
    """Draw the length of a bacillus's axis, to which its round ends add a little."""
    return float(np.clip(rng.lognormal(np.log(2.7), 0.42), max(1.1, 1.9 * width_um), 8))


def _axis(rng: np.random.Generator, length_um: float) -> np.ndarray:
    """Return points along a bacillus as complex micrometres, with its middle at zero."""
    along = np.linspace(-0.5, 0.5, round(length_um / _STEP_UM))
    heading = along * rng.normal(0, rng.choice([0.1, 0.3, 0.6, 1.2]) * min(length_um / 3, 1.2))
    heading += rng.choice([0, 0, 0.1, 0.22]) * _wave(rng, len(along), 2 + int(length_um / 1.5))
    if rng.random() < 0.15:
        heading += rng.normal(0, 0.5) * (along > rng.uniform(-0.3, 0.3))
    axis = np.cumsum(_STEP_UM * np.exp(1j * heading))
    return axis - axis[len(axis) // 2]


def _beads(rng: np.random.Generator, points: int) -> np.ndarray:
    """Return the stain along a bacillus, which may gather in granules with pale gaps between."""
    at_um = np.arange(points) * _STEP_UM
    count = max(round(at_um[-1] / rng.uniform(0.7, 1.4)) + 1, 2)
    beads_um = np.linspace(0.15, at_um[-1] - 0.15, count) + rng.normal(0, 0.13, count)
    beads = np.exp(-0.5 * ((at_um[:, None] - beads_um) / rng.uniform(0.12, 0.3)) ** 2)
    beads = beads @ rng.uniform(0.4, 1, count)
    beading = rng.choice([0, 0.2, 0.4, 0.6, 0.85 if count > 2 else 0.5])
    stain = 1 - beading + beading * beads / beads.mean()
    if rng.random() < 0.4:  # many taper like a spindle, and so are palest at their ends
        stain *= 1.25 - rng.uniform(0.5, 1.1) * np.abs(np.linspace(-1, 1, points)) ** 2
    return stain * np.exp(rng.uniform(0, 0.25) * _wave(rng, points, 3))


def _bacilli(axes: list[np.ndarray], width_um: float, rng: np.random.Generator) -> Shape:
    stain = np.concatenate([_beads(rng, len(axis)) * rng.lognormal(0, 0.15) for axis in axes])
    thickness, corner_um = _draw(np.concatenate(axes), stain, width_um)
    lines_um = [np.c_[(axis - corner_um).real, (axis - corner_um).imag] for axis in axes]
    marks, lengths_um = [], []
    for index, line_um in enumerate(lines_um):
        others = lines_um[:index] + lines_um[index + 1 :]
        apart_um = cdist(line_um[::4], np.concatenate(others)[::4]) if others else np.ones((1, 1))
        # A rod can be told apart if most of its length lies clear of the others.
        clear = np.mean(apart_um.min(axis=1) > width_um + 0.2) > (0.55 if len(axes) < 4 else 0.85)
        middle_um = (line_um[len(line_um) // 2] + line_um.mean(axis=0)) / 2
        marks += [
            marked(middle_um / FINE_UM_PER_PX, Role.SINGLE if clear else Role.MEMBER),
            marked(line_um[::_BODY_MARK_EVERY] / FINE_UM_PER_PX, Role.BODY),
        ]
        lengths_um += [len(line_um) * _STEP_UM] * (1 + len(marks[-1]))
    # Stray light keeps a heap of rods from looking as dark as their sum.
    most = rng.choice([0.9, 1.5, 2.5, 5])
    thickness = most * np.tanh(thickness / most)
    return Shape(thickness, FINE_UM_PER_PX, np.concatenate(marks), np.array(lengths_um))


def _draw(points_um: np.ndarray, stain: np.ndarray, width_um: float) -> tuple[np.ndarray, complex]:
    """Sweep a ball of stain along the points. Return the picture and the place of its corner."""
    margin_um = _MARGIN_UM + width_um / 2
    corner_um = complex(points_um.real.min(), points_um.imag.min()) - margin_um * (1 + 1j)
    at_px = (points_um - corner_um) / FINE_UM_PER_PX
    rows, columns = at_px.imag.astype(int), at_px.real.astype(int)
    line = np.zeros((rows.max() + rows.min() + 1, columns.max() + columns.min() + 1), np.float32)
    np.add.at(line, (rows, columns), stain * _STEP_UM / FINE_UM_PER_PX)
    y_um, x_um = _grid_um(width_um / 2, FINE_UM_PER_PX, margin_um=0)
    ball = np.sqrt(np.maximum(1 - (x_um**2 + y_um**2) / (width_um / 2) ** 2, 0))
    ball = cv2.GaussianBlur(np.pad(ball, 3), (0, 0), 1)
    return cv2.filter2D(line, -1, ball / ball.sum(axis=0).max()), corner_um


def _debris(thickness: np.ndarray, um_per_px: float) -> Shape:
    smooth = cv2.GaussianBlur(thickness.astype(np.float32), (0, 0), FINE_UM_PER_PX / um_per_px)
    return Shape(smooth, um_per_px, marked(np.empty(0), Role.DECOY), np.empty(0))


def _grid_um(reach_um: float, um_per_px: float, margin_um: float = _MARGIN_UM) -> np.ndarray:
    half_px = int(np.ceil((reach_um + margin_um) / um_per_px))
    return (np.indices((2 * half_px + 1,) * 2, np.float32) - half_px) * um_per_px


def _noise(rng: np.random.Generator, side_px: int, grain_px: float) -> np.ndarray:
    coarse = rng.standard_normal((int(side_px / grain_px) + 2,) * 2, np.float32)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def _wave(rng: np.random.Generator, points: int, knots: int) -> np.ndarray:
    coarse = rng.standard_normal((1, knots))
    return cv2.resize(coarse, (points, 1), interpolation=cv2.INTER_CUBIC)[0]
