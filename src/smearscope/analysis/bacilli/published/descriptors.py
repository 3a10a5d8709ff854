"""Measure an object's shape and colour. No measure changes when it is turned or shifted."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.ndimage import binary_erosion
from skimage.measure import find_contours

from smearscope.analysis.bacilli.published.bodies import Body
from smearscope.analysis.outlines import evenly_spaced

_HARMONICS = np.r_[1:8, -7:0]
_PAIRS = np.triu_indices(3)
WIDTH = len(_HARMONICS) + 9 + 2 + 15


def fourier(body: Body) -> np.ndarray:
    """Return the logarithms of the outline's harmonics, which keep the object's size."""
    outline = evenly_spaced(max(find_contours(np.pad(body.image, 1)), key=len), 128)
    return np.log(np.abs(np.fft.fft(outline @ (1j, 1), norm="forward"))[_HARMONICS] + 0.05)


def colour_moments(body: Body) -> np.ndarray:
    """Return generalised colour moments, in ratios that no channel's gain changes.

    They go up to order two and degree two.
    """
    light = np.exp(-body.image_intensity[body.image])
    plain = light.mean(axis=0)
    products = (light.T @ light / len(light) / np.outer(plain, plain))[_PAIRS]
    spread = np.sum((body.coords - body.coords.mean(axis=0)) ** 2, axis=1)
    return np.r_[np.log(products), np.log(spread @ light / spread.sum() / plain)]


def shape(body: Body) -> np.ndarray:
    """Return the eccentricity, as the ratio of the axes, and the compactness."""
    axes = body.axis_major_length / max(body.axis_minor_length, 1)
    return np.log([axes, max(body.perimeter, 1) ** 2 / body.num_pixels])


def colours(body: Body) -> np.ndarray:
    """Return each channel's value at the centre, and its mean and deviation.

    The last two are given for the whole body, and for its perimeter.
    """
    inside = body.image_intensity[body.image]
    rim = body.image_intensity[body.image & ~binary_erosion(body.image)]
    apart = np.sum((body.coords - body.coords.mean(axis=0)) ** 2, axis=1)
    centre = inside[apart < apart.min() + 1e-6].mean(axis=0)
    return np.r_[centre, inside.mean(axis=0), rim.mean(axis=0), inside.std(axis=0), rim.std(axis=0)]


def hu(body: Body) -> np.ndarray:
    """Return Hu's seven moments, as logarithms of their sizes, since they span many decades."""
    return np.log(np.abs(body.moments_hu) + 1e-12)


def measure(
    bodies: Sequence[Body],
    parts: Sequence[Callable[[Body], np.ndarray]] = (fourier, colour_moments, shape, colours),
) -> np.ndarray:
    """Return a row of measures for each of one or more bodies."""
    return np.array([np.concatenate([part(body) for part in parts]) for body in bodies], "f4")
