"""Clumps of known size, and stain deposits, composited from real single bacilli."""

import cv2
import numpy as np

_DENSEST = 3.0  # stray light limits how dark a pile of rods can look


def paste_clump(
    pixels: np.ndarray,
    rods: list[np.ndarray],
    centre_px: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The image with `count` rods piled at a point, and the centre of each rod."""
    axis = rng.uniform(0, 2 * np.pi)
    spread = np.sqrt(count - 1)
    along_px = rng.normal(0, rng.uniform(2.5, 5), count) * spread
    across_px = np.linspace(-0.5, 0.5, count) * rng.uniform(2.2, 5) * spread
    places_px = centre_px + np.c_[along_px, across_px] @ _rotation(axis).T
    # Two or three rods that cross can be told apart, and so make no clump.
    angles = axis + rng.normal(0, rng.choice([0.1, 0.3, 0.8 if count > 3 else 0.1]), count)
    density = np.zeros(pixels.shape, np.float32)
    for place_px, angle in zip(places_px, angles, strict=True):
        rod = rods[rng.integers(len(rods))]
        turn = _rotation(angle + np.pi * rng.integers(2))
        warp = np.c_[turn, place_px - 0.5 - turn @ np.full(2, (len(rod) - 1) / 2)]
        density += cv2.warpAffine(rod, warp, pixels.shape[1::-1])
    return _stain(pixels, density), places_px


def paste_deposit(
    pixels: np.ndarray, rod: np.ndarray, centre_px: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A shapeless blot in a rod's own colour, so that colour alone never makes a clump."""
    radius_px = rng.lognormal(1.35, 0.45)
    offsets_px = np.indices(pixels.shape[:2], np.float32)[::-1].transpose(1, 2, 0) - centre_px
    axes_px = offsets_px @ _rotation(rng.uniform(0, np.pi)) / (radius_px * rng.uniform(0.8, 1.2, 2))
    wobble = cv2.resize(
        rng.normal(0, 0.15, (14, 14)), pixels.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    inside = 1 + wobble - np.hypot(axes_px[..., 0], axes_px[..., 1])
    blot = 0.5 + 0.5 * np.tanh(inside * radius_px / rng.uniform(0.8, 0.8 + radius_px / 2))
    dye = rod.sum(axis=(0, 1)) / rod[..., 1].sum() * rod[..., 1].max() * rng.uniform(0.7, 3)
    return _stain(pixels, blot[..., None] * (dye + rng.choice([0, 0, rng.uniform(0, 0.8)])))


def _stain(pixels: np.ndarray, density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(pixels * np.exp(_DENSEST * (np.exp(-density / _DENSEST) - 1)))


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
