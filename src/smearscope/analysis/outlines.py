"""Closed outlines as arrays of points."""

import numpy as np


def evenly_spaced(outline: np.ndarray, count: int) -> np.ndarray:
    """`count` points at equal steps around it."""
    closed = np.r_[outline, outline[:1]]
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    steps = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(steps, along, axis) for axis in closed.T], axis=1)
