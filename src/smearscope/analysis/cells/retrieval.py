"""Searches feature vectors for the ones that are most like a query."""

from collections.abc import Iterable

import numpy as np

from smearscope.analysis.cells.describe import GROUPS

# How much each group of PathMiner's measures counts. Each is also divided by its usual distance.
WEIGHTS = {"shape": 0.15, "colour": 0.2, "area": 0.25, "texture": 0.4}
_USUAL = {"shape": 0.45, "colour": 35, "area": 1.8, "texture": 7}


class Index:
    """Holds vectors in memory, and measures a query's distance to each of them."""

    def __init__(self, parts: Iterable[tuple[int, float]]) -> None:
        """Take the number of columns and the weight of each part of a vector.

        The distance between two vectors is the weighted sum of their parts' Euclidean distances.
        """
        self._widths, self._weights = zip(*parts, strict=True)
        self._blocks = [np.empty((0, width), np.float32) for width in self._widths]
        self._squares, self.count = np.empty((len(self._widths), 0), np.float32), 0

    @classmethod
    def of_signatures(cls) -> "Index":
        """Return an empty index for `describe.signature` vectors, with PathMiner's distance."""
        return cls((width, WEIGHTS[name] / _USUAL[name]) for name, width in GROUPS.items())

    def add(self, vectors: np.ndarray) -> None:
        """Append rows of vectors. The memory doubles whenever it is full."""
        end = self.count + len(vectors)
        if (lacking := end - self._squares.shape[1]) > 0:
            room = (0, max(lacking, self.count))
            self._blocks = [np.pad(block, (room, (0, 0))) for block in self._blocks]
            self._squares = np.pad(self._squares, ((0, 0), room))
        for block, squares, part in zip(
            self._blocks, self._squares, self._split(vectors), strict=True
        ):
            block[self.count : end], squares[self.count : end] = part, np.sum(part**2, axis=1)
        self.count = end

    def distances(self, query: np.ndarray) -> np.ndarray:
        """Return the query's distance to every vector, in the order in which they were added."""
        total = np.zeros(self.count, np.float32)
        for block, squares, weight, part in zip(
            self._blocks, self._squares, self._weights, self._split(query), strict=True
        ):
            squared = squares[: self.count] - 2 * (block[: self.count] @ part) + part @ part
            total += weight * np.sqrt(np.maximum(squared, 0))
        return total

    def _split(self, vectors: np.ndarray) -> list[np.ndarray]:
        return np.split(vectors.astype(np.float32), np.cumsum(self._widths)[:-1], axis=-1)


def nearest(distances: np.ndarray, allowed: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` nearest vectors that are `allowed`, nearest first."""
    among = np.flatnonzero(allowed)
    if len(among) > count:
        among = among[np.argpartition(distances[among], count)[:count]]
    return among[np.argsort(distances[among], kind="stable")]
