"""Segments a cell by PathMiner's active contour, or by the watershed that it was compared with."""

from itertools import combinations

import cv2
import numpy as np
from scipy.ndimage import label
from skimage.morphology import h_maxima
from skimage.segmentation import watershed

from smearscope.analysis.cells import snake
from smearscope.analysis.cells.cell import NUCLEUS, central_piece, filled, outer_outline
from smearscope.analysis.cells.colour import luv

_WORKING_PX = 128
_FIT_DEVIATIONS = 3
_NOTCH_PX = 4  # a deeper dent in the outline may be where two cells meet
_DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))


def l2e(
    samples: np.ndarray, mean: np.ndarray, deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a Gaussian to the cluster of samples nearest a starting mean and deviation.

    The fit minimises the integrated squared error (L2E), and so ignores other clusters. With the
    Gaussian's weight left free, the minimum is where each sample is weighted by the Gaussian's
    height at that sample.
    """
    for _ in range(20):
        weights = np.exp(-0.5 * np.sum(((samples - mean) / deviation) ** 2, axis=1)) + 1e-30
        mean = np.average(samples, axis=0, weights=weights)
        deviation = np.sqrt(2 * np.average((samples - mean) ** 2, axis=0, weights=weights)).clip(
            1.5, 10
        )
    return mean, deviation


def by_snake(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Return the central cell's mask, from a rough one refined by active contours."""
    colours, cell, nucleus = _rough_masks(pixels, white)
    if (cell := _cut_at_notches(cell, nucleus)).any():
        flow = snake.vector_flow(snake.colour_edges(colours))
        cell = filled(snake.fit_contour(outer_outline(cell), flow), cell.shape)
        outlines = cv2.findContours(nucleus & cell, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        lobes = [
            filled(snake.fit_contour(each[:, 0], flow), cell.shape)
            for each in outlines
            if len(each) > 20
        ]
        # A contour cannot follow the hole in a ring of lobes, so the rough mask supplies it.
        nucleus = cv2.dilate(nucleus, _DISC[1:-1, 1:-1]) & np.any(lobes, axis=0)
    return _full_size(cell, nucleus, pixels)


def by_watershed(pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
    """Return the central cell's mask, split from its neighbours by a watershed."""
    _, cell, nucleus = _rough_masks(pixels, white)
    depth = cv2.distanceTransform(cell, cv2.DIST_L2, 5)
    basins = watershed(-depth, label(h_maxima(depth, 1.5))[0], mask=cell > 0, watershed_line=True)
    return _full_size(central_piece(basins > 0), nucleus, pixels)


def _rough_masks(
    pixels: np.ndarray, white: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the L*u*v* colours, and rough masks of the central cell and of its nucleus."""
    zoom = _WORKING_PX / max(pixels.shape[:2])
    size = [max(round(side * zoom), 8) for side in pixels.shape[1::-1]]
    colours = luv(
        cv2.GaussianBlur(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), (3, 3), 0), white
    )
    rows, columns = (np.linspace(-1, 1, side) for side in colours.shape[:2])
    radius, wide = np.hypot(rows[:, None], columns), np.full(3, 5.0)

    def fit_colour(samples: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = l2e(samples[:: len(samples) // 1500 + 1], start, wide)
        return mean, np.linalg.norm((colours - mean) / deviation, axis=2) < _FIT_DEVIATIONS

    gap_colour, other = fit_colour(colours.reshape(-1, 3), np.array([99.0, 0, 0]))
    middle = colours[radius < 0.45]
    dark = middle[middle[:, 0] <= np.percentile(middle[:, 0], 12)]
    nucleus_colour = l2e(middle, np.median(dark, axis=0), wide)[0]
    if len(outer := colours[(radius > 0.85) & ~other]) > colours.size / 100:
        red_colour, is_red = fit_colour(outer, np.median(outer, axis=0))
        if red_colour[0] > nucleus_colour[0] + 15:
            # A red cell pales at its middle and rim, through every colour up to the gaps'.
            direction = red_colour - gap_colour
            share = np.clip(
                (colours - gap_colour) @ direction / (direction @ direction + 1e-6), 0, 1.1
            )
            other |= is_red | (
                np.linalg.norm(colours - gap_colour - share[..., None] * direction, axis=2) < 4
            )
    closed = cv2.morphologyEx((~other).astype(np.uint8), cv2.MORPH_CLOSE, _DISC[2:-2, 2:-2])
    cell = central_piece(cv2.morphologyEx(closed, cv2.MORPH_OPEN, _DISC))
    distance = np.linalg.norm(colours - nucleus_colour, axis=2).clip(0, 255).astype(np.uint8)
    limit = cv2.threshold(distance[cell > 0], 0, 1, cv2.THRESH_OTSU)[0] if cell.any() else 0
    nucleus = cv2.morphologyEx(cell * (distance <= limit), cv2.MORPH_OPEN, _DISC[2:-2, 2:-2])
    return colours, cell, nucleus


def _cut_at_notches(cell: np.ndarray, nucleus: np.ndarray) -> np.ndarray:
    """Separate touching cells, by cutting narrow necks that cross little of the nucleus."""
    for _ in range(4 * cell.any()):
        outline = outer_outline(cell)
        dents = cv2.convexityDefects(
            outline, np.sort(cv2.convexHull(outline, returnPoints=False), axis=0)
        )
        notches = (
            []
            if dents is None
            else [n for _, _, n, depth in dents.reshape(-1, 4) if depth > 256 * _NOTCH_PX]
        )
        necks = []
        for a, b in combinations(notches, 2):
            cut = cv2.line(np.zeros_like(cell), outline[a].tolist(), outline[b].tolist(), [1], 2)
            around = min(abs(a - b), len(outline) - abs(a - b))
            narrowness = np.linalg.norm(outline[a] - outline[b]) / around
            if narrowness < 0.55 and nucleus[cut > 0].mean() < 0.5:
                necks.append((narrowness, a, b, cut))
        if not necks:
            break
        cell = central_piece(cell > min(necks)[-1])
    return cell


def _full_size(cell: np.ndarray, nucleus: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    inside, in_nucleus = (
        cv2.resize(each.astype(np.float32), pixels.shape[1::-1]) > 0.5 for each in (cell, nucleus)
    )
    return np.where(inside & in_nucleus, NUCLEUS, inside).astype(np.uint8)
