"""Resamples outlines, and merges points that lie close together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree


def evenly_spaced(outline: np.ndarray, count: int) -> np.ndarray:
    """Return `count` points at equal steps around a closed outline."""
    closed = np.r_[outline, outline[:1]]
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    steps = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(steps, along, axis) for axis in closed.T], axis=1)


def merge_nearby(places: np.ndarray, least_distance: float) -> np.ndarray:
    """Replace each group of nearby points, such as the lobes of a nucleus, with its mean."""
    first, second = KDTree(places).query_pairs(least_distance, output_type="ndarray").T
    links = coo_array((np.ones(len(first)), (first, second)), (len(places),) * 2)
    groups = connected_components(links, directed=False)[1]
    return np.transpose([np.bincount(groups, axis) / np.bincount(groups) for axis in places.T])
