"""Measure how well one segmentation agrees with another."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from skimage.metrics import hausdorff_distance
from skimage.segmentation import find_boundaries


def rates(found: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """Return the common rate, over the reference, and the difference rate, over the union."""
    common, union = np.sum(found & reference), np.sum(found | reference)
    return float(common / reference.sum()), float(1 - common / union)


def hausdorff_px(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Hausdorff distance between the outlines of two masks."""
    return hausdorff_distance(*(find_boundaries(each, mode="inner") for each in (first, second)))


def williams_index(
    found: Sequence[np.ndarray], observed: Sequence[Sequence[np.ndarray]]
) -> tuple[float, float]:
    """Return the program's agreement with observers over their own, and its 95% margin.

    Each object has one mask from the program and one from each observer. Agreement is the inverse
    of the mean Hausdorff distance, and the margin comes from leaving out each object in turn.
    """
    ours = np.array(
        [[hausdorff_px(a, b) for b in seen] for a, seen in zip(found, observed, strict=True)]
    )
    theirs = np.array(
        [[hausdorff_px(*pair) for pair in combinations(seen, 2)] for seen in observed]
    )

    def index(kept: np.ndarray) -> float:
        return np.mean(1 / ours[kept].mean(axis=0)) / np.mean(1 / theirs[kept].mean(axis=0))

    jackknife = [index(kept) for kept in ~np.eye(len(ours), dtype=bool)]
    return index(np.ones(len(ours), bool)), 1.96 * np.sqrt(len(ours) - 1) * np.std(jackknife)
