"""How much light each pixel absorbs beside its neighbours, and how much of that is fuchsin's."""

import cv2
import numpy as np

from smearscope.analysis import texture

_LOG = np.log(np.arange(256, dtype=np.float32) + 8)


def local_density(working: np.ndarray) -> np.ndarray:
    """Optical density over the surrounding 10 um, as row, column, channel."""
    around = cv2.medianBlur(texture.shrink(working, 4), 13)
    return cv2.resize(cv2.LUT(around, _LOG), working.shape[1::-1]) - cv2.LUT(working, _LOG)


def redness(density: np.ndarray) -> np.ndarray:
    """Fuchsin absorbs green more than red; counterstains and dirt do not."""
    green = np.maximum(density[..., 1], 0)
    return cv2.GaussianBlur(np.minimum(green - density[..., 0], 1.3 * green), (0, 0), 1)
