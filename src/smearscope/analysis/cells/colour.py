"""Converts the colours of a blood smear so that they do not depend on the lamp."""

import cv2
import numpy as np


def white_of(pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Return the colour of the clear gaps between cells, within `mask` if one is given."""
    step = max(round(np.sqrt(pixels.size / 3) / 100), 1)
    sample = pixels[::step, ::step].reshape(-1, 3)
    if mask is not None and mask[::step, ::step].any():
        sample = sample[mask[::step, ::step].ravel()]
    # Green, which both dyes absorb, tells the gaps from pale cells whatever the lamp.
    low, high = np.percentile(sample[:, 1], (85, 98))
    kept = (sample[:, 1] >= np.floor(low)) & (sample[:, 1] <= np.ceil(high))
    return np.median(sample[kept] if kept.any() else sample, axis=0).astype(np.float32) + 1


def luv(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Return the image in L*u*v*, with clear glass at L* = 100 and u* = v* = 0."""
    balanced = cv2.transform(pixels.astype(np.float32), np.diag(1 / white))
    return cv2.cvtColor(np.minimum(balanced, 1), cv2.COLOR_RGB2Luv)


def network_input(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Return planes of optical density, scaled so that the depth of staining cancels out."""
    tables = np.log((white[:, None] + 12) / (np.arange(256) + 12), dtype=np.float32)
    planes = np.stack([cv2.LUT(*pair) for pair in zip(cv2.split(pixels), tables, strict=True)])
    return planes / np.float32(np.sqrt(np.mean(planes[:, ::2, ::2] ** 2)) + 0.05)
