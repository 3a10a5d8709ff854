"""Finds the tissue on a whole slide, and plans the overlapping tiles that cover it."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis.bacilli.detector import PIECE_PX
from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX
from smearscope.analysis.sections.reader import Slide

MARGIN_UM = 8.6  # how far a tile reaches into its neighbours, on every side
_CELL_UM, _MOST_CELLS = 8, 4096  # along a side of the overview
_BLOCK_PX = 2048
_GLASS_DN, _DIMMEST_GLASS_DN, _GLASS_TINT_DN = 240, 170, 25
_STAINED = 0.05  # optical density in any one colour
_SPECK_UM2, _HOLE_UM = 4000, 60


@dataclass(frozen=True)
class Tile:
    """One square of the slide that the detector reads at a time."""

    x_px: int  # its corner on the slide, margin included
    y_px: int
    file: Path | None = None  # where it is stored, if not in the slide's own file


@dataclass(frozen=True)
class Layout:
    """A slide's overview, the tissue found on it, and the tiles to read.

    A cell is one pixel of the overview. A tile's margin overlaps its neighbours.
    """

    size_px: tuple[int, int]
    um_per_px: float
    overview: np.ndarray
    tissue: np.ndarray  # True for each cell that holds tissue
    tiles: list[Tile]
    side_px: int
    margin_px: int
    origin_px: tuple[int, int] = (0, 0)  # as in `Slide`

    @property
    def cell_px(self) -> np.ndarray:
        """The width and height of one cell, in the slide's pixels."""
        return np.divide(self.size_px, self.tissue.shape[::-1])

    def cells(self, tile: Tile) -> tuple[slice, slice]:
        """Return the overview's rows and columns that lie under a tile, less its margin."""
        corner_px = np.add((tile.x_px, tile.y_px), self.margin_px)
        ends_px = corner_px, corner_px + self.side_px - 2 * self.margin_px
        (x0, y0), (x1, y1) = np.rint(ends_px / self.cell_px).astype(int)
        return np.s_[y0:y1, x0:x1]


def lay_out(slide: Slide, um_per_px: float) -> Layout:
    """Find the stained parts of a slide, and return the tiles that cover them."""
    size_px = slide.sizes_px[0]
    overview = _overview(slide, max(_CELL_UM / um_per_px, max(size_px) / _MOST_CELLS))
    stained, cell_um = _stained(overview), um_per_px * size_px[0] / overview.shape[1]
    side_px = int(PIECE_PX * WORKING_UM_PER_PX / um_per_px * 0.995)
    if 0.94 < (ratio := WORKING_UM_PER_PX / um_per_px) / max(round(ratio), 1) < 1.06:
        side_px = PIECE_PX * round(ratio)  # the detector will only bin these pixels
    margin_px = round(MARGIN_UM / um_per_px)
    tissue = _tissue(stained, cell_um)
    layout = Layout(size_px, um_per_px, overview, tissue, [], side_px, margin_px, slide.origin_px)
    near_stain = cv2.dilate(stained, np.ones((3, 3), np.uint8))
    starts = (
        range(-margin_px, side - margin_px, side_px - 2 * margin_px) for side in size_px[::-1]
    )
    for y_px, x_px in product(*starts):
        rows, columns = layout.cells(tile := Tile(x_px, y_px))
        # A sliver at the slide's edge may be thinner than a cell.
        if near_stain[
            max(rows.start - 1, 0) : rows.stop, max(columns.start - 1, 0) : columns.stop
        ].any():
            layout.tiles.append(tile)
    return layout


def _overview(slide: Slide, cell_px: float) -> np.ndarray:
    """Return a small copy of the slide, read in blocks from the coarsest level that will do."""
    size = np.ceil(np.divide(slide.sizes_px[0], cell_px)).astype(int)
    level = max(n for n, each in enumerate(slide.sizes_px) if not n or each[0] >= 0.9 * size[0])
    overview, zoom = np.empty((size[1], size[0], 3), np.uint8), slide.sizes_px[level] / size
    step = max(int(_BLOCK_PX / zoom[0]), 1)
    for top, left in product(range(0, size[1], step), range(0, size[0], step)):
        part = overview[top : top + step, left : left + step]
        first, last = np.rint([(left, top), (left + part.shape[1], top + len(part))] * zoom).astype(
            int
        )
        (x_px, y_px), (width_px, height_px) = first.tolist(), np.maximum(last - first, 1).tolist()
        block = slide.read(x_px, y_px, width_px, height_px, level)
        part[:] = cv2.resize(block, part.shape[1::-1], interpolation=cv2.INTER_AREA)
    return overview


def _stained(overview: np.ndarray) -> np.ndarray:
    """Return 1 where the overview is darker than glass, or where that is in doubt.

    The colour of glass is taken from the places that are bright, flat and nearly grey.
    """
    grey = overview.min(axis=2)
    flat = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) < 5
    clear = flat & (grey > _DIMMEST_GLASS_DN) & (overview.max(axis=2) - grey < _GLASS_TINT_DN)
    clear &= grey < 255  # pure white marks what was never scanned
    glass = np.full(3, _GLASS_DN)
    if clear.mean() > 0.005:
        glass = np.percentile(overview[clear], 75, axis=0)
    darker = np.any(overview < glass * np.exp(-_STAINED), axis=2)
    return (darker & (overview.max(axis=2) > 4)).astype(np.uint8)  # some scanners pad with black


def _tissue(stained: np.ndarray, cell_um: float) -> np.ndarray:
    """Return the stained area without its specks, and with narrow gaps closed."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(stained)
    large = stats[:, cv2.CC_STAT_AREA] * cell_um**2 >= min(
        _SPECK_UM2, stained.size * cell_um**2 / 4
    )
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(_HOLE_UM / cell_um) | 1,) * 2)
    return (
        cv2.morphologyEx(stained * large[np.asarray(pieces, np.int32)], cv2.MORPH_CLOSE, disc) > 0
    )
