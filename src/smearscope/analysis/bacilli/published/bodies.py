"""Turn a mask of stained pixels into objects, and tell touching bacilli apart."""

import warnings
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from skimage.measure import regionprops
from skimage.morphology import skeletonize
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from smearscope.analysis.bacilli.finding import Detection

Body = Any  # scikit-image's region, whose intensity image is the local density
_AREA_PX = (12, 4000)
_ROD_PX = 17  # the length of a usual bacillus's skeleton
_LONGEST_ROD_PX = 44
_ROD_SOLIDITY = 0.75  # a bent rod keeps this much, and a V, a T or a cross does not
_MOST_PARTS = 12


def find_bodies(mask: np.ndarray, density: np.ndarray, split: bool = False) -> list[Body]:
    """Return the mask's regions of a plausible size. `split` divides those of several rods."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    area_px = stats[:, cv2.CC_STAT_AREA]
    kept = (area_px >= _AREA_PX[0]) & (area_px <= _AREA_PX[1])
    labels = (np.arange(count) * kept).astype(np.int32)[np.asarray(labels, np.int32)]
    for body in regionprops(labels) if split else ():
        if (parts := _rods_in(body)) > 1:
            # Each rod is one long Gaussian of pixels, whichever way it crosses the others.
            mixture = GaussianMixture(parts, tol=0.01, init_params="k-means++", random_state=0)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                labels[*body.coords.T] = count + mixture.fit_predict(body.coords)
            count += parts
    return [body for body in regionprops(labels, density) if body.num_pixels >= _AREA_PX[0]]


def _rods_in(body: Body) -> int:
    if body.num_pixels < 4 * _ROD_PX:
        return 1
    length_px = skeletonize(body.image).sum()
    if length_px < 1.5 * _ROD_PX or (length_px < _LONGEST_ROD_PX and body.solidity > _ROD_SOLIDITY):
        return 1
    return min(round(length_px / _ROD_PX), _MOST_PARTS)


def centres_px(bodies: Sequence[Body]) -> np.ndarray:
    """Return the x and y of each body's centroid."""
    return np.reshape([body.centroid[::-1] for body in bodies], (-1, 2)) + 0.5


def as_detections(
    bodies: Sequence[Body], scores: np.ndarray, accept_score: float
) -> list[Detection]:
    """Return a detection of one bacillus for each body."""
    found = []
    for body, (x, y), score in zip(
        bodies, centres_px(bodies).tolist(), scores.tolist(), strict=True
    ):
        top, left, bottom, right = body.bbox
        box_px = left - 3, top - 3, right + 3, bottom + 3
        found.append(Detection(x, y, box_px, score, "single", 1, score >= accept_score))
    return found
