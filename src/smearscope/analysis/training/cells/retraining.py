"""Fits the shipped network's last layer to a laboratory's cells, and keeps what it knew."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from smearscope.analysis.cells.classifier import shipped_classifier
from smearscope.analysis.cells.embedding import EMBEDDING_WIDTH, embedding
from smearscope.analysis.cells.kinds import is_blast
from smearscope.analysis.cells.retrained import RetrainedLayer

ENOUGH_BLASTS = 20  # of its own, for a laboratory's layer to be trusted to find them
_REMEMBERED_CELLS = 50  # all of the shipped model's cells weigh as much as so many new ones
_STIFFNESS = 10  # the cost of moving a weight from its shipped value


def retrain(rows: np.ndarray, names: Sequence[str]) -> RetrainedLayer:
    """Return a last layer for cells with these rows of features, and these shipped classes.

    The shipped model's own training cells are asked to keep their scores. Otherwise a class that
    the laboratory has not yet seen would be forgotten.
    """
    shipped, last = shipped_classifier().model, np.s_[-EMBEDDING_WIDTH:]
    # The network scales its last features to a mean square of 1, and only they have weights.
    remembered = np.asarray(shipped.known, np.float32) * EMBEDDING_WIDTH**0.5
    cells = np.r_[rows[:, last], remembered].astype(float)
    scores = cells @ shipped.weights[last] + shipped.biases
    wanted = softmax(scores, axis=1)
    wanted[: len(rows)] = np.array(names)[:, None] == np.array(shipped.classes)
    weight = np.r_[np.ones(len(rows)), [_REMEMBERED_CELLS / len(remembered)] * len(remembered)]

    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(scores + cells @ flat.reshape(EMBEDDING_WIDTH, -1), axis=1)
        slope = cells.T @ (weight[:, None] * (np.exp(logs) - wanted))
        misfit = -weight @ (wanted * logs).sum(axis=1)
        return misfit + _STIFFNESS * flat @ flat / 2, slope.ravel() + _STIFFNESS * flat

    weights = shipped.weights.copy()
    change = minimize(cost, np.zeros(weights[last].size), jac=True, method="L-BFGS-B", tol=1e-5).x
    weights[last] += change.reshape(EMBEDDING_WIDTH, -1)
    return RetrainedLayer(
        shipped_version=shipped_classifier().version,
        weights=weights,
        biases=shipped.biases,
        known=embedding(rows).astype(np.float16),
        blast_check=blast_check(names),
    )


def blast_check(names: Sequence[str]) -> np.ndarray | None:
    """Return a model's `blast_check`, or None if its cells' classes include enough blasts.

    A layer that has seen only a laboratory's normal cells learns that its stain means normal.
    """
    if sum(map(is_blast, names)) >= ENOUGH_BLASTS:
        return None
    shipped = shipped_classifier().model
    blasts_first = np.argsort([not is_blast(name) for name in shipped.classes], kind="stable")
    return np.r_[shipped.weights, [shipped.biases]][:, blasts_first]
