"""Draw random dyes, optics and cameras, so that training covers those of other laboratories.

Densities here are planes of optical density over the field's background: channel, row, column.
"""

from functools import cache

import cv2
import numpy as np

# Columns: counterstain, fuchsin and what neither explains, as RGB optical densities.
_USUAL_DYES = np.array([[1, 0.55, 0.15], [0.1, 1, 0.5], [0.07, -0.45, 0.9]]).T
_UNMIXING = np.linalg.inv(_USUAL_DYES)
_NOISE_VALUES = 2**21


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def random_zoom(rng: np.random.Generator) -> float:
    """Draw a magnification: bacilli differ in size, and stated pixel sizes are often wrong."""
    return float(np.exp(rng.uniform(-0.36, 0.4) + rng.uniform(-0.16, 0.16)))


def fuchsin(rng: np.random.Generator) -> np.ndarray:
    """Draw the RGB density of carbol fuchsin, which cameras show from scarlet to dull purple."""
    return np.array([rng.uniform(-0.08, 0.62), 1, rng.uniform(0.08, 0.75)])


def azure(rng: np.random.Generator) -> np.ndarray:
    """Draw the RGB density of the purple granules and precipitate in a blood film."""
    return np.array([rng.uniform(0.25, 0.8), 1, rng.uniform(0.25, 0.8)])


def counterstain(rng: np.random.Generator) -> np.ndarray:
    """Draw the RGB density of methylene blue or malachite green."""
    green = rng.uniform(0.3, 0.95)
    return np.array([1, green, rng.uniform(0, 0.75 - 0.4 * green)])


def dirt(rng: np.random.Generator) -> np.ndarray:
    """Draw the RGB density of something grey, brown, yellow or green."""
    if rng.random() < 0.55:
        return np.array([rng.uniform(0.86, 1.15), 1, rng.uniform(0.65, 1.2)])
    return np.array([rng.uniform(0.55, 1.1), 1, rng.uniform(1.1, 1.7)]) / 1.2


def mixed(matrix: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Return the planes that a matrix makes from the channels of each pixel."""
    flat = matrix.astype(np.float32) @ density.reshape(len(density), -1)
    return flat.reshape(-1, *density.shape[1:])


def restained(
    density: np.ndarray, red: np.ndarray, blue: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Replace the field's two dyes with the given ones."""
    dyes = np.c_[blue, red, _USUAL_DYES[:, 2] * rng.uniform(0.3, 1.1) * min(blue[0], red[1])]
    return mixed(dyes @ _UNMIXING, density)


def without_fuchsin(density: np.ndarray, blue: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Repaint a field in two dyes that are not red, so that it surely shows no bacillus."""
    bluest = np.maximum(density[0] - density[1], 0)
    return mixed(np.c_[other, blue], np.stack([density[1], bluest]))


def photographed(
    density: np.ndarray, level: np.ndarray, blur_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the RGB pixels that a camera gives, where `level` is those of the background."""
    light = [cv2.exp(-plane) for plane in np.clip(density, -1.5, 6)]
    blurs_px = np.full(3, blur_px)
    if rng.random() < 0.4:  # an achromat focuses red and blue apart from green
        blurs_px = np.hypot(blurs_px, rng.uniform(0, 1.1, 3) * (rng.random(3) < 0.5))
    # It also magnifies them differently, which gives dark edges a red side and a blue one.
    dx_px, dy_px = rng.normal(0, 0.4, 2) * (rng.random() < 0.4)
    light = [
        cv2.sepFilter2D(plane, -1, _kernel(sigma_px, side * dx_px), _kernel(sigma_px, side * dy_px))
        for plane, sigma_px, side in zip(light, blurs_px, (1, 0, rng.uniform(-1, 1)), strict=True)
    ]
    # Below zero, shadows are crushed; above it, there is flare.
    black = rng.triangular(-0.25, 0, 0.12) + rng.normal(0, 0.03, (3, 1))
    # Vivid colour is made by subtracting channels, which leaves no red at all in a blue nucleus.
    vividness = rng.uniform(0, 0.6) * (rng.random() < 0.3)
    colour = (1 + vividness) * np.eye(3) - vividness / 3
    response = level[:, None] * np.c_[colour * (1 - black), black]
    image = cv2.transform(cv2.merge(light), response)
    if rng.random() < 0.6:
        start = rng.integers(_NOISE_VALUES - image.size)
        noise = _noise()[start : start + image.size].reshape(image.shape)
        image = cv2.scaleAdd(noise, log_uniform(rng, 0.5, 4), image)
    if rng.random() < 0.3:  # many cameras sharpen
        amount, soft = rng.uniform(0.3, 1.4), cv2.GaussianBlur(image, (9, 9), rng.uniform(0.8, 2))
        image = cv2.addWeighted(image, 1 + amount, soft, -amount, 0)
    pixels = cv2.convertScaleAbs(np.maximum(image, 0))
    if rng.random() < 0.25:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 97))]
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return pixels


def blur_spot(sigma_px: float) -> np.ndarray:
    """Return the image of a point: a soft spot in focus, and a flat disc well out of it."""
    return _blur_spot(round(sigma_px, 1))


@cache
def _blur_spot(sigma_px: float) -> np.ndarray:
    sharp_px = min(sigma_px, 0.9)
    radius_px = 2 * np.sqrt(sigma_px**2 - sharp_px**2)
    half_px = int(radius_px + 3 * sharp_px + 1)
    apart_px = np.hypot(*np.indices((2 * half_px + 1,) * 2, np.float32) - half_px)
    spot = cv2.GaussianBlur(np.clip(float(radius_px) + 1 - apart_px, 0, 1), (0, 0), sharp_px)
    return spot / spot.sum()


def _kernel(sigma_px: float, shift_px: float) -> np.ndarray:
    """Return a Gaussian that also moves the image by a fraction of a pixel."""
    at_px = np.arange(-4, 5)
    gaussian = np.exp(-0.5 * (at_px / max(sigma_px, 0.1)) ** 2)
    return np.interp(at_px + shift_px, at_px, gaussian / gaussian.sum())


@cache
def _noise() -> np.ndarray:
    """Return noise to take slices from. Drawing it afresh would cost more than all the rest."""
    return np.random.default_rng(0).standard_normal(_NOISE_VALUES, np.float32)
