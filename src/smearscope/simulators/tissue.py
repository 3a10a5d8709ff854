"""Draws mucus and cells, as optical densities of the counterstain."""

import math

import cv2
import numpy as np

from smearscope.simulators.window import FINEST_UM, Texture


def noise(rng: np.random.Generator, size: int, grain_px: float) -> np.ndarray:
    """Return a square of smooth noise, of unit variance, whose opposite edges match."""
    cells = max(round(size / grain_px), 2)
    coarse = np.pad(rng.standard_normal((cells, cells), np.float32), 2, mode="wrap")
    step = cells / size
    field = cv2.warpAffine(
        coarse,
        np.array([[step, 0, 1.5], [0, step, 1.5]]),
        (size, size),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
    )
    return field / 0.85


def _strands(rng: np.random.Generator, size: int, count: int, length_px: float) -> np.ndarray:
    """Draw threads that run mostly one way, as the applicator leaves them."""
    canvas = np.zeros((size, size), np.uint8)
    repeats_px = size * (np.indices((3, 3)).reshape(2, -1).T[:, None] - 1)
    drag = rng.uniform(0, np.pi)
    for _ in range(count):
        heading = drag + rng.normal(0, 0.6) + np.cumsum(rng.normal(0, 0.12, 30))
        steps = np.c_[np.cos(heading), np.sin(heading)] * length_px * rng.uniform(0.3, 1) / 30
        path = rng.uniform(0, size, 2) + np.cumsum(steps, axis=0)
        copies = list((path + repeats_px).astype(np.int32))
        shade, width_px = int(rng.integers(50, 255)), int(rng.choice([1, 2, 2, 3, 5, 8]))
        cv2.polylines(canvas, copies, False, shade, width_px, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255


def fine_mucus(rng: np.random.Generator) -> Texture:
    """Return the grain, threads and cocci that only the oil objective resolves."""
    size = 1200
    grain = 0.06 * noise(rng, size, 3) + 0.08 * noise(rng, size, 7)
    patchy = np.clip(1 + 0.5 * noise(rng, size, 150), 0.3, None)
    mottle = 0.13 * noise(rng, size, 18) + 0.16 * noise(rng, size, 60)
    threads = cv2.GaussianBlur(_strands(rng, size, int(rng.integers(8, 50)), 500), (0, 0), 1.6)
    threads *= np.clip(0.8 + 0.6 * noise(rng, size, 70), 0, None)
    cocci = np.zeros((size, size), np.float32)
    count = int(rng.integers(200, 1500))
    cocci[*rng.integers(0, size, (2, count))] = rng.exponential(12, count)
    density = np.exp(rng.uniform(0.7, 1.5) * grain * patchy + mottle)
    return Texture(density + 1.5 * threads + cv2.GaussianBlur(cocci, (0, 0), 1.5), binning=1)


def coarse_mucus(rng: np.random.Generator) -> Texture:
    """Return the clouds and ropes of mucus.

    Its period shares no factor with the fine texture's, which hides the repeats of both.
    """
    size = 1130
    clouds = sum(0.22 * noise(rng, size, grain_px) for grain_px in (14, 45, 140))
    ropes = cv2.GaussianBlur(_strands(rng, size, 160, 420), (0, 0), 1.8)
    ropes *= np.clip(0.7 + 0.6 * noise(rng, size, 40), 0, None)
    return Texture(0.8 * np.exp(clouds) + 1.2 * ropes, binning=5)


def cell(rng: np.random.Generator, squamous: bool) -> np.ndarray:
    """Draw a pus cell with a lobed nucleus, or a wide flat cell from the mouth."""
    size = 300 if squamous else 120
    y_um, x_um = (np.indices((size, size), np.float32) - size / 2) * FINEST_UM
    x_um = x_um + 0.3 * noise(rng, size, 16)
    y_um = y_um + 0.3 * noise(rng, size, 16)

    def blob(centre_um: np.ndarray, radius_um: float, edge_um: float) -> np.ndarray:
        angle, stretch = rng.uniform(0, np.pi), rng.uniform(1, 1.3)
        dx, dy = x_um - float(centre_um[0]), y_um - float(centre_um[1])
        along = (dx * math.cos(angle) + dy * math.sin(angle)) / stretch
        across = (dy * math.cos(angle) - dx * math.sin(angle)) * stretch
        return 0.5 + 0.5 * np.tanh((radius_um - cv2.magnitude(along, across)) / edge_um)

    lobes = 1 if squamous else int(rng.choice([1, 2, 3, 3, 4]))
    # Some nuclei lie off the plane, or have burst.
    edge_um = float(rng.choice([0.25, 0.35, 0.5, 0.9]))
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.uniform(0.6, 1.9, lobes))
    centres_um = np.cumsum(3.1 * np.c_[np.cos(heading), np.sin(heading)], axis=0)
    radius_um = 3.3 if lobes == 1 else 2.0
    nucleus = sum(
        blob(centre_um, radius_um * rng.uniform(0.8, 1.2), edge_um) ** 2
        for centre_um in centres_um - centres_um.mean(axis=0)
    )
    chromatin = 1 + 0.13 * noise(rng, size, 9) + 0.06 * noise(rng, size, 4)
    body_um, body_edge_um = (rng.uniform(14, 19), 0.5) if squamous else (rng.uniform(4.5, 6), 1.1)
    cytoplasm = blob(np.zeros(2), body_um, body_edge_um) * (1 + 0.2 * noise(rng, size, 5))
    density = np.sqrt(nucleus) * chromatin + rng.uniform(0.03, 0.2) * cytoplasm
    return density.astype(np.float32)
