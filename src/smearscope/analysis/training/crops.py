"""Random training crops, as another laboratory's stain, camera and focus might show them."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from smearscope.analysis.bacilli.network import FINE_STRIDE_PX, STRIDE_PX, log_ratio
from smearscope.analysis.training.clumps import paste_clump, paste_deposit
from smearscope.analysis.training.examples import Example, Role, marked, places_of

CROP_PX = 112
_SIGMA_PX = 3.6
# Columns: counterstain, fuchsin and what neither explains, as RGB optical densities.
_STAINS = np.array([[1, 0.55, 0.15], [0.1, 1, 0.4], [0.07, -0.39, 0.95]]).T


class Crops:
    """Draws from the labelled, the generated and the bacillus-free examples in fixed shares."""

    def __init__(
        self,
        labelled: Sequence[Example],
        generated: Sequence[Example],
        negatives: Sequence[Example],
        rng: np.random.Generator,
    ) -> None:
        self._rng = rng
        self._sets = (labelled, generated, negatives)
        shares = np.array([0.63, 0.29, 0.08]) * [len(each) > 0 for each in self._sets]
        self._shares = shares / shares.sum()
        self._overlays = [example for example in generated if example.faint]
        self._rods = [rod for example in labelled for rod in example.rods]

    def batch(
        self, size: int, targets: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Inputs, and targets made from their marks: by default, those of `_targets`."""
        inputs, marks = zip(*(self.one() for _ in range(size)), strict=True)
        return np.stack(inputs), np.stack(list(map(targets or _targets, marks)))

    def one(self) -> tuple[np.ndarray, np.ndarray]:
        """An input and its marks."""
        rng = self._rng
        examples = self._sets[rng.choice(len(self._sets), p=self._shares)]
        example = examples[int(rng.integers(len(examples)))]
        pixels, marks = _cut(example, rng)
        if not example.complete and self._rods and rng.random() < 0.22:
            count = int(rng.choice([1, 1, 2, 2, 2, 3, 3, 4, 6, 9, 14, 20]))
            centre_px = rng.uniform(16, CROP_PX - 16, 2)
            rods = example.rods if len(example.rods) > 2 else self._rods
            pixels, places_px = paste_clump(pixels, rods, centre_px, count, rng)
            marks = np.r_[marks, marked(places_px, Role.SINGLE if count == 1 else Role.MEMBER)]
        elif not example.complete and self._overlays and rng.random() < 0.12:
            overlay = self._overlays[rng.integers(len(self._overlays))]
            bodies, more = _cut(overlay, rng)
            pixels = cv2.convertScaleAbs(pixels * (bodies / overlay.level).astype(np.float32))
            marks = np.r_[marks, more]
        centre_px = rng.uniform(8, CROP_PX - 8, 2)
        clear = np.all(np.linalg.norm(marks[:, :2] - centre_px, axis=1) > 20)
        if clear and self._rods and rng.random() < 0.2:
            pixels = paste_deposit(
                pixels, self._rods[rng.integers(len(self._rods))], centre_px, rng
            )
        return as_seen_elsewhere(pixels, example.level, rng), marks


