"""Fits an active contour (a snake) to colour edges, using their gradient vector flow."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from smearscope.analysis.outlines import evenly_spaced

_POINTS, _STEPS, _DIFFUSIONS = 64, 12, 30
_SMOOTHNESS, _TENSION, _STIFFNESS = 0.15, 0.1, 0.3


def colour_edges(luv: np.ndarray) -> np.ndarray:
    """Return Di Zenzo's gradient: the steepest change of colour in any direction, from 0 to 1."""
    smooth = cv2.GaussianBlur(luv, (0, 0), 1)
    dx, dy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    xx, yy, xy = ((a * b).sum(axis=2) for a, b in ((dx, dx), (dy, dy), (dx, dy)))
    steepest = np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy))
    return steepest / (steepest.max() + 1e-6)


def vector_flow(edges: np.ndarray) -> np.ndarray:
    """Return the edge map's gradient, diffused into flat regions, as unit vectors of x and y."""
    gradient = np.dstack(np.gradient(edges)[::-1])
    pull, flow = np.sum(gradient**2, axis=2, keepdims=True), gradient.copy()
    pull /= 2.5 * pull.max() + 1e-9
    for _ in range(_DIFFUSIONS):
        flow += _SMOOTHNESS * cv2.Laplacian(flow, -1) - pull * (flow - gradient)
    return flow / (np.linalg.norm(flow, axis=2, keepdims=True) + 1e-4)


def fit_contour(outline: np.ndarray, flow: np.ndarray) -> np.ndarray:
    """Move a closed outline along the flow, keeping it smooth, and return where it ends.

    The internal forces are solved implicitly, which on a closed contour is a Fourier filter.
    """
    bending = 2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(_POINTS))
    damping = (1 + _TENSION * bending + _STIFFNESS * bending**2)[:, None]
    for _ in range(_STEPS):
        outline = evenly_spaced(outline, _POINTS)
        force = [map_coordinates(flow[..., axis], outline.T[::-1], order=1) for axis in (0, 1)]
        outline = np.fft.ifft(
            np.fft.fft(outline + 0.3 * np.transpose(force), axis=0) / damping, axis=0
        ).real
    return outline
