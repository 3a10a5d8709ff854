"""Fit the classifier that weighs colour and shape against the network's opinion."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.detector import SecondStage
from smearscope.analysis.bacilli.features import describe
from smearscope.analysis.bacilli.network import Network, log_ratio
from smearscope.analysis.training import scoring
from smearscope.analysis.training.crops import Crops, as_seen_elsewhere
from smearscope.analysis.training.examples import Example, Role, places_of
from smearscope.errors import InputError

View = tuple[np.ndarray, np.ndarray]  # the network's input, and its marks
_CROPS_PER_EXAMPLE = 6
_SAME_ROD_PX = 8
_ON_A_CLUMP_PX = 10
_DOUBT_SHARE = 0.3  # of the accepting score


def views(
    examples: Sequence[Example], crops: Crops, rng: np.random.Generator
) -> Iterator[list[View]]:
    """For each example: itself, as another laboratory might show it, and some composites."""
    for example in examples:
        plain = log_ratio(example.pixels, example.level)
        changed = as_seen_elsewhere(example.pixels, example.level, rng)
        whole = [(planes, example.marks) for planes in (plain, changed)]
        yield whole + [crops.one() for _ in range(_CROPS_PER_EXAMPLE)]


def fit_second_stage(network: Network, seen: Iterable[View], seed: int) -> SecondStage:
    features, truths = [], []
    for planes, marks in seen:
        maps = network.read(planes)
        if len(found := find_candidates(maps)):
            truth = _truth(found, marks)
            features.append(describe(maps, found)[truth >= 0])
            truths.append(truth[truth >= 0])
    if not any(each.any() for each in truths):
        raise InputError(
            "The network found no boxed bacillus. Check the boxes, or train for longer."
        )
    scaler = StandardScaler().fit(np.concatenate(features))
    perceptron = MLPClassifier((24,), "tanh", alpha=0.03, max_iter=80, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        perceptron.fit(scaler.transform(np.concatenate(features)), np.concatenate(truths))
    (first, last), (first_bias, last_bias) = perceptron.coefs_, perceptron.intercepts_
    first = first / scaler.scale_[:, None]
    return SecondStage(
        weights=[first.tolist(), last.tolist()],
        biases=[(first_bias - scaler.mean_ @ first).tolist(), last_bias.tolist()],
        accept_score=0.5,
        doubt_score=0.5 * _DOUBT_SHARE,
    )


def calibrate(stage: SecondStage, validation: Sequence[scoring.Judged]) -> SecondStage:
    """Make a score the chance that a person would box the object, and accept above even odds."""
    odds = logit(np.clip([d.score for each in validation for d in each.detections], 1e-6, 1 - 1e-6))
    hits = [hit for each in validation for hit in each.hits]
    if all(hits) or not any(hits):
        return stage
    platt = LogisticRegression().fit(odds[:, None], hits)
    slope, offset = platt.coef_[0, 0], platt.intercept_[0]
    weights = [*stage.weights[:-1], (slope * np.array(stage.weights[-1])).tolist()]
    biases = [*stage.biases[:-1], (slope * np.array(stage.biases[-1]) + offset).tolist()]
    return stage.model_copy(update={"weights": weights, "biases": biases})


def _truth(found: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """1 for bacilli, 0 for anything else or a repeat, and -1 where the labels do not say."""
    places_px, is_cluster = np.c_[found["x_px"], found["y_px"]], found["is_cluster"]

    def near(*roles: Role) -> np.ndarray:
        apart_px = cdist(places_px, places_of(marks, *roles))
        return apart_px.min(axis=1, initial=np.inf) < _ON_A_CLUMP_PX

    truth = np.where(near(Role.UNSURE, Role.UNBOXED, Role.CLUMP), -1, 0)
    truth[near(Role.MEMBER) | is_cluster & near(Role.SINGLE, Role.CLUMP)] = 1
    apart_px = cdist(places_px, places_of(marks, Role.SINGLE))
    for index in np.flatnonzero(~is_cluster):  # strongest first
        if apart_px[index].min(initial=np.inf) < _SAME_ROD_PX:
            truth[index] = 1
            apart_px[:, apart_px[index].argmin()] = np.inf
    return truth
