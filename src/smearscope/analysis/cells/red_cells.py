"""Recognises a blood smear by its red cells."""

import cv2
import numpy as np

from smearscope.analysis import texture

_WORKING_UM_PER_PX, _WIDEST_HEAP_UM = 0.55, 24
# Both limits lie between the training sets of blood and of sputum.
_MOST_HALF_TONES, _LEAST_GREEN_OVER_RED = 0.18, 1.1


def shows_red_cells(pixels: np.ndarray, um_per_px: float) -> bool:
    """Tell whether evenly pink bodies lie on clear glass.

    Mucus and tissue have every depth of stain, and methylene blue absorbs more red than green.
    """
    small = texture.shrink(pixels, round(_WORKING_UM_PER_PX / um_per_px))
    density = -cv2.log(small.astype(np.float32) + 8)
    side = round(_WIDEST_HEAP_UM / um_per_px * small.shape[1] / pixels.shape[1]) | 1
    glass = cv2.morphologyEx(cv2.blur(density, (3, 3)), cv2.MORPH_OPEN, np.ones((side, side), "u1"))
    red, green, _ = cv2.split(density - cv2.blur(glass, (2 * side // 3,) * 2))
    depth = green / max(float(np.percentile(green, 85)), 1e-3)
    if not (stained := depth > 0.6).any():
        return False
    half_tones = np.mean((depth > 0.3) & ~stained)
    pink = np.median(green[stained]) > _LEAST_GREEN_OVER_RED * np.median(red[stained])
    return bool(pink and half_tones < _MOST_HALF_TONES)
