"""Recognises a slide by its map, even if it has been taken out and put back."""

import cv2
import numpy as np

from smearscope.analysis.smear_map import WHITE_DN
from smearscope.analysis.stitching.matching import match

_REACH_CELLS = 130  # about 2 mm
_LEAST_CELLS = 500
_LEAST_CORRELATION = 0.6


def same_smear(first: np.ndarray, second: np.ndarray) -> bool:
    """Tell whether two `SmearMap.colour` images show the same smear.

    Bare glass is left out of the comparison, because dust on the optics looks the same on every
    slide.
    """
    greys = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (first, second)]
    stained = [cv2.blur(grey, (5, 5)) < 0.95 * WHITE_DN for grey in greys]
    plain = [
        np.where(mask, grey, np.uint8(WHITE_DN)) for mask, grey in zip(stained, greys, strict=True)
    ]
    found = match(plain[0], plain[1], np.zeros(2), _REACH_CELLS, least_correlation=0)
    if found is None:
        return False
    planes = [
        np.dstack([_detail(grey), cv2.erode(mask.astype(np.float32), np.ones((9, 9), np.uint8))])
        for grey, mask in zip(greys, stained, strict=True)
    ]
    moved = cv2.warpAffine(planes[1], np.c_[np.eye(2), found.shift_px], greys[0].shape[::-1])
    both = (planes[0][..., 1] > 0.5) & (moved[..., 1] > 0.5)
    if both.sum() < _LEAST_CELLS:
        return False
    return np.corrcoef(planes[0][both, 0], moved[both, 0])[0, 1] > _LEAST_CORRELATION


def _detail(grey: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 1)
    return np.sign(smooth - cv2.blur(smooth, (9, 9)))
