"""Fit the perceptron that weighs all the evidence, and calibrate its scores."""

import warnings
from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.network import Maps, Network
from smearscope.analysis.bacilli.second_stage import Evidence, Kind, SecondStage
from smearscope.analysis.training.close_ups import UNKNOWN, true_kinds
from smearscope.analysis.training.crops import as_seen_elsewhere, random_zoom
from smearscope.analysis.training.examples import Example
from smearscope.errors import InputError

_CHANGED_VIEWS = 2


def fit_perceptron(
    network: Network, close_up_onnx: bytes, examples: Iterable[tuple[Example, float]], seed: int
) -> SecondStage:
    """Examples come with their weight. The close-up network must not have learned from them."""
    rng, evidence, rows = np.random.default_rng(seed), Evidence(close_up_onnx), []
    for example, weight in examples:
        for maps, marks in _views(network, example, rng):
            if len(found := find_candidates(maps)):
                kinds = true_kinds(found, marks)
                row = np.c_[kinds, np.full(len(found), weight), evidence(maps, found)]
                rows.append(row[kinds != UNKNOWN])
    table = np.concatenate(rows or [np.empty((0, 1))])
    if set(table[:, 0]) != set(Kind):
        raise InputError("The network found too little to learn from. Train it for more steps.")
    scaler = StandardScaler().fit(table[:, 2:])
    perceptron = MLPClassifier(
        (24,),
        "tanh",
        alpha=0.3,
        batch_size=min(400, len(table)),
        learning_rate_init=0.003,
        max_iter=40,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        perceptron.fit(scaler.transform(table[:, 2:]), table[:, 0], sample_weight=table[:, 1])
    (first, last), (first_bias, last_bias) = perceptron.coefs_, perceptron.intercepts_
    first = first / scaler.scale_[:, None]
    return SecondStage(
        close_up_onnx=close_up_onnx,
        weights=[first.tolist(), last.tolist()],
        biases=[(first_bias - scaler.mean_ @ first).tolist(), last_bias.tolist()],
    )


def _views(
    network: Network, example: Example, rng: np.random.Generator
) -> Iterator[tuple[Maps, np.ndarray]]:
    yield network(example.pixels), example.marks
    for _ in range(_CHANGED_VIEWS):
        zoom = random_zoom(rng)
        pixels = cv2.resize(example.pixels, None, fx=zoom, fy=zoom)
        maps = network.read(as_seen_elsewhere(pixels, example.level, rng))
        yield maps, example.marks * (zoom, zoom, 1)
