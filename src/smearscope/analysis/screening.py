"""Finds the likeliest bacilli in a wide frame from a dry objective.

Such a frame holds many standard fields, and the detector could not read all of it while the stage
makes one move. So a quick colour filter picks the reddest small spots, and the detector scores
only a patch around each of them.
"""

import math

import cv2
import numpy as np

from smearscope.analysis import texture
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.network import background

_FILTER_UM_PER_PX = 0.47
_FUCHSIN = np.array([0.2, 1, 0.35])  # its optical density in red, green and blue
_MAGENTA = np.array([-0.6, 1, -0.4])  # weighs green's density against the other two
_SPOT_UM, _SURROUND_UM = 0.5, 7
_LEAST_CONTRAST = 3  # in standard deviations of the frame
_MOST_SPOTS_PER_MM2, _MOST_SPOTS = 1000, 121  # that many patches cost as much as a 100x field
_SEPARATION_UM, _PATCH_UM = 4, 12


def rank_spots(pixels: np.ndarray, um_per_px: float, detector: Detector) -> np.ndarray:
    """Return a row of x, y and the detector's score for each red spot of a frame."""
    spots_px = red_spots(pixels, um_per_px)
    if len(spots_px) == 0:
        return np.empty((0, 3))
    side_px, columns = round(_PATCH_UM / um_per_px), math.ceil(math.sqrt(len(spots_px)))
    level = background(pixels)
    sheet = np.full((-(-len(spots_px) // columns) * side_px, columns * side_px, 3), level, np.uint8)
    corners_px = side_px * np.c_[np.divmod(range(len(spots_px)), columns)[::-1]]
    for (left, top), spot_px in zip(corners_px, spots_px.tolist(), strict=True):
        middle_px = [round(at) + (side_px - 1) % 2 / 2 for at in spot_px]  # so nothing is blurred
        patch = cv2.getRectSubPix(pixels, (side_px, side_px), middle_px)
        sheet[top : top + side_px, left : left + side_px] = patch
    scores = np.zeros(len(spots_px))
    for found in detector(sheet, um_per_px, level):
        distances_px = np.linalg.norm(corners_px + side_px / 2 - (found.x_px, found.y_px), axis=1)
        if distances_px[index := distances_px.argmin()] * um_per_px < _SEPARATION_UM:
            scores[index] = max(scores[index], found.score)
    return np.c_[spots_px, scores]


def red_spots(pixels: np.ndarray, um_per_px: float) -> np.ndarray:
    """Return x and y of the small spots that are most like fuchsin, strongest first."""
    binning = max(int(_FILTER_UM_PER_PX / um_per_px), 1)
    step_um = binning * um_per_px
    density = -cv2.log(texture.shrink(pixels, binning).astype(np.float32) + 8)
    surround = cv2.blur(density, (round(_SURROUND_UM / step_um) | 1,) * 2)
    detail = cv2.subtract(cv2.GaussianBlur(density, (0, 0), _SPOT_UM / step_um), surround)
    redness = cv2.transform(detail, _colour_weights(detail[::3, ::3].reshape(-1, 3))[None])
    reach = np.ones((2 * round(_SEPARATION_UM / step_um) + 1,) * 2, np.uint8)
    rows, columns = np.nonzero(
        (redness > _LEAST_CONTRAST) & (redness == cv2.dilate(redness, reach))
    )
    most = min(math.ceil(_MOST_SPOTS_PER_MM2 * redness.size * (step_um / 1000) ** 2), _MOST_SPOTS)
    strongest = np.argsort(-redness[rows, columns], kind="stable")[:most]
    return (np.c_[columns, rows][strongest] + 0.5) * binning


def _colour_weights(samples: np.ndarray) -> np.ndarray:
    """Return weights for red, green and blue that bring out fuchsin, in standard deviations.

    They are the sum of two filters. One is fitted to the frame, and cancels what is common there,
    such as the counterstain. The other is fixed, and copes with a fuchsin of unexpected hue.
    """
    is_background = np.ones(len(samples), bool)
    for _ in range(3):  # red objects are left out in turn, or the fit would cancel them too
        covariance = np.cov(samples[is_background].T) + 1e-6 * np.eye(3)
        fitted = np.linalg.solve(covariance + 0.01 * covariance.trace() * np.eye(3), _FUCHSIN)
        weights = _normalised(fitted, covariance) + _normalised(_MAGENTA, covariance)
        weights = _normalised(weights, covariance)
        is_background = np.abs(samples @ weights) < _LEAST_CONTRAST
    return weights


def _normalised(weights: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return weights / np.sqrt(weights @ covariance @ weights)
