"""The second stage: a close look at each candidate, weighed with its colour and shape."""

from enum import IntEnum

import numpy as np
from scipy.special import softmax

from smearscope.analysis.bacilli.features import close_ups, describe
from smearscope.analysis.bacilli.finding import Scoring
from smearscope.analysis.bacilli.network import Maps
from smearscope.analysis.stored import open_session

METADATA_KEY = "smearscope"
_BATCH = 256
_CLUSTER_ODDS = 5  # against being a single, before an object is called a cluster
_DOUBTFUL_SHAPE = 0.65  # how much its chance of being a clump adds to a single's score


class Kind(IntEnum):
    NONE = 0
    SINGLE = 1
    CLUSTER = 2


class SecondStage(Scoring):
    """Kept as JSON in the ONNX file's metadata. The layers are a scikit-learn perceptron's."""

    close_up_onnx: bytes
    weights: list[list[list[float]]]
    biases: list[list[float]]

    def hidden(self, evidence: np.ndarray) -> np.ndarray:
        return np.tanh(evidence @ self.weights[0] + self.biases[0])

    def judge(self, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's score, and whether it is a cluster."""
        none, single, cluster = softmax(
            self.hidden(evidence) @ self.weights[1] + self.biases[1], axis=1
        ).T
        is_cluster = cluster > _CLUSTER_ODDS * single
        share = np.where(is_cluster, 1, _DOUBTFUL_SHAPE)
        odds = (single + share * cluster + 1e-9) / (none + (1 - share) * cluster + 1e-9)
        return self.score(np.log(odds)), is_cluster


class Evidence:
    """Everything that the perceptron is told about each candidate."""

    def __init__(self, close_up_onnx: bytes) -> None:
        self._session = open_session(close_up_onnx, threads=1)

    def __call__(self, maps: Maps, found: np.ndarray) -> np.ndarray:
        batches = range(0, len(found), _BATCH)
        return np.concatenate([self._rows(maps, found[at : at + _BATCH]) for at in batches])

    def _rows(self, maps: Maps, found: np.ndarray) -> np.ndarray:
        measured, angles = describe(maps, found)
        (logits,) = self._session.run(None, {"log_image": close_ups(maps, found, angles)})
        return np.c_[logits[:, 1:] - logits[:, :1], measured]
