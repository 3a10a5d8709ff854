"""Make training images: real fields, restained, with drawn bacilli and debris laid on them."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX, log_ratio
from smearscope.analysis.training import imaging, shapes
from smearscope.analysis.training.examples import Example, Role, TrainingSets, marked
from smearscope.analysis.training.imaging import log_uniform
from smearscope.analysis.training.shapes import Shape

_SOURCE_SHARES = (0.57, 0.21, 0.22)  # labelled, generated, without bacilli
_SHAPES_KEPT, _LEAST_SHAPES, _NEW_SHAPE_SHARE = 600, 40, 0.04  # drawing one is slow
_USUAL_AREA_PX = 128**2  # numbers of bodies are given for this area
# A bacillus that nobody could see would teach the network to imagine them, so none is drawn that
# is less red than this, lost in the colours around it, or on something darker than this.
_FAINTEST_REDNESS, _LEAST_OVER_CLUTTER, _DARKEST_DENSITY = 0.04, 3, 1.4
_BLACK_DN = 16
_MARK_REACH_PX = 12  # beyond the image's edge
_AIMS = (Role.SINGLE, Role.SINGLE, Role.MEMBER, Role.CLUMP, Role.DECOY, Role.DECOY)

Draw = Callable[[np.random.Generator], Shape]


@dataclass(frozen=True)
class Synthetic:
    """Holds one finished training image, with its marked points."""

    pixels: np.ndarray
    level: np.ndarray  # the background of the field that the image stands for
    marks: np.ndarray  # x_px, y_px, role
    lengths_px: np.ndarray  # for each mark, that of its bacillus; NaN unless it was drawn here
    complete: bool  # every bacillus is marked


@dataclass
class _Smear:
    """Holds an image in the making, before the camera has seen it."""

    density: np.ndarray  # channel, row, column
    zoom: float
    marks: np.ndarray
    lengths_px: np.ndarray
    complete: bool
    rng: np.random.Generator


class Synthesiser:
    """Makes any number of training images, each as another laboratory might have taken it."""

    def __init__(self, sets: TrainingSets) -> None:
        self._sources = sets
        shares = np.multiply(_SOURCE_SHARES, [len(each) > 0 for each in sets])
        self._shares = shares / shares.sum()
        self._shapes = defaultdict[Draw, deque[Shape]](lambda: deque(maxlen=_SHAPES_KEPT))

    def __call__(self, side_px: int, rng: np.random.Generator) -> Synthetic:
        source = rng.choice(len(self._sources), p=self._shares)
        example = self._sources[source][rng.integers(len(self._sources[source]))]
        is_generated, is_negative = source == 1, source == 2
        # A generated crystal, once shrunk, faded and blurred, is the very image of a real bacillus.
        plain = is_generated or rng.random() < (0.15 if is_negative else 0.25)
        zoom = imaging.random_zoom(rng) ** (0.25 if is_generated else 1)
        zoom *= log_uniform(rng, 1, 1.5) if is_negative else 1
        pixels, marks = _cut(example, side_px, zoom, rng)
        unknown = np.full(len(marks), np.nan)
        if plain:
            level = example.level * rng.lognormal(0, 0.06, 3)
            return Synthetic(pixels, level, marks, unknown, example.complete)

        density = -log_ratio(pixels, example.level)
        smear = _Smear(density, zoom, marks, unknown, example.complete, rng)
        red, blue = imaging.fuchsin(rng), imaging.counterstain(rng)
        if bleached := rng.random() < (0.35 if is_negative else 0.3):
            self._remove_fuchsin(smear, blue, blue if is_negative else imaging.dirt(rng))
        else:
            self._restain(smear, red, blue, faint=not example.complete)
        crowding = side_px**2 / _USUAL_AREA_PX
        if is_negative and not bleached and _is_another_stain(example):
            self._add_precipitate(smear, crowding * rng.choice([0, 0.5, 1]))
        else:
            self._add_debris(smear, red, blue, crowding * rng.choice([0, 0.5, 1, 2]))
            if rng.random() < (0.7 if smear.complete else 0.5):
                self._add_bacilli(smear, red, crowding * rng.choice([0.5, 1, 2.5]))
        if rng.random() < 0.25 and smear.complete:  # the whole slide has faded
            smear.density *= np.float32(rng.uniform(0.3, 0.8))

        level = log_uniform(rng, 110, 235) * np.exp(-rng.uniform(0, 0.4, 3))
        blur_px = zoom * rng.choice([0, 0, 0.5, 1]) * rng.uniform(0.5, 1.2)
        pixels = imaging.photographed(smear.density, level, blur_px, rng)
        # A frame's median is not always the background of the bacillus in hand.
        level = level * rng.lognormal(0, 0.3 if rng.random() < 0.12 else 0.05, 3)
        columns, rows = np.clip(smear.marks[:, :2], 0, side_px - 1).astype(int).T
        lit = cv2.blur(pixels[..., 1], (11, 11))[rows, columns] > _BLACK_DN
        return Synthetic(pixels, level, smear.marks[lit], smear.lengths_px[lit], smear.complete)

    def batch(
        self,
        size: int,
        side_px: int,
        targets: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return network inputs, and the targets that the given function makes from their marks."""
        images = [self(side_px, rng) for _ in range(size)]
        return (
            np.stack([log_ratio(each.pixels, each.level) for each in images]),
            np.stack([targets(each.marks) for each in images]),
        )

    def _restain(self, smear: _Smear, red: np.ndarray, blue: np.ndarray, faint: bool) -> None:
        """Change the hue and depth of both dyes. A `faint` field can bear much deepening."""
        rng = smear.rng
        depth = log_uniform(rng, 0.6, 3) if faint else log_uniform(rng, 0.5, 2)
        counter_depth = min(depth * log_uniform(rng, 0.35, 1.3), 2)
        red = red * (0.7, 1, 1)  # real bacilli bring some grey of their own
        smear.density = imaging.restained(smear.density, red * depth, blue * counter_depth, rng)

    def _remove_fuchsin(self, smear: _Smear, blue: np.ndarray, dirt: np.ndarray) -> None:
        """Turn every real bacillus, boxed or not, into a rod that is not acid-fast."""
        rng = smear.rng
        other = blue if rng.random() < 0.65 else dirt
        depth = log_uniform(rng, 0.1, 2.4)
        smear.density = imaging.without_fuchsin(smear.density, blue * depth, other * depth)
        smear.marks, smear.lengths_px, smear.complete = smear.marks[:0], np.empty(0), True

    def _add_debris(self, smear: _Smear, red: np.ndarray, blue: np.ndarray, amount: float) -> None:
        rng = smear.rng
        if rng.random() < 0.25:  # cytoplasm keeps some fuchsin, which shows between dark nuclei
            cells = cv2.blur(np.clip(smear.density[0], 0, 1), (int(rng.integers(5, 25)),) * 2)
            smear.density += imaging.mixed(red[:, None] * rng.uniform(0.1, 0.8), cells[None])
        if (
            smear.complete and rng.random() < 0.08
        ):  # a thick patch, in which noise is all that shows
            dye = (blue + (red - blue) * rng.random()) * rng.uniform(1, 3.5)
            smear.density += dye.astype(np.float32)[:, None, None]
        # Each kind's number in the usual area, and the chance that it holds fuchsin.
        kinds: dict[Draw, tuple[float, float]] = {
            shapes.rod: (1.2, 0),
            shapes.clump: (0.4, 0),
            shapes.grains: (1.8, 0.55),
            shapes.blot: (0.8, 0.5),
            shapes.shard: (0.5, 0),
            shapes.sheet: (0.45, 0.75),
            shapes.thread: (0.3, 0.6),
        }
        for draw, (number, red_share) in kinds.items():
            for _ in range(rng.poisson(number * amount)):
                dye = blue if rng.random() < 0.45 else imaging.dirt(rng)
                if rng.random() < red_share:
                    dye = red + (dye - red) * max(rng.uniform(-0.7, 0.7), 0)
                depth = log_uniform(rng, 0.12, 1.2 if draw in (shapes.sheet, shapes.thread) else 3)
                self._lay(smear, draw, dye * depth, rng.choice([0.3, 0.6, 1, 1.8]), glint=0.5)

    def _add_precipitate(self, smear: _Smear, amount: float) -> None:
        """Lay purple bodies of any shape on a smear in which purple is no sign of a bacillus."""
        rng = smear.rng
        for draw in (shapes.rod, shapes.rod, shapes.clump, shapes.grains):
            for _ in range(rng.poisson(0.6 * amount)):
                dye = imaging.azure(rng) * log_uniform(rng, 0.12, 1.5)
                self._lay(smear, draw, dye, rng.uniform(0.3, 1.2), glint=0.3)

    def _add_bacilli(self, smear: _Smear, red: np.ndarray, amount: float) -> None:
        rng = smear.rng
        depth, softness_px = log_uniform(rng, 0.16, 2.4), rng.uniform(0.3, 1.1)
        for _ in range(1 + rng.poisson(2.5 * amount)):
            draw = shapes.rod if rng.random() < 0.72 else shapes.clump
            dye = (red + rng.normal(0, 0.04, 3)) * depth * rng.lognormal(0, 0.3)
            # A smear is thicker than the depth of field, so some bacilli lie out of focus.
            blur_px = np.hypot(softness_px, rng.choice([0, 0, 0, 1, 2]) * rng.uniform(0.5, 1))
            self._lay(smear, draw, dye, blur_px, glint=0.15, is_afb=True)

    def _lay(
        self,
        smear: _Smear,
        draw: Draw,
        dye: np.ndarray,
        blur_px: float,
        glint: float,
        is_afb: bool = False,
    ) -> None:
        """Add one shape at random. `glint` bounds the bright fringe that refraction gives it."""
        rng, side_px = smear.rng, smear.density.shape[1]
        drawn = self._shapes[draw]
        if len(drawn) < _LEAST_SHAPES or rng.random() < _NEW_SHAPE_SHARE:
            drawn.append(draw(rng))
        shape = drawn[rng.integers(len(drawn))]
        turn = _random_turn(rng) * smear.zoom * shape.um_per_px / WORKING_UM_PER_PX
        half_px = np.divide(shape.thickness.shape[::-1], 2)
        # Bacilli are often in or on cells, so the bluest of a few places is taken.
        offered_px = rng.uniform(0, side_px, (rng.integers(1, 4), 2))
        centre_px = offered_px[smear.density[0, *offered_px.astype(int).T[::-1]].argmax()]
        reach_px = np.abs(turn) @ half_px + 3 * blur_px
        x0, y0 = corner_px = np.maximum(centre_px - reach_px, 0).astype(int)
        x1, y1 = np.minimum(centre_px + reach_px + 1, side_px).astype(int)
        warp = np.c_[turn, centre_px - corner_px - 0.5 - turn @ (half_px - 0.5)]
        thickness = cv2.warpAffine(shape.thickness, warp, (x1 - x0, y1 - y0))
        thickness = cv2.filter2D(thickness, -1, imaging.blur_spot(blur_px * smear.zoom))
        window = smear.density[:, y0:y1, x0:x1]
        if is_afb:
            if not _would_show(thickness, dye, window):
                return
            places_px = (shape.marks[:, :2] - half_px) @ turn.T + centre_px
            smear.marks = np.r_[smear.marks, marked(places_px, shape.marks[:, 2])]
            lengths_px = shape.lengths_um * smear.zoom / WORKING_UM_PER_PX
            smear.lengths_px = np.r_[smear.lengths_px, lengths_px]
        window += dye.astype(np.float32)[:, None, None] * thickness
        if rng.random() < 0.35:
            fringe = thickness - cv2.GaussianBlur(thickness, (0, 0), 2 * smear.zoom)
            window += fringe * np.float32(dye[1] * glint * rng.uniform(-1, 2))


