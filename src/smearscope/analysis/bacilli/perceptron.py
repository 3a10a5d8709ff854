"""Run the second stage of models in format 1, which releases 0.1.0 to 0.3.0 trained.

A perceptron combines a small close-up network's opinion with measures of colour and shape.
"""

import numpy as np
from scipy.special import softmax

from smearscope.analysis.bacilli.candidates import PeakRules
from smearscope.analysis.bacilli.features import close_ups, describe
from smearscope.analysis.bacilli.finding import Scoring
from smearscope.analysis.bacilli.network import Maps
from smearscope.analysis.model_files import open_session

_BATCH = 256
_CLUSTER_ODDS = 5  # against being a single, before an object is called a cluster
_DOUBTFUL_SHAPE = 0.65  # how much its chance of being a clump adds to a single's score


class PerceptronModel(Scoring):
    """Stores the second stage. The layers are those of a scikit-learn perceptron."""

    close_up_onnx: bytes
    weights: list[list[list[float]]]
    biases: list[list[float]]


class Perceptron:
    """Scores the candidates of a model in format 1."""

    peak_rules = PeakRules(
        faintest=0.05, smoothing_cells=1, sharpening=0.9, sharpening_cells=1.3, least_apart_px=5
    )
    count_scale = 1.0

    def __init__(self, model: PerceptronModel) -> None:
        self.model = model
        self._session = open_session(model.close_up_onnx, threads=1)

    def __call__(self, maps: Maps, found: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the candidates, their scores, and which are clusters."""
        logits = self.hidden(maps, found) @ self.model.weights[1] + self.model.biases[1]
        none, single, cluster = softmax(logits, axis=1).T
        is_cluster = cluster > _CLUSTER_ODDS * single
        share = np.where(is_cluster, 1, _DOUBTFUL_SHAPE)
        odds = (single + share * cluster + 1e-9) / (none + (1 - share) * cluster + 1e-9)
        return found, self.model.score(np.log(odds)), is_cluster

    def hidden(self, maps: Maps, found: np.ndarray) -> np.ndarray:
        """Return the perceptron's hidden layer for each candidate."""
        batches = range(0, len(found), _BATCH)
        evidence = np.concatenate([self._evidence(maps, found[at : at + _BATCH]) for at in batches])
        return np.tanh(evidence @ self.model.weights[0] + self.model.biases[0])

    def _evidence(self, maps: Maps, found: np.ndarray) -> np.ndarray:
        measured, angles = describe(maps, found)
        (logits,) = self._session.run(None, {"log_image": close_ups(maps, found, angles)})
        return np.c_[logits[:, 1:] - logits[:, :1], measured]
