"""Estimates uneven light and the lamp's tint from the tiles themselves, and corrects them."""

from collections.abc import Sequence

import cv2
import numpy as np

from smearscope.analysis.smear_map import WHITE_DN, Thumbnail

_MOST_TILES = 150
_LEAST_TILES_FOR_DETAIL = 24


def estimate_light(thumbnails: Sequence[Thumbnail]) -> np.ndarray:
    """Return what a thumbnail of bare glass would show under this light."""
    sample = thumbnails[:: len(thumbnails) // _MOST_TILES + 1]
    logs = np.log(np.array([each.colour for each in sample], np.float32) + 1)
    # The slide's holder or label is featureless too, but dark.
    bare = ~np.array([each.textured for each in sample]) & (logs[..., 1] > logs[..., 1].max() - 0.7)
    # Smear differs from tile to tile and the light does not. Tiles of glass show it best.
    glass = bare.mean(axis=(1, 2)) > 0.9
    shown = logs[glass] if glass.any() else logs
    usual = np.median(shown - np.median(shown, axis=(1, 2), keepdims=True), axis=0)
    height, width = usual.shape[:2]
    y, x = np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j].reshape(2, -1)
    terms = np.c_[np.ones_like(x), x, y, x * x, x * y, y * y]
    shape = (terms @ np.linalg.lstsq(terms, usual.reshape(-1, 3))[0]).reshape(usual.shape)
    if glass.any() or len(shown) >= _LEAST_TILES_FOR_DETAIL:  # a hot spot fits no simple curve
        shape += cv2.GaussianBlur(usual - shape, (0, 0), width / 30)

    level = (logs - shape).reshape(-1, 3)
    brightness = level.sum(axis=1)
    palest = brightness >= np.percentile(brightness, 99)
    clear = bare.ravel() & (brightness > brightness[palest].min() - 0.15)
    white = np.median(level[clear if clear.sum() > palest.sum() else palest], axis=0)
    return np.exp(shape + white).astype(np.float32)


class FlatField:
    """Corrects a tile's shading and tint, so that bare glass is an even `WHITE_DN`."""

    def __init__(self, light: np.ndarray, size_px: tuple[int, int]) -> None:
        self._gain = cv2.resize(WHITE_DN / light, size_px, interpolation=cv2.INTER_CUBIC)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.multiply(pixels, self._gain, dtype=cv2.CV_8U)
