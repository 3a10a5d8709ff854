"""Choose a subset of features. A criterion scores a tuple of column numbers."""

from collections.abc import Callable
from functools import cache

import numpy as np
from sklearn.metrics import euclidean_distances

Subset = tuple[int, ...]
Criterion = Callable[[Subset], float]


def nearest_neighbour_accuracy(rows: np.ndarray, truth: np.ndarray) -> Criterion:
    """Return the criterion of leave-one-out accuracy, which is Thornton's separability index."""

    @cache
    def criterion(subset: Subset) -> float:
        distances = euclidean_distances(rows[:, subset], squared=True)
        np.fill_diagonal(distances, np.inf)
        return float(np.mean(truth[distances.argmin(axis=1)] == truth))

    return criterion


def mahalanobis(rows: np.ndarray, truth: np.ndarray) -> Criterion:
    """Return the criterion of squared distance between the classes.

    It never grows when a feature is dropped.
    """
    gap = rows[truth].mean(axis=0) - rows[~truth].mean(axis=0)
    pooled = np.cov((rows - np.outer(truth, gap)).T) + 1e-6 * np.eye(len(gap))
    return lambda s: float(gap[list(s)] @ np.linalg.solve(pooled[np.ix_(s, s)], gap[list(s)]))


def pbil(criterion: Criterion, width: int, rng: np.random.Generator) -> Subset:
    """Search by population-based incremental learning.

    Each generation's best subset draws the features' chances toward itself.
    """
    chances, best = np.full(width, 0.5), tuple(range(width))
    for _ in range(40):
        drawn = [tuple(np.flatnonzero(row).tolist()) for row in rng.random((15, width)) < chances]
        winner = max(filter(None, drawn), key=criterion, default=best)
        best = max(best, winner, key=criterion)
        chances += 0.1 * (np.isin(range(width), winner) - chances)
        chances = np.clip(chances, 0.05, 0.95)
    return best


def cfs(rows: np.ndarray, truth: np.ndarray) -> Subset:
    """Return the subset of greatest correlation-based merit along a forward search."""
    correlation = np.abs(np.nan_to_num(np.corrcoef(np.c_[rows, truth].T)))

    def merit(subset: Subset) -> float:
        return correlation[-1, subset].sum() / np.sqrt(correlation[np.ix_(subset, subset)].sum())

    path: list[Subset] = [()]
    for _ in range(rows.shape[1]):
        path.append(max(_larger(path[-1], rows.shape[1]), key=merit))
    return max(path[1:], key=merit)


def floating(criterion: Criterion, width: int, size: int, forward: bool) -> Subset:
    """Search by adding or dropping one feature at a time.

    After each step, steps back are taken for as long as they beat the best of their size.
    """

    def onward(subset: Subset, way: bool) -> Subset:
        return max(_larger(subset, width) if way else _smaller(subset), key=criterion)

    subset: Subset = () if forward else tuple(range(width))
    best: dict[int, Subset] = {}
    while len(subset) != size:
        subset = onward(subset, forward)
        subset = best[len(subset)] = max(best.get(len(subset), subset), subset, key=criterion)
        while len(subset) + (-1 if forward else 1) in best:
            back = onward(subset, not forward)
            if criterion(back) <= criterion(best[len(back)]):
                break
            subset = best[len(back)] = back
    return subset


def branch_and_bound(criterion: Criterion, among: Subset, size: int) -> Subset:
    """Return the best subset of a size, if dropping a feature never raises the criterion."""
    bound, best = -np.inf, among

    def search(kept: Subset, droppable: Subset) -> None:
        nonlocal bound, best
        if len(kept) == size:
            bound, best = criterion(kept), kept
            return
        # The costliest losses head the largest branches, which are then the likeliest to be cut.
        losses = sorted((criterion(_without(kept, each)), each) for each in droppable)
        for index in reversed(range(len(droppable) - (len(kept) - size) + 1)):
            if losses[index][0] > bound:
                rest = tuple(each for _, each in losses[index + 1 :])
                search(_without(kept, losses[index][1]), rest)

    search(among, among)
    return best


def _without(subset: Subset, feature: int) -> Subset:
    return tuple(each for each in subset if each != feature)


def _smaller(subset: Subset) -> list[Subset]:
    return [_without(subset, each) for each in subset]


def _larger(subset: Subset, width: int) -> list[Subset]:
    return [tuple(sorted((*subset, each))) for each in range(width) if each not in subset]
