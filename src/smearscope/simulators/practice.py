"""Generated fields with exact labels, varied more widely than any one slide, for training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.settings import SlideSettings

# Tests and benchmarks use seeds below this, so a model never meets a slide that it learned from.
FIRST_SEED = 10**12
_FIELDS_PER_SLIDE = 15
_FRAME_PX = (960, 640)
_CLUTTER = {"artefacts_per_field": 50, "leftover_fuchsin": 0.0}
_LENS = Lens("100x", 1.25, 0.093, 5)


@dataclass(frozen=True)
class PracticeField:
    pixels: np.ndarray
    um_per_px: float
    places_px: np.ndarray  # x and y of every body
    group_sizes: np.ndarray  # 0 for a body that is not a bacillus


def practice_fields(count: int, seed: int) -> Iterator[PracticeField]:
    """Yield fields: a third of every kind, and the rest well made and thick with debris."""
    yield from _fields(count // 3, np.random.default_rng(seed), cluttered=False)
    yield from _fields(count - count // 3, np.random.default_rng([seed, 1]), cluttered=True)


def _fields(count: int, rng: np.random.Generator, cluttered: bool) -> Iterator[PracticeField]:
    half_um = np.array(_FRAME_PX) * _LENS.um_per_px / 2
    for first in range(0, count, _FIELDS_PER_SLIDE):
        stain = rng.choice(["blue", "green", "purple"], p=[0.77, 0.15, 0.08])
        load = rng.choice([0, 20, 50, 120, 900], p=[0.15, 0.3, 0.3, 0.2, 0.05])
        settings = SlideSettings(
            seed=FIRST_SEED + int(rng.integers(2**32)),
            afb_per_field=0 if stain == "purple" else 25 if cluttered else load,
            clumping=rng.uniform(0.1, 0.5),
            artefacts_per_field=rng.uniform(15, 45),
            thickness=rng.choice([0.05, 0.4, 1, 1, 1, 1.5, 2.5, 5]),
            leftover_fuchsin=rng.choice([0, 0, 0, 0, 0.2, 0.5, 1]),
            counterstain=stain,
        )
        if cluttered:
            settings = settings.model_copy(update=_CLUTTER | {"thickness": rng.uniform(0.4, 2)})
        slide = GeneratedSlide(settings)
        optics = Optics(rng, _FRAME_PX, noise_dn=rng.uniform(1, 4), dust_specks=0)
        for index in range(min(_FIELDS_PER_SLIDE, count - first)):
            x_um, y_um = centre_um = settings.centre_um + 2 * half_um * divmod(index, 5)
            pixels = optics.frame(slide, _LENS, (x_um, y_um), rng.uniform(0, 0.75))
            (x0, y0), (x1, y1) = centre_um - half_um, centre_um + half_um
            bodies = slide.bodies_in((x0 - 2, y0 - 2, x1 + 2, y1 + 2))
            places_px = np.c_[bodies["x_um"] - x0, bodies["y_um"] - y0] / _LENS.um_per_px
            yield PracticeField(pixels, _LENS.um_per_px, places_px, _as_seen(bodies))


def _as_seen(bodies: np.ndarray) -> np.ndarray:
    """Return group sizes, with two or three rods that can be told apart counted as singles."""
    size = bodies["group_size"]
    apart_um = np.hypot(*(np.subtract.outer(bodies[key], bodies[key]) for key in ("x_um", "y_um")))
    parallel = np.abs(np.sin(np.subtract.outer(bodies["angle"], bodies["angle"]))) < 0.45
    merged = (apart_um < np.where(parallel, 3, 1.3)) & (size > 1) & ~np.eye(len(size), dtype=bool)
    return np.where((size > 1) & (size < 4) & ~merged.any(axis=1), 1, size)
