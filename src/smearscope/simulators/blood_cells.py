"""Draws the cells of a Romanowsky-stained blood smear, as RGB optical densities."""

from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.simulators.tissue import noise
from smearscope.simulators.window import FINEST_UM

SPRITE_PX = 128
SHARES = {
    "neutrophil": 0.55,
    "lymphocyte": 0.3,
    "monocyte": 0.08,
    "eosinophil": 0.05,
    "basophil": 0.02,
}
RED_CELL = np.array([0.24, 0.42, 0.2], np.float32)
_CHROMATIN = np.array([1.15, 1.75, 0.55])


@dataclass(frozen=True)
class _Kind:
    radius_um: tuple[float, float]
    lobes: tuple[int, ...]
    lobe_share: tuple[float, float]  # of the cell's radius
    chromatin: float
    cytoplasm: tuple[float, float, float]
    granule: tuple[float, float, float] = (0.3, 0.5, 0.15)
    granules: tuple[int, float] = (0, 1)  # how many, and their radius in pixels
    raggedness: float = 0.02


_KINDS = {
    "neutrophil": _Kind(
        (5.8, 7),
        (2, 3, 3, 4, 4, 5),
        (0.26, 0.35),
        1,
        (0.13, 0.24, 0.08),
        (0.2, 0.35, 0.1),
        (350, 0.6),
    ),
    "eosinophil": _Kind(
        (6, 7.3), (2, 2, 3), (0.32, 0.42), 0.95, (0.22, 0.45, 0.22), (0.2, 0.6, 0.4), (260, 1.5)
    ),
    "basophil": _Kind(
        (5.2, 6.4), (1, 2, 3), (0.4, 0.62), 0.8, (0.3, 0.55, 0.15), (1.1, 1.7, 0.6), (90, 1.9), 0.03
    ),
    "lymphocyte": _Kind((3.8, 5.8), (1,), (0.68, 0.9), 1.05, (0.45, 0.42, 0.1), raggedness=0.035),
    "monocyte": _Kind(
        (6.8, 8.6),
        (1, 2, 3),
        (0.42, 0.6),
        0.72,
        (0.38, 0.4, 0.12),
        granules=(80, 0.6),
        raggedness=0.06,
    ),
    "platelet": _Kind((1, 1.9), (0,), (1, 1), 0, (0.4, 0.55, 0.15), (0.5, 0.8, 0.25), (9, 1), 0.08),
    "blast": _Kind((6.6, 8.8), (1,), (0.68, 0.8), 0.8, (0.65, 0.6, 0.12), raggedness=0.035),
}


@dataclass(frozen=True)
class Sprite:
    """The picture of one cell, with masks of its body and its nucleus."""

    density: np.ndarray
    body: np.ndarray  # 0 to 1
    nucleus: np.ndarray


