"""Finds the likeliest bacilli in a wide frame from a dry objective.

Such a frame holds many standard fields, and must be read while the stage makes one move. So a small
network reads it at a coarse scale, and the detector then scores only the best few spots. The
combined score only ranks places for a visit at high power.
"""

import math
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit, logit

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.network import background, log_ratio, to_working_scale
from smearscope.analysis.model_files import open_session
from smearscope.errors import InputError

SCREEN_UM_PER_PX, SCREEN_STRIDE_PX = 0.465, 4
_WEAKEST_SCORE = 0.3
_SEPARATION_CELLS = 2
_MOST_SPOTS = 25  # in a frame; this bounds the detector's time
_SAME_OBJECT_UM, _PATCH_UM = 4, 12
# The detector never saw a dry image, so a low score from it must not rule a spot out.
_DETECTOR_WEIGHT, _DETECTOR_RANGE = 0.3, (0.002, 0.99)


class ScreenNetwork:
    """Runs the screening network with ONNX Runtime, on one core."""

    def __init__(self, model: Path | None = None) -> None:
        file = model or Path(__file__).with_name("bacilli") / "screen.onnx"
        unfit = InputError(f"{file}: not a model made by `smearscope train --screen`")
        try:
            self._session = open_session(file.read_bytes(), threads=1)
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from error
        except InputError as error:
            raise unfit from error
        if [each.name for each in self._session.get_outputs()] != ["log_odds"]:
            raise unfit

    def __call__(self, pixels: np.ndarray, um_per_px: float) -> np.ndarray:
        """Return a row of x, y and score for each spot that may be a bacillus, best first."""
        working = to_working_scale(pixels, um_per_px, SCREEN_UM_PER_PX)
        planes = log_ratio(working, background(working))
        odds = self._session.run(None, {"log_image": planes[None]})[0][0, 0]
        reach = np.ones((2 * _SEPARATION_CELLS + 1,) * 2, np.uint8)
        peaks = np.argwhere((odds > logit(_WEAKEST_SCORE)) & (odds == cv2.dilate(odds, reach)))
        peaks = peaks[np.argsort(-odds[*peaks.T], kind="stable")]
        zoom = SCREEN_STRIDE_PX * np.divide(pixels.shape[1::-1], working.shape[1::-1])
        return np.c_[_centroids(odds, peaks)[:, ::-1] * zoom, expit(odds[*peaks.T].astype(float))]


def rank_spots(
    pixels: np.ndarray, um_per_px: float, network: ScreenNetwork, detector: Detector
) -> np.ndarray:
    """Return a row of x, y and the combined score for each of a frame's likeliest spots."""
    spots = network(pixels, um_per_px)[:_MOST_SPOTS]
    if len(spots):
        scores = _detector_scores(pixels, um_per_px, spots[:, :2], detector).clip(*_DETECTOR_RANGE)
        spots[:, 2] = expit(logit(spots[:, 2]) + _DETECTOR_WEIGHT * logit(scores))
    return spots


def _detector_scores(
    pixels: np.ndarray, um_per_px: float, spots_px: np.ndarray, detector: Detector
) -> np.ndarray:
    """Return the detector's score for each spot, from one sheet of patches around them all."""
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
        if distances_px[index := distances_px.argmin()] * um_per_px < _SAME_OBJECT_UM:
            scores[index] = max(scores[index], found.score)
    return scores


def _centroids(odds: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return the row and column of each peak, to a fraction of a cell."""
    cells = peaks[:, None] + np.argwhere(np.ones((3, 3))) - 1
    cells = cells.clip(0, np.subtract(odds.shape, 1))
    weights = expit(odds[cells[..., 0], cells[..., 1]])[..., None]
    return (weights * cells).sum(axis=1) / weights.sum(axis=1) + 0.5
