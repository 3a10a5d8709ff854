"""Generates a Ziehl-Neelsen sputum smear from a seed, one small square at a time."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product

import cv2
import numpy as np

from smearscope.simulators import bodies, strokes, tissue
from smearscope.simulators.geometry import SmearGeometry
from smearscope.simulators.settings import SlideSettings
from smearscope.simulators.window import Rect, Texture, Window

FIELD_UM2 = 20_000
_SQUARE_UM = 400
_CELL_SHAPES = 40  # the first two are squamous
_COUNTERSTAINS = {"blue": (1, 0.5, 0.12), "green": (1, 0.25, 0.5), "purple": (0.5, 1, 0.35)}


@dataclass(frozen=True)
class _Square:
    cells: np.ndarray  # x_um, y_um, shape, quarter turns, strength
    strokes: np.ndarray


@dataclass(frozen=True)
class _Tissue:
    fine_mucus: Texture
    coarse_mucus: Texture
    cells: list[np.ndarray]


class GeneratedSlide:
    """A generated smear. Any square can be made again from the seed, so few are kept."""

    def __init__(self, settings: SlideSettings) -> None:
        self._settings = settings
        self.geometry = SmearGeometry(settings)
        rng = np.random.default_rng([settings.seed, 2])
        self._stains = bodies.Stains(
            fuchsin=np.array([rng.uniform(0.08, 0.28), 1, rng.uniform(0.25, 0.45)]),
            counterstain=_COUNTERSTAINS[settings.counterstain] * rng.uniform(0.82, 1.18, 3),
        )
        self._mucus = rng.uniform(0.2, 0.34)
        self._background_fuchsin = rng.uniform(0.01, 0.09) + 0.75 * settings.leftover_fuchsin
        self._cells_per_field = rng.uniform(10, 35)
        self._tissue_rng = rng
        self._square = lru_cache(128)(self._make_square)
        self._sprite = lru_cache(4 * 4 * _CELL_SHAPES)(self._make_sprite)

    @cached_property
    def _tissue(self) -> _Tissue:
        """Draw the mucus and the cells. This is slow, so it waits for the first picture."""
        rng = deepcopy(self._tissue_rng)  # two threads may be here at once
        fine, coarse = tissue.fine_mucus(rng), tissue.coarse_mucus(rng)
        cells = [tissue.cell(rng, squamous=index < 2) for index in range(_CELL_SHAPES)]
        return _Tissue(fine, coarse, cells)

    def bodies_in(self, rect_um: Rect) -> np.ndarray:
        """Return the ground truth: the strokes centred in a rectangle.

        Only bacilli have a `group_size` above 0.
        """
        x0, y0, x1, y1 = rect_um
        found = np.concatenate([square.strokes for square in self._squares(rect_um)])
        x_um, y_um = found["x_um"], found["y_um"]
        return found[(x_um >= x0) & (x_um < x1) & (y_um >= y0) & (y_um < y1)]

    def transmittance(self, window: Window) -> np.ndarray:
        """Return a window of the slide as RGB bytes, in perfect focus."""
        wash = window.smooth(self.geometry.thickness) * self._tissue.coarse_mucus.sample(window)
        matter = wash * self._tissue.fine_mucus.sample(window)
        blue = matter * np.float32(self._mucus)
        self._stamp_cells(window, blue)
        fuchsin = self._background_fuchsin * self._stains.fuchsin
        mixing = np.c_[self._stains.counterstain, 0.6 * fuchsin, 0.4 * fuchsin]
        density = cv2.transform(cv2.merge([blue, wash, matter]), mixing)
        near = self.bodies_in(window.bounds_um(bodies.REACH_UM))
        x0, y0, x1, y1 = window.bounds_um()
        outside_um = np.maximum(
            np.maximum(x0 - near["x_um"], near["x_um"] - x1),
            np.maximum(y0 - near["y_um"], near["y_um"] - y1),
        )
        strokes.draw(near[outside_um < near["length_um"] / 2 + 1], window, density)
        return cv2.convertScaleAbs(cv2.exp(np.negative(density, out=density)), alpha=255)

    def _stamp_cells(self, window: Window, blue: np.ndarray) -> None:
        x0, y0, x1, y1 = rect_um = window.bounds_um(30)
        cells = np.concatenate([square.cells for square in self._squares(rect_um)])
        cells = cells[np.all((cells[:, :2] > (x0, y0)) & (cells[:, :2] < (x1, y1)), axis=1)]
        sprites = [self._sprite(*key, window.binning) for key in cells[:, 2:4].astype(int).tolist()]
        # A frame at low power holds thousands of cells, so their places are found all at once.
        sides = np.fromiter(map(len, sprites), int)[:, None]
        corners = np.rint(cells[:, :2] / window.pitch_um - sides / 2).astype(int)
        corners -= (window.left, window.top)
        starts = np.maximum(corners, 0)
        ends = np.maximum(np.minimum(corners + sides, (window.width, window.height)), starts)
        spans = np.c_[starts, ends, starts - corners, ends - corners].tolist()
        for sprite, strength, span in zip(sprites, cells[:, 4].tolist(), spans, strict=True):
            left, top, right, bottom, u0, v0, u1, v1 = span
            blue[top:bottom, left:right] += strength * sprite[v0:v1, u0:u1]

    def _make_sprite(self, shape: int, turns: int, binning: int) -> np.ndarray:
        sprite = np.rot90(self._tissue.cells[shape], turns)
        size = max(round(len(sprite) / binning), 1)
        return cv2.resize(sprite, (size, size), interpolation=cv2.INTER_AREA)

    def _squares(self, rect_um: Rect) -> list[_Square]:
        reach_um = np.array([-1, -1, 1, 1]) * 20  # how far a clump or a scratch strays
        x0, y0, x1, y1 = ((rect_um + reach_um) // _SQUARE_UM).astype(int).tolist()
        return [self._square(*at) for at in product(range(x0, x1 + 1), range(y0, y1 + 1))]

    def _make_square(self, column: int, row: int) -> _Square:
        settings = self._settings
        rng = np.random.default_rng([settings.seed, 3, column % 2**32, row % 2**32])

        def scatter(per_field: float) -> np.ndarray:
            count = rng.poisson(per_field * _SQUARE_UM**2 / FIELD_UM2)
            places_um = (rng.random((count, 2)) + np.array([column, row])) * _SQUARE_UM
            return places_um[rng.random(count) < self.geometry.cover(*places_um.T)]

        # Pus cells lie in groups, and there are more of them where the smear is thick.
        places_um = scatter(self._cells_per_field)
        places_um = places_um[
            rng.random(len(places_um)) < self.geometry.thickness(*places_um.T) / 2
        ]
        places_um = np.repeat(places_um, rng.choice([1, 1, 2, 4], len(places_um)), axis=0)
        count = len(places_um)
        shapes = np.where(rng.random(count) < 0.012, 0, 2) + rng.integers(0, 2, count)
        shapes[shapes >= 2] = rng.integers(2, _CELL_SHAPES, int(np.sum(shapes >= 2)))
        cells = np.c_[
            places_um + rng.normal(0, 7, (count, 2)),
            shapes,
            rng.integers(0, 4, count),
            rng.uniform(0.6, 2.1, count),
        ]
        groups = settings.afb_per_field / bodies.mean_group_size(settings.clumping)
        parts = [
            bodies.flora(rng, scatter(4), self._stains),
            *(
                bodies.artefact(rng, at, self._stains)
                for at in scatter(settings.artefacts_per_field)
            ),
            bodies.bacilli(rng, scatter(groups), self._stains, settings.clumping),
        ]
        planted_um = np.reshape(settings.planted_um, (-1, 2))
        here = np.all(planted_um // _SQUARE_UM == (column, row), axis=1)
        parts.append(bodies.bacilli(rng, planted_um[here], self._stains, clumping=0))
        return _Square(cells, np.concatenate(parts))
