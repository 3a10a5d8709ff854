"""Which one of several overlapping views counts each piece of smear."""

import cv2
import numpy as np

from smearscope.analysis.tracking.mosaic import View

_CELL_UM = 2
_EDGE_UM = 6  # an object this near a view's edge may be cut off
_UNREADABLE_RANK, EARLIER_RANK = 0.1, 9.0  # readable smear ranks from 1 to 2
_OUTLINE_CELLS = 4
Outlines = tuple[tuple[tuple[int, int], ...], ...]  # polygons; one inside another is a hole


class Coverage:
    """Ranks each view's claim to each cell of a grid over it. The highest claim counts the cell.

    Readable smear outranks unreadable, and then the sharper view wins, except near its own edge.
    """

    def __init__(self, frame_px: tuple[int, int], um_per_px: float) -> None:
        self._frame_px, self._um_per_px = frame_px, um_per_px
        self._frame_um = complex(*frame_px) * um_per_px
        self._grid = columns, rows = tuple(round(side * um_per_px / _CELL_UM) for side in frame_px)
        xs, ys = ((np.arange(count) + 0.5) / count - 0.5 for count in (columns, rows))
        self._cells_um = xs * self._frame_um.real + 1j * ys[:, None] * self._frame_um.imag
        self._ranks: dict[View, np.ndarray] = {}

    def on_grid(self, plane: np.ndarray) -> np.ndarray:
        """Return a map of the frame, of any size, at the size of the grid."""
        return cv2.resize(plane.astype(np.uint8), self._grid, interpolation=cv2.INTER_NEAREST_EXACT)

    def from_middle_um(self, places_px: np.ndarray) -> np.ndarray:
        return places_px * self._um_per_px - self._frame_um / 2

    def gain(self, view: View, in_focus: np.ndarray, sharpness: float) -> float:
        """Return the share of a new view's lit part that no view shows as sharply."""
        lit = self.on_grid(view.thumbnail.lit) > 0
        claims = self._claims(lit, lit & (self.on_grid(in_focus) > 0), sharpness)
        rivals = self._best_rival(view)
        return float(np.sum((claims > rivals) & lit) / max(lit.sum(), 1))

    def add(self, view: View, smear: np.ndarray, readable: np.ndarray, sharpness: float) -> None:
        """Enter a view's claims, from maps of what is smear in it and what is readable."""
        claims = self._claims(self.on_grid(smear) > 0, self.on_grid(readable) > 0, sharpness)
        self._ranks[view] = claims * np.float32(1 - 1e-6 * len(self._ranks))  # the first wins a tie

    def restore(self, view: View, counted_px: Outlines) -> None:
        """Enter a view of an earlier reading, which keeps all that it counted."""
        counted = fill_outlines(counted_px, self._frame_px, self._grid)
        self._ranks[view] = np.where(counted, np.float32(EARLIER_RANK), np.float32(0))

    def rank_at(self, view: View, places_um: np.ndarray) -> np.ndarray:
        """Return a view's claim to places measured from its middle, or 0 outside it."""
        columns, rows = self._grid
        column = np.floor((places_um.real / self._frame_um.real + 0.5) * columns).astype(int)
        row = np.floor((places_um.imag / self._frame_um.imag + 0.5) * rows).astype(int)
        inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        return self._ranks[view].take(row * columns + column, mode="clip") * inside

    def is_readable(self, view: View, places_um: np.ndarray) -> np.ndarray:
        return self.rank_at(view, places_um) >= 2 * _UNREADABLE_RANK

    def shares(self, view: View) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that a view counts, and all those that no other view shows better."""
        ranks = self._ranks[view]
        own = ranks > self._best_rival(view)
        return own & (ranks >= 2 * _UNREADABLE_RANK), own

    def outlines_px(self, cells: np.ndarray) -> Outlines:
        """Return the outlines of some cells, in the frame's pixels."""
        fine = cells.repeat(_OUTLINE_CELLS, axis=0).repeat(_OUTLINE_CELLS, axis=1).view(np.uint8)
        zoom = np.divide(self._frame_px, np.subtract(fine.shape[::-1], 1))
        traced = cv2.findContours(fine, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        corners = (cv2.approxPolyDP(each, _OUTLINE_CELLS / 1.5, True)[:, 0] for each in traced)
        polygons = (np.rint(each * zoom).astype(int).tolist() for each in corners if len(each) > 2)
        return tuple(tuple((x, y) for x, y in each) for each in polygons)

    def _claims(self, smear: np.ndarray, readable: np.ndarray, sharpness: float) -> np.ndarray:
        from_edge = cv2.distanceTransform(np.pad(smear, 1).view(np.uint8), cv2.DIST_L2, 3)
        merit = sharpness * (0.5 + 0.5 * np.minimum(from_edge[1:-1, 1:-1] * _CELL_UM / _EDGE_UM, 1))
        return np.where(readable, 1 + merit, _UNREADABLE_RANK * merit * smear).astype(np.float32)

    def _best_rival(self, view: View) -> np.ndarray:
        best = np.zeros(self._cells_um.shape, np.float32)
        for other, overlap in view.overlaps.items():
            np.maximum(best, self.rank_at(other, overlap.pose(self._cells_um)), out=best)
        return best


def fill_outlines(
    outlines_px: Outlines, frame_px: tuple[int, int], size: tuple[int, ...]
) -> np.ndarray:
    """Return True inside the outlines, on a map of the frame that has this width and height."""
    fine = [_OUTLINE_CELLS * side for side in size]
    zoom = np.divide(np.subtract(fine, 1), frame_px)
    polygons = [np.rint(np.multiply(each, zoom)).astype(np.int32) for each in outlines_px]
    filled = cv2.fillPoly(np.zeros(fine[::-1], np.uint8), polygons, [255])
    return cv2.resize(filled, size, interpolation=cv2.INTER_AREA) > 127
