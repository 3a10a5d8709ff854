"""Alters a training cell to look as another laboratory's stain, lamp, lens and camera might."""

import cv2
import numpy as np

from smearscope.analysis.cells.cell import NUCLEUS, VIEW_PX, Cell, square
from smearscope.analysis.cells.colour import network_input
from smearscope.analysis.cells.embedding import VIEW
from smearscope.analysis.training.degradation import degrade

# Columns: azure, eosin and what neither explains, as RGB optical densities.
DYES = np.array([[0.65, 0.72, 0.24], [0.2, 0.85, 0.49], [0.25, -0.46, 0.85]]).T
_UNMIX = np.linalg.inv(DYES)


def random_turn(rng: np.random.Generator) -> np.ndarray:
    """Return the matrix of a random rotation, perhaps mirrored and a little squeezed."""
    angle, squeeze = rng.uniform(0, 2 * np.pi), np.exp(rng.normal(0, 0.05))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turn * (rng.choice([-1, 1]) * squeeze, 1 / squeeze)


def restained(
    pixels: np.ndarray,
    white: np.ndarray,
    rng: np.random.Generator,
    most_blur_px: float,
    depth: np.ndarray | None = None,
) -> np.ndarray:
    """Return a picture as a network's input, with its stain, light and focus changed at random.

    `depth` multiplies the stain, pixel by pixel.
    """
    reach = rng.choice([0.2, 0.7, 1, 1.3])
    tone = np.exp(reach * rng.normal(0, 0.22))
    density = np.log((white[:, None] + 6) / (np.arange(256) + 6)).T
    density = cv2.LUT(pixels, (np.sign(density) * np.abs(density) ** tone)[None].astype(np.float32))
    density = density if depth is None else density * depth[..., None]
    dyes = (DYES + reach * rng.normal(0, 0.09, (3, 3))) * np.exp(
        reach * rng.normal(0, (0.25, 0.4, 0.4))
    )
    colourful = np.exp(reach * rng.normal(-0.1, 0.3))
    mixing = (colourful * np.eye(3) + (1 - colourful) / 3) @ dyes @ _UNMIX
    mixing *= np.exp(reach * (rng.normal(-0.1, 0.3) + rng.normal(0, 0.14, (3, 1))))
    lamp = 235 * np.exp(reach * (rng.normal(-0.15, 0.2) + rng.normal(0, 0.12, 3)))
    glare = reach * rng.uniform(0, 0.2) * (rng.random() < 0.5)
    light = cv2.transform(
        cv2.exp(cv2.transform(density, -mixing)), np.c_[np.diag(lamp * (1 - glare)), lamp * glare]
    )
    if rng.random() < 0.45:
        light = cv2.GaussianBlur(light, (0, 0), rng.uniform(0.3, most_blur_px))
    seen_white = np.minimum(lamp, 255) * np.exp(rng.normal(0, 0.025, 3) + rng.normal(0, 0.04))
    return network_input(degrade(cv2.convertScaleAbs(light), rng), seen_white)


def augmented(cell: Cell, rng: np.random.Generator) -> np.ndarray:
    """Return a randomly altered view of a cell, as the classifying network's input."""
    centre_px = VIEW_PX / 2 + rng.normal(0, 3, 2)
    side_px = VIEW.side_px * np.exp(rng.normal(0, 0.1))
    turn = random_turn(rng)
    view = square(cell.pixels, centre_px, side_px, VIEW.input_px, cell.white, turn)
    mask = square(cell.mask, centre_px, side_px, VIEW.input_px, None, turn)
    if rng.random() < 0.45:  # some cameras bring out the chromatin, and others show it smooth
        share = cv2.GaussianBlur((mask == NUCLEUS).astype(np.float32), (5, 5), 0) * np.float32(
            rng.uniform(0.5, 1)
        )
        view = cv2.blendLinear(
            cv2.medianBlur(view, int(rng.choice([3, 5, 7]))), view, share, 1 - share
        )
    # Red cells, cytoplasm and chromatin each take up stain in their own way.
    depths = np.exp(rng.normal((0.15, -0.1, -0.1), (0.4, 0.33, 0.15))).astype(np.float32)
    return restained(view, cell.white, rng, 1.3, cv2.GaussianBlur(depths[mask], (5, 5), 0))