def draw_cell(rng: np.random.Generator, name: str, spread: float = 1) -> Sprite:
    """Draw one cell of a named kind. A larger `spread` makes cells vary more, for training."""
    kind, size = _KINDS[name], SPRITE_PX
    y_um, x_um = (np.indices((size, size), np.float32) - (size - 1) / 2) * FINEST_UM
    place = x_um + 1j * y_um

    def blob(centre: complex, radius_um: float, raggedness: float, stretch: float) -> np.ndarray:
        """Return each pixel's distance inside a ragged disc's edge, in micrometres."""
        angle = np.angle(place - centre)
        sizes = (
            rng.normal(0, raggedness, 6) * np.array([1, 0.9, 0.7, 0.5, 0.4, 0.3])
            + np.eye(6)[0] * stretch
        )
        waves = sum(
            a * np.cos(n * angle + rng.uniform(0, 7)) for n, a in enumerate(sizes.tolist(), 2)
        )
        return radius_um * (1 + waves) - np.abs(place - centre)

    def soft(inside_um: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + inside_um / 0.3, 0, 1).astype(np.float32)

    radius_um, lobes = rng.uniform(*kind.radius_um), int(rng.choice(kind.lobes))
    large = name == "lymphocyte" and rng.random() < 0.2 * spread  # with ample, pale cytoplasm
    ample = rng.uniform(1.15, 1.45) if large else 1
    inside_um = blob(
        0, ample * radius_um, ample**2 * kind.raggedness * rng.uniform(0.5, 1.2 * spread), 0.03
    )
    lobe_um = (
        radius_um
        * rng.uniform(*kind.lobe_share)
        * (1.15 if lobes == 1 and name != "lymphocyte" else 1)
    )
    ring_um = max(ample * radius_um - lobe_um - 0.6, 0) * rng.uniform(
        0.3 if lobes == 1 else 0.75, 1
    )
    gap = 2 * lobe_um / max(ring_um, 1) * (0.42 if name == "monocyte" else rng.uniform(0.55, 1.15))
    turns = rng.uniform(0, 7) + min(gap, 5.6 / max(lobes, 1)) * np.arange(lobes)
    in_nucleus_um = np.full((size, size), -1.0)
    for centre in (ring_um * np.exp(1j * turns)).tolist():
        lobe = blob(
            centre, lobe_um * rng.uniform(0.88, 1.1), 0.035 * spread, 0.03 if lobes == 1 else 0.13
        )
        in_nucleus_um = np.maximum(in_nucleus_um, lobe)
    if lobes > 1:  # joined by a thread, or as a band
        arc = (
            size / 2
            + ring_um / FINEST_UM * np.exp(1j * np.linspace(turns[0], turns[-1], 20))
            + 1j * size / 2
        )
        thread, width_px = np.zeros((size, size), np.uint8), int(rng.choice([2, 2, 3, 9, 14]))
        cv2.polylines(thread, [np.c_[arc.real, arc.imag].astype(np.int32)], False, [1], width_px)
        in_nucleus_um = np.maximum(in_nucleus_um, cv2.GaussianBlur(thread - 0.5, (0, 0), 1))
    body, nucleus = soft(inside_um), soft(np.minimum(in_nucleus_um, inside_um - 0.1))

    count, grain_px = kind.granules
    spots = np.zeros((size, size), np.float32)
    at = size / 2 + radius_um / FINEST_UM * np.sqrt(rng.random(count)) * np.exp(
        7j * rng.random(count)
    )
    spots[at.real.astype(int), at.imag.astype(int)] = 2 * np.pi * grain_px**2 * 0.8
    grains = np.minimum(cv2.GaussianBlur(spots, (0, 0), 0.8 * grain_px), 1.2)
    grains *= rng.uniform(0.6, 1.1)
    rim = 1 + rng.uniform(-0.2, 0.7) * np.exp(-np.maximum(inside_um, 0))
    wash = rim * np.exp(
        0.12 * noise(rng, size, 4) + 0.12 * noise(rng, size, 14) + rng.normal(0, 0.2 * spread)
    )
    wash /= ample**2
    wash *= 1 - 0.8 * soft(noise(rng, size, 7) - (2.1 if name == "monocyte" else 3))  # vacuoles
    clumps = 1 + rng.uniform(0.07, 0.18) * noise(rng, size, 5) + 0.07 * noise(rng, size, 2.5)
    if name == "blast":  # its chromatin is fine and even, with pale nucleoli
        clumps = 1 + 0.35 * (clumps - 1)
        for centre in (0.5 * lobe_um * rng.random(3) * np.exp(7j * rng.random(3))).tolist():
            clumps *= 1 - 0.25 * soft(blob(centre, rng.uniform(0.6, 1.3), 0.05, 0.05))
    chromatin = kind.chromatin * clumps * np.exp(rng.normal(0, 0.1 * spread))
    tints = np.exp(rng.normal(0, 0.07 * spread, (2, 3)))
    density = (
        (wash * (1 - nucleus))[..., None] * kind.cytoplasm * tints[0]
        + (grains * (1 - nucleus * (0.45 if name == "basophil" else 0.9)))[..., None] * kind.granule
        + (chromatin * nucleus)[..., None] * _CHROMATIN * tints[1]
    )
    return Sprite((density * body[..., None]).astype(np.float32), body, nucleus)


def red_cells(rng: np.random.Generator, size: int, cover: float) -> np.ndarray:
    """Return the thickness of red cells, about 1, over a square whose opposite edges match."""
    thickness, pitch_px = np.zeros((size, size), np.float32), 7.4 / FINEST_UM
    y, x = np.indices((56, 56), np.float32) - 28
    count, pallor = max(round(size / pitch_px), 1), rng.uniform(0.1, 0.85)
    for row, column in np.argwhere(rng.random((count, count)) < cover):
        centre = (np.array([row, column + row % 2 / 2]) + rng.normal(0, 0.17, 2)) * size / count
        skew = rng.normal(0, 0.07, 2).tolist()
        radius = np.hypot(
            x * (1 + skew[0]) + y * skew[1], y * (1 - skew[0]) + x * skew[1]
        ) / rng.uniform(17, 21)
        disc = np.clip((1 - radius) * 12, 0, 1) * (
            1 - pallor * rng.uniform(0.4, 1.1) * np.exp(-((radius / 0.42) ** 3))
        )
        rows, columns = ((int(at) + np.arange(56)) % size for at in centre)
        thickness[np.ix_(rows, columns)] += disc * rng.uniform(0.85, 1.15)
    return thickness
