"""Measures focus from a single frame, by how steep its strongest edges are."""

import cv2
import numpy as np

from smearscope.analysis import texture
from smearscope.analysis.smear_mask import copy_nearest, resize_mask

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_COARSER = 4


def steepness(grey: np.ndarray, block_px: int, mask: np.ndarray | None = None) -> np.ndarray:
    """Return, per block, the greatest step across 3 pixels over the greatest across 12.

    The step that noise alone gives is subtracted, or a featureless blur would seem sharp.
    Only the pixels of `mask` count, if one is given.
    """
    fine = cv2.morphologyEx(cv2.GaussianBlur(grey, (3, 3), 0), cv2.MORPH_GRADIENT, _NEIGHBOURS)
    coarse = cv2.morphologyEx(texture.shrink(grey, _COARSER), cv2.MORPH_GRADIENT, _NEIGHBOURS)
    rows, columns = (max(round(side / block_px), 1) for side in grey.shape)

    def greatest(plane: np.ndarray) -> np.ndarray:
        for count in (rows, columns):
            plane = np.maximum.reduceat(plane, np.arange(count) * len(plane) // count).T
        return plane.astype(np.float32)

    smear = np.ones(grey.shape, bool) if mask is None else resize_mask(mask, grey.shape)
    noise = 2 * np.percentile(fine[::5, ::5][smear[::5, ::5]], 25) if smear[::5, ::5].any() else 0
    ratio = np.maximum(greatest(fine * smear) - float(noise), 0) / (greatest(coarse) + 4)
    shares = cv2.resize(smear.view(np.uint8) * 255, (columns, rows), interpolation=cv2.INTER_AREA)
    return copy_nearest(ratio, shares > 64)
