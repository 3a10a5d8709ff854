"""Measure how much light each pixel absorbs, and how much of that is due to fuchsin."""

import cv2
import numpy as np

from smearscope.analysis import texture

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)


def local_density(working: np.ndarray) -> np.ndarray:
    """Return the optical density over the surrounding 10 um, as row, column, channel."""
    around = cv2.medianBlur(texture.shrink(working, 4), 13)
    return cv2.resize(cv2.LUT(around, _LOG), working.shape[1::-1]) - cv2.LUT(working, _LOG)


def redness(density: np.ndarray) -> np.ndarray:
    """Return how much more green than red is absorbed, which tells fuchsin from all else."""
    green = np.maximum(density[..., 1], 0)
    return cv2.GaussianBlur(np.minimum(green - density[..., 0], 1.3 * green), (0, 0), 1)
