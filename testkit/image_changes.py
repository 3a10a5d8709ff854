"""Change an image as another stain, lamp, camera or stated pixel size would."""

import cv2
import numpy as np

from smearscope.analysis.images import encode

BLUE, FUCHSIN, NEITHER = (1, 0.55, 0.15), (0.1, 1, 0.4), (0.07, -0.39, 0.95)


def restained(pixels, counterstain, fuchsin):
    white = np.percentile(pixels[::4, ::4], 99, axis=(0, 1)) + 1
    mixing = np.c_[counterstain, fuchsin, NEITHER] @ np.linalg.inv(np.c_[BLUE, FUCHSIN, NEITHER])
    return cv2.convertScaleAbs(white * np.exp(np.log((pixels + 1.0) / white) @ mixing.T))


def scaled(factor, dye):
    return factor * np.array(dye)


def jpeg(pixels, quality):
    return cv2.imdecode(np.frombuffer(encode(pixels, ".jpg", quality), "u1"), cv2.IMREAD_COLOR_RGB)


def faded(pixels, um_per_px):
    """Stand in for a faintly stained slide: pale, dull, soft, noisy and compressed."""
    level = np.median(pixels[::4, ::4], axis=(0, 1)) + 1
    contrast = np.log((pixels + 1.0) / level)
    contrast = 0.45 * (0.65 * contrast + 0.35 * contrast.mean(axis=2, keepdims=True))
    light = cv2.GaussianBlur(level * np.exp(contrast), (0, 0), 0.12 / um_per_px)
    noise = np.random.default_rng(0).normal(0, 1.5, pixels.shape)
    return jpeg(np.clip(light + noise, 0, 255).astype(np.uint8), 80)


CHANGES = {
    "As taken": lambda p, um: (p, um),
    "Warm light": lambda p, um: (cv2.convertScaleAbs(p * (1.1, 0.95, 0.7)), um),
    "Cold light": lambda p, um: (cv2.convertScaleAbs(p * (0.7, 0.9, 1.15)), um),
    "Half the exposure": lambda p, um: (p // 2, um),
    "1.3 times the exposure": lambda p, um: (cv2.convertScaleAbs(p, alpha=1.3), um),
    "Both stains at 60%": lambda p, um: (restained(p, scaled(0.6, BLUE), scaled(0.6, FUCHSIN)), um),
    "Both stains at 150%": lambda p, um: (
        restained(p, scaled(1.5, BLUE), scaled(1.5, FUCHSIN)),
        um,
    ),
    "Counterstain at 35%": lambda p, um: (restained(p, scaled(0.35, BLUE), FUCHSIN), um),
    "Green counterstain": lambda p, um: (restained(p, (1, 0.3, 0.55), FUCHSIN), um),
    "Faded": lambda p, um: (faded(p, um), um),
    "JPEG quality 50": lambda p, um: (jpeg(p, 50), um),
    "Blur of 0.2 um": lambda p, um: (cv2.GaussianBlur(p, (0, 0), 0.2 / um), um),
    "Pixel size given 30% low": lambda p, um: (p, 0.7 * um),
    "Pixel size given 30% high": lambda p, um: (p, 1.3 * um),
}
