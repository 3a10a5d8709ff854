"""Generates a blood smear from a seed, and single cells with exact outlines for training."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import cv2
import numpy as np

from smearscope.simulators.blood_cells import (
    RED_CELL,
    SHARES,
    SPRITE_PX,
    Sprite,
    draw_cell,
    red_cells,
)
from smearscope.simulators.geometry import SmearGeometry
from smearscope.simulators.practice import FIRST_SEED
from smearscope.simulators.settings import SlideSettings
from smearscope.simulators.window import Rect, Texture, Window

_SQUARE_UM, _SHAPES = 400, 8  # shapes of each kind
_NAMES = (*SHARES, "platelet", "blast")
_PLATELET, _BLAST = _NAMES.index("platelet"), _NAMES.index("blast")
_PLATELETS_PER_MM2, _CLEARANCE_UM = 300, 11
_PRACTICE_PX = 240


class BloodSlide:
    """A generated blood smear, made one small square at a time."""

    def __init__(self, settings: SlideSettings) -> None:
        self._settings, self.geometry = settings, SmearGeometry(settings)
        rng = np.random.default_rng([settings.seed, 5])
        self._red_cells = Texture(red_cells(rng, 1190, rng.uniform(0.6, 0.8)), binning=1)
        self._stain = np.diag(np.exp(rng.normal(0, 0.1) + rng.normal(0, 0.04, 3)))
        self._square, self._sprite = (
            lru_cache(256)(self._make_square),
            lru_cache(256)(self._make_sprite),
        )

    def leukocytes_in(self, rect_um: Rect) -> list[tuple[float, float, str]]:
        """Return the ground truth: the centre and class of each leukocyte in a rectangle."""
        cells = self._cells(rect_um).tolist()
        return [(x, y, _NAMES[int(kind)]) for x, y, kind, _ in cells if kind != _PLATELET]

    def transmittance(self, window: Window) -> np.ndarray:
        """Return a window of the slide as RGB bytes, in perfect focus."""
        red = (
            window.smooth(self.geometry.cover)
            * self._red_cells.sample(window)
            * self._settings.thickness
        )
        density = cv2.transform(red, RED_CELL[:, None])
        for x_um, y_um, kind, shape in self._cells(window.bounds_um(15)).tolist():
            sprite = self._sprite(int(kind), int(shape), window.binning)
            corner = (round(um / window.pitch_um - len(sprite.body) / 2) for um in (x_um, y_um))
            ours, theirs = window.overlap(next(corner), next(corner), sprite.body.shape)
            density[ours] += sprite.density[theirs] - density[ours] * sprite.body[theirs][..., None]
        return cv2.convertScaleAbs(cv2.exp(cv2.transform(density, -self._stain)), alpha=255)

    def _cells(self, rect_um: Rect) -> np.ndarray:
        x0, y0, x1, y1 = (int(edge // _SQUARE_UM) for edge in rect_um)
        cells = np.concatenate(
            [self._square(*at) for at in product(range(x0, x1 + 1), range(y0, y1 + 1))]
        )
        return cells[np.all((cells[:, :2] >= rect_um[:2]) & (cells[:, :2] < rect_um[2:]), axis=1)]

    def _make_square(self, column: int, row: int) -> np.ndarray:
        """Return rows of x_um, y_um, kind and shape. Cells may touch, but never overlap."""
        rng = np.random.default_rng([self._settings.seed, 6, column % 2**32, row % 2**32])
        white, platelets = rng.poisson(
            np.array([self._settings.leukocytes_per_mm2, _PLATELETS_PER_MM2]) * _SQUARE_UM**2 / 1e6
        )
        kinds = np.r_[
            rng.choice(len(SHARES), white, p=list(SHARES.values())), [_PLATELET] * platelets
        ]
        places_um = (rng.random((len(kinds), 2)) + np.array([column, row])) * _SQUARE_UM
        crowded = np.tril(
            np.linalg.norm(places_um[:, None] - places_um, axis=2) < _CLEARANCE_UM, -1
        ).any(axis=1)
        kept = ~crowded & (self.geometry.cover(*places_um.T) > 0.5)
        shapes = rng.integers(_SHAPES, size=len(kinds))
        kinds[:white][rng.random(white) < self._settings.blast_share] = _BLAST
        return np.c_[places_um, kinds, shapes][kept]

    def _make_sprite(self, kind: int, shape: int, binning: int) -> Sprite:
        sprite = draw_cell(
            np.random.default_rng([self._settings.seed, 7, kind, shape]), _NAMES[kind]
        )
        size = (max(round(SPRITE_PX / binning), 1),) * 2
        return Sprite(
            *(
                cv2.resize(plane, size, interpolation=cv2.INTER_AREA)
                for plane in vars(sprite).values()
            )
        )


@dataclass(frozen=True)
class PracticeCell:
    """A generated picture of one cell, with its outline and class."""

    pixels: np.ndarray
    mask: np.ndarray  # of the central cell: 1 cytoplasm, 2 nucleus
    name: str


def practice_cells(count: int, seed: int) -> Iterator[PracticeCell]:
    """Generate cells among red cells, platelets and, often, other leukocytes."""
    rng = np.random.default_rng([FIRST_SEED, seed])
    middle = np.s_[(_PRACTICE_PX - SPRITE_PX) // 2 : (_PRACTICE_PX + SPRITE_PX) // 2]
    others = [draw_cell(rng, name, 2) for name in _NAMES for _ in range(min(count, 12))]
    platelets = others[_PLATELET * min(count, 12) :][: min(count, 12)]
    for _ in range(count):
        cell = draw_cell(
            rng, name := str(rng.choice(_NAMES, p=[0.19, 0.2, 0.19, 0.13, 0.11, 0.04, 0.14])), 2
        )
        red = red_cells(rng, _PRACTICE_PX, rng.choice([0, 0.3, 0.6, 0.8, 1]))
        tint = (
            RED_CELL
            * np.exp(rng.normal(0, 0.3) + rng.normal(0, 0.2, 3))
            * rng.choice([0.2, 1, 1, 1, 1.4])
        )
        body, nucleus = np.zeros((2, *red.shape), np.float32)
        body[middle, middle], nucleus[middle, middle] = cell.body, cell.nucleus
        if name != "platelet" and rng.random() < 0.45:  # red cells dent a soft cell's edge
            core = (
                cv2.GaussianBlur(np.maximum(nucleus, cv2.erode(body, np.ones((15, 15)))), (0, 0), 3)
                > 0.08
            )
            body *= (
                1
                - np.clip(cv2.morphologyEx(red, cv2.MORPH_CLOSE, np.ones((5, 5))) * 4, 0, 1) * ~core
            )
        density = (red[..., None] * tint).astype(np.float32)
        for _ in range(rng.poisson(1.3)):
            among = others if rng.random() < 0.5 else platelets
            other = among[rng.integers(len(among))]
            distance_px = (
                (np.sqrt(body.sum()) + np.sqrt(other.body.sum()))
                / np.pi**0.5
                * (0.85 + rng.exponential(0.3))
            )
            at = distance_px * np.exp(7j * rng.random()) + middle.start * (1 + 1j)
            ours, theirs = Window(0, 0, _PRACTICE_PX, _PRACTICE_PX, 1).overlap(
                int(at.real), int(at.imag), other.body.shape
            )
            density[ours] += other.density[theirs] - density[ours] * other.body[theirs][..., None]
        gap = np.maximum(body, cv2.GaussianBlur(body, (0, 0), 1.5) * rng.uniform(0, 2))
        density *= 1 - np.minimum(gap, 1)[..., None]
        density[middle, middle] += (
            cell.density * (body[middle, middle] / np.maximum(cell.body, 1e-3))[..., None]
        )
        pixels = cv2.GaussianBlur(
            cv2.convertScaleAbs(cv2.exp(-density), alpha=245), (0, 0), rng.uniform(0.4, 0.9)
        )
        yield PracticeCell(pixels, np.where(nucleus > 0.5, 2, body > 0.5).astype(np.uint8), name)
