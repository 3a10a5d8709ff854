"""Turn the first stage's maps into a list of candidate objects."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from smearscope.analysis.bacilli.network import FINE_STRIDE_PX, STRIDE_PX, Maps

CANDIDATE = np.dtype(
    [
        ("x_px", "f4"),  # at the working scale, from the image's corner
        ("y_px", "f4"),
        ("box_px", "f4", 4),
        ("single", "f4"),  # the maps' values here
        ("clump", "f4"),
        ("bacilli", "f4"),
        ("rival_px", "f4", 2),  # the way to the nearest stronger single; 0 if none is near
        ("is_cluster", "?"),
        ("length_px", "f4"),  # of a single, if the second stage measures it; otherwise 0
    ]
)
RIVAL_REACH_PX = 20
_CLUMP_OUTLINE = 0.25
_DISTINCT_PEAK = 0.2  # on a clump, a rod is told apart if its peak reaches this
_DISTINCT_SHARE = 0.45  # and this share of the clump's own evidence
_LEAST_REST = 1.6  # bacilli, beside those told apart, that still make a cluster
_SINGLE_HALF_BOX_PX = 15
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class PeakRules:
    """Defines a peak on the map of singles. A second stage is trained for one set of rules."""

    faintest: float = 0.15
    smoothing_cells: float = 0.6
    # Taking away so much of so wide a blur parts the peaks of rods that touch.
    sharpening: float = 1
    sharpening_cells: float = 1
    least_apart_px: float = 3


def find_candidates(maps: Maps, rules: PeakRules) -> np.ndarray:
    """Return every rod that can be told apart, and a cluster for the rest of each clump."""
    single, clump = (
        cv2.GaussianBlur(maps.single, (5, 5), rules.smoothing_cells),
        cv2.GaussianBlur(maps.clump, (3, 3), 0.5),
    )
    outline = (clump > _CLUMP_OUTLINE).astype(np.uint8)
    count, patches, stats, _ = cv2.connectedComponentsWithStats(outline)
    # A bacillus's share of the density spreads a little beyond the clump's outline.
    reach = cv2.dilate(patches.astype(np.float32), _NEIGHBOURS).astype(np.intp)

    singles = _singles(single, clump, maps.density, rules)
    on_patch = _under(singles, reach, STRIDE_PX)
    distinct = singles["single"] > np.maximum(_DISTINCT_PEAK, _DISTINCT_SHARE * singles["clump"])
    told_apart = np.bincount(on_patch[distinct], minlength=count)[1:]

    rows, columns = np.nonzero(patches)
    order = np.argsort(-(clump + cv2.blur(clump, (5, 5)))[rows, columns], kind="stable")
    middles = order[np.unique(patches[rows, columns][order], return_index=True)[1]]
    clusters = _at((np.c_[columns, rows][middles] + 0.5) * STRIDE_PX, single, clump)
    clusters["is_cluster"] = True
    clusters["bacilli"] = np.bincount(reach.ravel(), maps.density.ravel(), count)[1:] - told_apart
    corner, size = stats[1:, :2], stats[1:, 2:4]
    clusters["box_px"] = np.c_[corner - 2, corner + size + 2] * STRIDE_PX
    remains = (told_apart == 0) | (clusters["bacilli"] >= _LEAST_REST)
    return np.concatenate([singles[distinct | (on_patch == 0)], clusters[remains]])


def in_the_middle(maps: Maps, size_px: tuple[int, ...]) -> np.ndarray:
    """Return a candidate at the centre of a crop, whatever the network makes of it."""
    return _at(np.array([size_px]) / 2, maps.single, maps.clump)


def _singles(
    single: np.ndarray, clump: np.ndarray, density: np.ndarray, rules: PeakRules
) -> np.ndarray:
    """Return the peaks on the map of singles, strongest first."""
    soft = cv2.GaussianBlur(single, (7, 7), rules.sharpening_cells)
    sharp = cv2.addWeighted(single, 1, soft, -rules.sharpening, 0)
    peaks = np.flatnonzero((single >= rules.faintest) & (sharp == cv2.dilate(sharp, _NEIGHBOURS)))
    rows, columns = np.divmod(
        peaks[np.argsort(-single.flat[peaks], kind="stable")], single.shape[1]
    )
    places_px = (np.c_[columns, rows] + 0.5) * FINE_STRIDE_PX
    found = _at(places_px, single, clump)
    found["box_px"] = np.c_[places_px - _SINGLE_HALF_BOX_PX, places_px + _SINGLE_HALF_BOX_PX]
    found["bacilli"] = _under(found, cv2.boxFilter(density, -1, (5, 5), normalize=False), STRIDE_PX)

    stronger, weaker = KDTree(places_px).query_pairs(RIVAL_REACH_PX, output_type="ndarray").T
    ways_px = places_px[stronger] - places_px[weaker]
    order = np.argsort(np.linalg.norm(ways_px, axis=1), kind="stable")
    nearest = order[np.unique(weaker[order], return_index=True)[1]]
    found["rival_px"][weaker[nearest]] = ways_px[nearest]
    apart_px = np.linalg.norm(found["rival_px"], axis=1)
    return found[(apart_px == 0) | (apart_px >= rules.least_apart_px)]


def _at(places_px: np.ndarray, single: np.ndarray, clump: np.ndarray) -> np.ndarray:
    found = np.zeros(len(places_px), CANDIDATE)
    found["x_px"], found["y_px"] = places_px.T
    found["single"] = _under(found, single, FINE_STRIDE_PX)
    found["clump"] = _under(found, clump, STRIDE_PX)
    return found


def _under(found: np.ndarray, plane: np.ndarray, stride_px: int) -> np.ndarray:
    return plane[found["y_px"].astype(int) // stride_px, found["x_px"].astype(int) // stride_px]
