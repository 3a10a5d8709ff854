"""Places tiles by their overlaps. A tile that matches nothing stays where the stage put it."""

import threading
from collections import defaultdict

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from smearscope.analysis.stitching.matching import Match, match

_NEIGHBOURS = 12
_LEAST_SHARE = 0.015  # of a tile; leaves out the corners that diagonal neighbours share
_WORST_MISFIT_PX = 2.0
_STAGE_WEIGHT = 1e-6  # anchors each connected group without bending it


class Registration:
    """Matches overlapping tiles, and solves for the position of each.

    Tiles may be added in any order and from any thread. Only the strips that still await a
    neighbour are kept in memory.
    """

    def __init__(self, corners_px: np.ndarray, sizes_px: np.ndarray, reach_px: int) -> None:
        self._corners_px = np.asarray(corners_px, float)
        self._sizes_px = np.broadcast_to(sizes_px, self._corners_px.shape)
        self._reach_px = reach_px
        self._partners = _overlapping(self._corners_px, self._sizes_px)
        self._waiting: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}
        self._lock = threading.Lock()
        self._matches: dict[tuple[int, int], Match] = {}
        self.joined = np.empty((0, 2), int)  # the pairs of tiles on which the last solution rests

    @property
    def neighbours(self) -> np.ndarray:
        """Return the pairs of tiles that overlap, by the corners that were given."""
        pairs = [(a, b) for a, others in self._partners.items() for b in others if a < b]
        return np.array(pairs, int).reshape(-1, 2)

    def add(self, index: int, pixels: np.ndarray) -> None:
        """Match a tile with those of its neighbours that have already been added."""
        for partner in self._partners[index]:
            theirs_px = self._corners_px[partner] - self._corners_px[index]
            start = np.maximum(theirs_px - self._reach_px, 0).astype(int)
            stop = (theirs_px + self._sizes_px[partner] + self._reach_px).astype(int)
            strip = cv2.cvtColor(pixels[start[1] : stop[1], start[0] : stop[0]], cv2.COLOR_RGB2GRAY)
            with self._lock:
                self._waiting[index, partner] = strip, start
                if (partner, index) not in self._waiting:
                    continue
                first, second = sorted((index, partner))  # the same result in any order
                strips = self._waiting.pop((first, second)), self._waiting.pop((second, first))
            (a, a_start), (b, b_start) = strips
            step_px = self._corners_px[second] - self._corners_px[first]
            if found := match(a, b, step_px + b_start - a_start, self._reach_px):
                shift_px = found.shift_px + a_start - b_start
                self._matches[first, second] = Match(shift_px, found.correlation)

    def solve(self, stage_px: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return each tile's corner, and whether the tile matched any other.

        `stage_px` gives the corners that the stage reported, to use in place of the planned ones.
        Matches that disagree with the rest are dropped.
        """
        stage_px = self._corners_px if stage_px is None else stage_px
        pairs = np.array(list(self._matches), int).reshape(-1, 2)
        shifts_px = np.array([each.shift_px for each in self._matches.values()]).reshape(-1, 2)
        weights = np.array([each.correlation**2 for each in self._matches.values()])
        anchor = _STAGE_WEIGHT * sparse.identity(len(stage_px))
        while len(pairs):
            rows = np.repeat(np.arange(len(pairs)), 2)
            difference = sparse.csr_array(
                (np.tile([-1.0, 1.0], len(pairs)), (rows, pairs.ravel())),
                shape=(len(pairs), len(stage_px)),
            )
            weighted = difference.T @ sparse.diags(weights)
            gap_px = shifts_px - difference @ stage_px
            nudge_px = spsolve((weighted @ difference + anchor).tocsc(), weighted @ gap_px)
            misfit_px = np.linalg.norm(difference @ nudge_px - gap_px, axis=1)
            if misfit_px.max() <= _WORST_MISFIT_PX:
                self.joined = pairs
                return stage_px + nudge_px, np.isin(np.arange(len(stage_px)), pairs)
            keep = misfit_px < max(0.9 * misfit_px.max(), _WORST_MISFIT_PX)
            pairs, shifts_px, weights = pairs[keep], shifts_px[keep], weights[keep]
        return stage_px.copy(), np.zeros(len(stage_px), bool)


def _overlapping(corners_px: np.ndarray, sizes_px: np.ndarray) -> dict[int, set[int]]:
    centres = (corners_px + sizes_px / 2) / sizes_px.max(axis=0)
    nearest = KDTree(centres).query(centres, range(1, min(_NEIGHBOURS + 1, len(centres)) + 1))[1]
    partners = defaultdict(set)
    for index, others in enumerate(nearest):
        far_px = np.minimum((corners_px + sizes_px)[others], corners_px[index] + sizes_px[index])
        shared_px = np.maximum(far_px - np.maximum(corners_px[others], corners_px[index]), 0)
        enough = shared_px.prod(axis=1) >= _LEAST_SHARE * sizes_px[index].prod()
        for other in others[enough & (others != index)].tolist():
            partners[index].add(other)
            partners[other].add(index)
    return partners