def _is_another_stain(example: Example) -> bool:
    """Tell whether the darkest parts of a field are purple, as in a blood film, and not blue."""
    red, green, _ = -log_ratio(example.pixels[::4, ::4], example.level)
    darkest = red + green >= np.percentile(red + green, 97)
    return bool(green[darkest].sum() > red[darkest].sum())


def _would_show(thickness: np.ndarray, dye: np.ndarray, density: np.ndarray) -> bool:
    """Tell whether a body would stand out as red from the smear that it is laid on."""
    under = np.vdot(density[1], thickness) / (thickness.sum() + 1e-6)
    redness = thickness.max() * (dye[1] - dye[0]) * np.exp(-max(under, 0) / 2)
    around = cv2.blur(density[1] - density[0], (3, 3))
    clutter = np.std(around - cv2.blur(around, (9, 9)))
    least = max(_FAINTEST_REDNESS, _LEAST_OVER_CLUTTER * clutter)
    return bool(redness > least and under < _DARKEST_DENSITY)


def _cut(
    example: Example, side_px: int, zoom: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cut a turned and magnified square, usually around a marked object, with its marks."""
    size_px = np.array(example.pixels.shape[1::-1])
    centre_px = rng.uniform(0, size_px)
    places_px = example.places(_AIMS[rng.integers(len(_AIMS))])
    if len(places_px) == 0 and rng.random() < 0.6:
        places_px = example.places(Role.SINGLE)
    if len(places_px):
        centre_px = places_px[rng.integers(len(places_px))] + rng.uniform(-0.4, 0.4, 2) * side_px
    margin_px = np.minimum(0.45 * side_px / zoom, size_px / 2)
    centre_px = np.clip(centre_px, margin_px, size_px - margin_px)
    turn = _random_turn(rng) * zoom
    pixels = cv2.warpAffine(
        example.pixels,
        np.c_[turn, side_px / 2 - 0.5 - turn @ (centre_px - 0.5)],
        (side_px, side_px),
        flags=cv2.INTER_CUBIC,
        borderValue=example.level.tolist(),
    )
    places_px = (example.marks[:, :2] - centre_px) @ turn.T + side_px / 2
    near = np.all(np.abs(places_px - side_px / 2) < side_px / 2 + _MARK_REACH_PX, axis=1)
    return pixels, marked(places_px[near], example.marks[near, 2])


def _random_turn(rng: np.random.Generator) -> np.ndarray:
    """Draw a rotation, mirrored half of the time."""
    angle, mirror = rng.uniform(0, 2 * np.pi), 2 * rng.integers(2) - 1
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[mirror * cos, -mirror * sin], [sin, cos]])
