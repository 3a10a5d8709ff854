"""Recognising a piece of smear among all that has been seen, wherever and however it lies."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.analysis.tracking.poses import Pose
from smearscope.analysis.tracking.thumbnails import Thumbnail

_MOST_LANDMARKS = 160
_LEAST_VOTES, _LEAST_AGREEING, _MOST_CANDIDATES = 4, 5, 8
_NEIGHBOURS, _ALIKE_DISTANCE = 3, 150
_AGREEMENT_UM, _SCALE_TOLERANCE = 2, 0.06
_LEAST_TURN = 0.02  # radians; less than this is the error of the estimate
_UNINDEXED_SHARE, _LEAST_UNINDEXED = 0.1, 30


@dataclass(frozen=True)
class Landmarks:
    """The SIFT features of one thumbnail."""

    places_um: np.ndarray  # x and y from its middle
    descriptors: np.ndarray

    @classmethod
    def of(cls, thumbnail: Thumbnail) -> "Landmarks":
        grey = cv2.convertScaleAbs(thumbnail.pattern, alpha=1.9, beta=128)
        points, found = cv2.SIFT.create(_MOST_LANDMARKS).detectAndCompute(grey, thumbnail.lit)
        places_px = np.reshape([each.pt for each in points], (-1, 2))
        places_px -= np.subtract(grey.shape[::-1], 1) / 2
        descriptors = np.asarray(found if points else np.empty((0, 128)), np.uint8)
        return cls(places_px * thumbnail.um_per_px, descriptors)

    def pose_in(self, other: "Landmarks") -> Pose | None:
        """Return where this view lies in another one, if enough landmarks agree on it."""
        if min(len(self.descriptors), len(other.descriptors)) < _LEAST_AGREEING:
            return None
        squares = _squared_distances(self.descriptors, other.descriptors)
        nearest = squares.argmin(axis=1)
        ours = np.flatnonzero(squares.argmin(axis=0)[nearest] == np.arange(len(nearest)))
        ours = ours[np.argsort(squares[ours, nearest[ours]])][: _MOST_LANDMARKS // 4]
        if len(ours) < _LEAST_AGREEING:
            return None
        matrix, agreeing = cv2.estimateAffinePartial2D(
            self.places_um[ours],
            other.places_um[nearest[ours]],
            ransacReprojThreshold=_AGREEMENT_UM,
            maxIters=500,
        )
        if matrix is None or agreeing.sum() < _LEAST_AGREEING:
            return None
        turn = complex(*matrix[:, 0])
        if abs(abs(turn) - 1) > _SCALE_TOLERANCE:
            return None
        turn /= abs(turn)
        return Pose(complex(*matrix[:, 2]), turn if abs(turn - 1) > _LEAST_TURN else 1)

    def summaries(self) -> np.ndarray:
        """Return descriptors of half the length, which are enough to search by."""
        return self.descriptors.reshape(-1, 64, 2).sum(axis=2, dtype=np.float32) / 1.3


class LandmarkIndex:
    """Finds the views that share the most landmarks with a new one.

    Most views are in a search tree, which is rebuilt now and then. The latest are searched in full.
    """

    def __init__(self) -> None:
        self._views: list[Landmarks] = []
        self._indexed, self._tree = 0, cv2.FlannBasedMatcher()

    def add(self, landmarks: Landmarks) -> None:
        self._views.append(landmarks)

    def likeliest(self, landmarks: Landmarks) -> list[int]:
        """Return the indexes of the views that may overlap this one, likeliest first."""
        if len(self._views) - self._indexed > _LEAST_UNINDEXED + _UNINDEXED_SHARE * self._indexed:
            self._indexed, self._tree = len(self._views), cv2.FlannBasedMatcher()
            self._tree.add([self._summaries(0, self._indexed)])
            cv2.setRNGSeed(0)
            self._tree.train()
        wanted, votes = landmarks.summaries(), Counter[int]()
        owners = np.repeat(range(len(self._views)), [len(each.places_um) for each in self._views])
        indexed_count = int(np.searchsorted(owners, self._indexed))
        if len(wanted) and indexed_count >= _NEIGHBOURS:
            for nearest in self._tree.knnMatch(wanted, _NEIGHBOURS):
                alike = (each.trainIdx for each in nearest if each.distance < _ALIKE_DISTANCE)
                votes.update({int(owners[index]) for index in alike})
        latest = self._summaries(self._indexed, len(self._views))
        rows, columns = np.nonzero(_squared_distances(wanted, latest) < _ALIKE_DISTANCE**2)
        pairs = set(zip(rows.tolist(), owners[indexed_count + columns].tolist(), strict=True))
        votes.update(owner for _, owner in pairs)
        return [
            view for view, count in votes.most_common(_MOST_CANDIDATES) if count >= _LEAST_VOTES
        ]

    def _summaries(self, first: int, last: int) -> np.ndarray:
        parts = (each.summaries() for each in self._views[first:last])
        return np.concatenate([np.empty((0, 64), np.float32), *parts])


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare every two descriptors, much faster than OpenCV's matcher does."""
    first, second = np.asarray(first, np.float32), np.asarray(second, np.float32)
    return (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