def as_seen_elsewhere(
    pixels: np.ndarray, level: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The network's input, had another laboratory stained and photographed this."""
    return _restain(log_ratio(degrade(pixels, rng), level), rng)


def seen_elsewhere(example: Example, rng: np.random.Generator) -> Example:
    """The same for a whole example, at another size too."""
    zoom = random_zoom(rng)
    pixels = cv2.resize(example.pixels, None, fx=zoom, fy=zoom)
    light = np.exp(np.moveaxis(as_seen_elsewhere(pixels, example.level, rng), 0, 2))
    pixels = np.clip(light * np.minimum(example.level, 190), 0, 255).astype(np.uint8, order="C")
    return Example(pixels, example.marks * (zoom, zoom, 1), example.complete)


def random_zoom(rng: np.random.Generator) -> float:
    """Bacilli differ in size between laboratories, and stated pixel sizes are often wrong."""
    return float(np.exp(rng.triangular(-0.42, 0.03, 0.6)))


def _cut(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    size = np.array(example.pixels.shape[1::-1])
    centre = rng.uniform(0, size)
    role = rng.choice([Role.SINGLE, Role.SINGLE, Role.MEMBER, Role.CLUMP, Role.DECOY, Role.DECOY])
    places = example.places(role)
    places = places if len(places) or rng.random() < 0.3 else example.places(Role.SINGLE)
    if len(places):
        centre = places[rng.integers(len(places))] + rng.uniform(-0.4, 0.4, 2) * CROP_PX
    centre = np.clip(centre, 0.4 * CROP_PX, size - 0.4 * CROP_PX)
    angle = rng.uniform(0, 2 * np.pi)
    scale = random_zoom(rng)
    turn = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    turn[0] *= rng.choice([-1, 1])
    warp = np.c_[turn, CROP_PX / 2 - 0.5 - turn @ (centre - 0.5)]
    pixels = cv2.warpAffine(
        example.pixels,
        warp,
        (CROP_PX, CROP_PX),
        flags=cv2.INTER_CUBIC,
        borderValue=example.level.tolist(),
    )
    places = (example.marks[:, :2] - centre) @ turn.T + CROP_PX / 2
    near = np.all(np.abs(places - CROP_PX / 2) < CROP_PX / 2 + 12, axis=1)
    return pixels, marked(places[near], example.marks[near, 2])


def degrade(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.2:  # an achromat focuses one colour worse, which fringes dark specks
        channels = list(cv2.split(pixels))
        worse = rng.integers(3)
        channels[worse] = cv2.GaussianBlur(channels[worse], (0, 0), rng.uniform(0.5, 1.3))
        pixels = cv2.merge(channels)
    focus = rng.random()
    if focus < 0.2:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.4))
    elif focus < 0.5:  # many cameras sharpen
        amount = rng.uniform(0.3, 1.6)
        soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 2.2))
        pixels = cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0)
    if rng.random() < 0.35:
        noise = rng.standard_normal(pixels.shape, np.float32) * np.float32(rng.uniform(0.7, 3.5))
        pixels = cv2.convertScaleAbs(np.maximum(pixels + noise, 0))
    if rng.random() < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return pixels


def _restain(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the hue and strength of each dye, then the camera's colour response."""
    mixing = np.eye(3)
    if rng.random() < 0.85:
        counterstain = np.array([1, rng.uniform(0.3, 0.7), rng.uniform(0, 0.5)])
        fuchsin = np.array([rng.uniform(-0.05, 0.5), 1, rng.uniform(0.15, 0.6)])
        stains = np.c_[
            counterstain * np.exp(rng.triangular(-0.9, 0, 0.5)),
            fuchsin * np.exp(rng.triangular(-0.5, 0.1, 0.7)),
            _STAINS[:, 2] * rng.uniform(0.5, 1.5),
        ]
        mixing = (np.eye(3) + rng.normal(0, 0.05, (3, 3))) @ stains @ np.linalg.inv(_STAINS)
    # A frame's median is not always the background of the bacillus in hand.
    offset = rng.normal(0, 0.06, 3) + (rng.normal(0, 0.45, 3) if rng.random() < 0.12 else 0)
    mixed = mixing.astype(np.float32) @ planes.reshape(3, -1) + offset.astype(np.float32)[:, None]
    return mixed.reshape(planes.shape)


def _targets(marks: np.ndarray) -> np.ndarray:
    """The network's three maps, and then where each of them is known."""

    def bumps(*roles: Role, sigma_px: float = _SIGMA_PX, stride_px: int = STRIDE_PX) -> np.ndarray:
        cells_px = np.arange(stride_px / 2, CROP_PX, stride_px, dtype=np.float32)
        x_px, y_px = places_of(marks, *roles).T
        across = np.exp(-0.5 * ((cells_px - x_px[:, None]) / sigma_px) ** 2)
        down = np.exp(-0.5 * ((cells_px - y_px[:, None]) / sigma_px) ** 2)
        return down[:, :, None] * across[:, None, :]

    fine = bumps(Role.SINGLE, sigma_px=2.6, stride_px=FINE_STRIDE_PX).max(axis=0, initial=0)
    single = [np.minimum(1.3 * fine[row::2, column::2], 1) for row in (0, 1) for column in (0, 1)]
    members = 1.3 * bumps(Role.MEMBER, sigma_px=4.5).sum(axis=0)
    stained = 1.3 * bumps(Role.CLUMP, sigma_px=3).max(axis=0, initial=0)
    clump = np.minimum(np.maximum(members, stained), 1)
    cell_share = STRIDE_PX**2 / (2 * np.pi * _SIGMA_PX**2)
    density = cell_share * bumps(Role.SINGLE, Role.MEMBER).sum(axis=0)
    unsure, unboxed, uncounted = (
        bumps(role).max(axis=0, initial=0) for role in (Role.UNSURE, Role.UNBOXED, Role.CLUMP)
    )
    known = [
        (unsure < 0.3) | (single[0] > 0.3),
        (np.maximum(unsure, unboxed) < 0.3) | (clump > 0.3),
        unsure + unboxed + uncounted < 0.1,
    ]
    return np.stack([*single, clump, density, *known]).astype(np.float32)
