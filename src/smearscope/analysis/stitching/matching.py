"""Measures the shift between two views of the same part of a slide."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

_LEAST_OVERLAP_PX = 8
_LEAST_LEAD = 1.6  # how many times higher the best peak must be than any other


@dataclass(frozen=True)
class Match:
    """The shift between two views, and how well they correlate at that shift."""

    shift_px: np.ndarray  # x and y of the second view's corner in the first view
    correlation: float


def match(
    first: np.ndarray,
    second: np.ndarray,
    expected_px: np.ndarray,
    reach_px: int,
    least_correlation: float = 0.2,
) -> Match | None:
    """Find the shift between two grey images, within `reach_px` of the one expected.

    Returns None if no shift is clearly best, as for bare glass or for views that do not overlap.
    """
    a, b = _whiten(first), _whiten(second)
    x, y = (np.arange(-reach_px - 1, reach_px + 2) + round(middle) for middle in expected_px)
    # Just enough padding that none of the shifts searched wraps around.
    shape = [
        fft.next_fast_len(int(max(ours - shifts[0], theirs + shifts[-1], ours, theirs)), real=True)
        for ours, theirs, shifts in zip(a.shape, b.shape, (y, x), strict=True)
    ]
    products = fft.irfft2(fft.rfft2(a, shape) * fft.rfft2(b, shape).conj(), shape)
    products = products[np.ix_(y % shape[0], x % shape[1])]
    height = np.minimum(a.shape[0], y + b.shape[0]) - np.maximum(y, 0)
    width = np.minimum(a.shape[1], x + b.shape[1]) - np.maximum(x, 0)
    area = np.outer(*(np.where(n >= _LEAST_OVERLAP_PX, n, np.inf) for n in (height, width)))
    significance = products / np.sqrt(area)

    inner = significance[1:-1, 1:-1]
    row, column = np.add(np.unravel_index(inner.argmax(), inner.shape), 1)
    peak = significance[row, column]
    significance[max(row - 6, 0) : row + 7, max(column - 6, 0) : column + 7] = 0
    near = (products / area)[row - 1 : row + 2, column - 1 : column + 2]
    if near[1, 1] < least_correlation or peak < _LEAST_LEAD * significance.max():
        return None
    fraction = [_vertex(*near[1]), _vertex(*near[:, 1])]
    return Match(np.array([x[column], y[row]]) + fraction, float(near[1, 1]))


def _whiten(grey: np.ndarray) -> np.ndarray:
    """Return fine detail at unit contrast, so that neither shading nor one speck dominates."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (5, 5), 1)
    detail = smooth - cv2.blur(smooth, (9, 9))
    return detail / cv2.sqrt(cv2.blur(detail * detail, (21, 21)) + 0.05)


def _vertex(before: float, peak: float, after: float) -> float:
    """Return the offset of the top of a parabola through three evenly spaced values."""
    return float(np.clip((after - before) / max(2 * (2 * peak - before - after), 1e-9), -0.5, 0.5))
