"""Measures local contrast, which tells smear from bare glass whatever the lamp's colour."""

import cv2
import numpy as np

SMEAR_CONTRAST = 0.004  # bare glass stays below this, and the thinnest real smears above


def shrink(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of `factor` pixels square. Partial blocks at the edges are dropped."""
    if factor <= 1:
        return pixels
    height, width = (max(side // factor, 1) for side in pixels.shape[:2])
    whole = pixels[: height * factor, : width * factor]
    if factor > 2 and factor % 2 == 0:  # OpenCV halves far faster than it does anything else
        return shrink(shrink(whole, 2), factor // 2)
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def detail(pixels: np.ndarray) -> np.ndarray:
    """Return optical density minus its local mean, which removes exposure, tint and shading."""
    density = -cv2.log(pixels.astype(np.float32) + 8)
    return density - cv2.blur(density, (9, 9))


def power(plane: np.ndarray, block_px: int) -> np.ndarray:
    """Return the squared contrast of each block.

    It is taken from products of neighbouring pixels, which share structure but not noise.
    """
    middle = plane[:-1, :-1]
    products = np.pad(middle * (plane[1:, :-1] + plane[:-1, 1:]), (0, 1), mode="edge")
    return shrink(products, block_px) / 2
