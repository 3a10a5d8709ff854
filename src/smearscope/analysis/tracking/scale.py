"""Measuring a picture's pixel size, from an eyepiece's disc or from a stage micrometer."""

import cv2
import numpy as np
from scipy.signal import find_peaks

from smearscope.analysis.smear_mask import fill_outside, smear_mask
from smearscope.errors import InputError

_WORKING_PX = 1000  # along the longer side
_RIM_SHARES, _SOFTEST_RIM = (0.2, 0.35), 0.025  # the shares are of the disc's brightness
_ROUNDNESS, _LEAST_ARC_SHARE = 0.02, 0.2
_LEAST_LINES, _LEAST_REGULARITY = 5, 0.45


def disc_diameter_px(pixels: np.ndarray) -> float | None:
    """Return the diameter of an eyepiece's bright disc, of which the frame may cut off a part."""
    small, zoom = _shrunk(pixels)
    brightest = cv2.medianBlur(small.max(axis=2), 5)
    level_dn = np.percentile(brightest, 95)
    outer, inner = (_radius_px(brightest > share * level_dn) for share in _RIM_SHARES)
    # A camera that is too far from the eyepiece sees a smaller disc, whose edge is soft.
    if not (outer and inner) or outer - inner > _SOFTEST_RIM * outer:
        return None
    return (outer + inner) / zoom


def _radius_px(bright: np.ndarray) -> float | None:
    """Return the radius of the largest bright patch, if what the frame shows of it is round."""
    lit = bright.view(np.uint8)
    if not (pieces := cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]):
        return None
    # Dark smear at the rim only dents the outline, so its hull is still the disc's.
    hull = cv2.convexHull(max(pieces, key=cv2.contourArea))
    rows, columns = np.nonzero(cv2.polylines(np.zeros_like(lit), [hull], True, [1])[2:-2, 2:-2])
    if len(rows) < _LEAST_ARC_SHARE * min(lit.shape):
        return None
    terms = np.c_[2 * columns, 2 * rows, np.ones(len(rows))]
    x, y, _ = np.linalg.lstsq(terms, columns**2 + rows**2)[0]
    radii = np.hypot(columns - x, rows - y)
    radius = float(radii.mean())
    is_round = radii.std() < _ROUNDNESS * radius and radius > 0.1 * min(lit.shape)
    return radius if is_round and len(rows) > _LEAST_ARC_SHARE * 6 * radius else None


def line_spacing_px(pixels: np.ndarray) -> float:
    """Return the distance between the finest lines of a stage micrometer, at any angle."""
    if (mask := smear_mask(pixels)) is not None:
        pixels = fill_outside(pixels, mask)
    small, zoom = _shrunk(pixels)
    green = np.log(cv2.GaussianBlur(small[..., 1].astype(np.float32), (0, 0), 1.5) + 8)
    slopes = cv2.Sobel(green, -1, 1, 0) + 1j * cv2.Sobel(green, -1, 0, 1)
    across = np.exp(0.5j * np.angle(np.sum(slopes**2)))
    # The slope across the lines, summed along them, is free of shading and repeats with them.
    rows, columns = np.indices(green.shape)
    places = np.rint(columns * across.real + rows * across.imag).astype(int)
    profile = np.bincount((places - places.min()).ravel(), (slopes / across).real.ravel())
    likeness = np.correlate(profile, profile, "full")[len(profile) - 1 :]
    likeness = likeness / max(likeness[0], 1e-9)
    peaks = find_peaks(likeness, height=max(_LEAST_REGULARITY, 0.7 * likeness[8:].max()))[0]
    spacing = float(peaks[0]) if len(peaks) else len(profile)
    for multiple in range(2, _LEAST_LINES):  # each further line makes the measure finer
        first, last = (round((multiple + side) * spacing) for side in (-0.15, 0.15))
        if likeness[first:last].max(initial=0) < _LEAST_REGULARITY / 2:
            raise InputError(
                f"No stage micrometer was found. Bring at least {_LEAST_LINES + 1} of its finest "
                "lines into focus, through the objective that is used for smears."
            )
        spacing = (first + int(likeness[first:last].argmax())) / multiple
    return spacing / zoom


def _shrunk(pixels: np.ndarray) -> tuple[np.ndarray, float]:
    zoom = min(_WORKING_PX / max(pixels.shape), 1)
    return cv2.resize(pixels, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), zoom
