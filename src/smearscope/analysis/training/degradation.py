"""Change focus, camera and stain mildly, for the cell networks and the published detectors."""

import cv2
import numpy as np

from smearscope.analysis.bacilli.network import log_ratio
from smearscope.analysis.training.examples import Example
from smearscope.analysis.training.imaging import mixed

# Columns: counterstain, fuchsin and what neither explains, as RGB optical densities.
_STAINS = np.array([[1, 0.55, 0.15], [0.1, 1, 0.4], [0.07, -0.39, 0.95]]).T


def seen_elsewhere(example: Example, rng: np.random.Generator) -> Example:
    """Return a whole example as another laboratory might have stained and photographed it."""
    zoom = float(np.exp(rng.triangular(-0.42, 0.03, 0.6)))
    pixels = degrade(cv2.resize(example.pixels, None, fx=zoom, fy=zoom), rng)
    light = np.exp(np.moveaxis(_restain(log_ratio(pixels, example.level), rng), 0, 2))
    pixels = np.clip(light * np.minimum(example.level, 190), 0, 255).astype(np.uint8, order="C")
    return Example(pixels, example.marks * (zoom, zoom, 1), example.complete)


def degrade(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blur or sharpen an image at random, and add noise and JPEG artefacts."""
    if rng.random() < 0.2:  # an achromat focuses one colour worse, which fringes dark specks
        channels = list(cv2.split(pixels))
        worse = rng.integers(3)
        channels[worse] = cv2.GaussianBlur(channels[worse], (0, 0), rng.uniform(0.5, 1.3))
        pixels = cv2.merge(channels)
    focus = rng.random()
    if focus < 0.2:
        pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.5, 1.4))
    elif focus < 0.5:  # many cameras sharpen
        amount = rng.uniform(0.3, 1.6)
        soft = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(1, 2.2))
        pixels = cv2.addWeighted(pixels, 1 + amount, soft, -amount, 0)
    if rng.random() < 0.35:
        noise = rng.standard_normal(pixels.shape, np.float32) * np.float32(rng.uniform(0.7, 3.5))
        pixels = cv2.convertScaleAbs(np.maximum(pixels + noise, 0))
    if rng.random() < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))]
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), quality)[1]
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))
    return pixels


def _restain(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change the hue and strength of each dye, then the camera's colour response."""
    mixing = np.eye(3)
    if rng.random() < 0.85:
        counterstain = np.array([1, rng.uniform(0.3, 0.7), rng.uniform(0, 0.5)])
        fuchsin = np.array([rng.uniform(-0.05, 0.5), 1, rng.uniform(0.15, 0.6)])
        stains = np.c_[
            counterstain * np.exp(rng.triangular(-0.9, 0, 0.5)),
            fuchsin * np.exp(rng.triangular(-0.5, 0.1, 0.7)),
            _STAINS[:, 2] * rng.uniform(0.5, 1.5),
        ]
        mixing = (np.eye(3) + rng.normal(0, 0.05, (3, 3))) @ stains @ np.linalg.inv(_STAINS)
    # A frame's median is not always the background of the bacillus in hand.
    offset = rng.normal(0, 0.06, 3) + (rng.normal(0, 0.45, 3) if rng.random() < 0.12 else 0)
    return mixed(mixing, planes) + offset.astype(np.float32)[:, None, None]
