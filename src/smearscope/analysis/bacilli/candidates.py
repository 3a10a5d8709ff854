"""From the network's maps to a list of objects."""

import cv2
import numpy as np

from smearscope.analysis.bacilli.network import STRIDE_PX, Maps

CANDIDATE = np.dtype(
    [
        ("x_px", "f4"),  # at the working scale, from the image's corner
        ("y_px", "f4"),
        ("box_px", "f4", 4),
        ("single", "f4"),  # the maps' values here
        ("clump", "f4"),
        ("bacilli", "f4"),
        ("is_cluster", "?"),
    ]
)
_FAINTEST_PEAK = 0.04
_CLUMP_OUTLINE = 0.25
_DISTINCT_PEAK = 0.25  # on a clump, a rod is told apart if its peak reaches this
_DISTINCT_SHARE = 0.75  # and this share of the clump's own evidence
_LEAST_REST = 1.6  # bacilli, beside those told apart, that still make a cluster
_SINGLE_HALF_BOX_PX = 15
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def find_candidates(maps: Maps) -> np.ndarray:
    """Every rod that can be told apart, and a cluster for the rest of each clump."""
    single, clump = (cv2.GaussianBlur(each, (3, 3), 0.5) for each in (maps.single, maps.clump))
    outline = (clump > _CLUMP_OUTLINE).astype(np.uint8)
    count, patches, stats, _ = cv2.connectedComponentsWithStats(outline)
    # A bacillus's share of the density spreads a little beyond the clump's outline.
    reach = cv2.dilate(patches.astype(np.float32), _NEIGHBOURS).astype(np.intp)
    distinct = (single > _DISTINCT_PEAK) & (single > _DISTINCT_SHARE * clump)
    peaks = (single >= _FAINTEST_PEAK) & (single == cv2.dilate(single, _NEIGHBOURS))
    peaks &= distinct | (reach == 0)

    rows, columns = np.nonzero(patches)
    order = np.argsort(-(clump + cv2.blur(clump, (5, 5)))[rows, columns], kind="stable")
    middles = order[np.unique(patches[rows, columns][order], return_index=True)[1]]
    clusters = _at(rows[middles], columns[middles], single, clump)
    clusters["is_cluster"] = True
    told_apart = np.bincount(reach[peaks], minlength=count)[1:]
    clusters["bacilli"] = np.bincount(reach.ravel(), maps.density.ravel(), count)[1:] - told_apart
    corner, size = stats[1:, :2], stats[1:, 2:4]
    clusters["box_px"] = np.c_[corner - 2, corner + size + 2] * STRIDE_PX
    clusters = clusters[(told_apart == 0) | (clusters["bacilli"] >= _LEAST_REST)]
    return np.concatenate([_singles(peaks, single, clump, maps.density), clusters])


def _singles(
    peaks: np.ndarray, single: np.ndarray, clump: np.ndarray, density: np.ndarray
) -> np.ndarray:
    rows, columns = np.nonzero(peaks)
    found = _at(rows, columns, single, clump)
    padded, peak = np.pad(single, 1, mode="edge"), found["single"]
    found["x_px"] += _vertex(padded[rows + 1, columns], peak, padded[rows + 1, columns + 2])
    found["y_px"] += _vertex(padded[rows, columns + 1], peak, padded[rows + 2, columns + 1])
    centres_px = np.c_[found["x_px"], found["y_px"]]
    found["box_px"] = np.c_[centres_px - _SINGLE_HALF_BOX_PX, centres_px + _SINGLE_HALF_BOX_PX]
    found["bacilli"] = cv2.boxFilter(density, -1, (5, 5), normalize=False)[rows, columns]
    return found


def _at(rows: np.ndarray, columns: np.ndarray, single: np.ndarray, clump: np.ndarray) -> np.ndarray:
    found = np.zeros(len(rows), CANDIDATE)
    found["x_px"], found["y_px"] = (columns + 0.5) * STRIDE_PX, (rows + 0.5) * STRIDE_PX
    found["single"], found["clump"] = single[rows, columns], clump[rows, columns]
    return found


def _vertex(before: np.ndarray, peak: np.ndarray, after: np.ndarray) -> np.ndarray:
    return STRIDE_PX * (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6)
