"""Fit the pixel classifiers, the feature mapping and the object classifier."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from smearscope.analysis.bacilli.methods import ObjectClassifier, PixelClassifier, Rule, Selection
from smearscope.analysis.bacilli.published import classifiers, descriptors
from smearscope.analysis.bacilli.published.bodies import Body
from smearscope.analysis.bacilli.published.khutlang import KhutlangModel, Segmenter, smooth_density
from smearscope.analysis.training.examples import Example, Role
from smearscope.analysis.training.published import selection
from smearscope.analysis.training.published.objects import object_table, views
from smearscope.errors import InputError
from smearscope.progress import Progress, tracked

_PIXELS_OF_A_CLASS, _MOST_OBJECTS, _SEARCH_OBJECTS = 6000, 6000, 1200
_SUBSET, _SHORTLIST = 12, 22  # branch and bound over all the features would take days
_CLEAR_PX = 20  # background lies this far from every mark


@dataclass(frozen=True)
class Choices:
    """Selects among the paper's alternatives. The defaults did best on held-out Kampala images."""

    pixel_classifiers: tuple[PixelClassifier, ...] = ("logistic",)
    rule: Rule = "product"
    prior_odds: float = 0.1
    selection: Selection = "branch-and-bound"
    classifier: ObjectClassifier = "svm"


def train(
    examples: Sequence[Example], choices: Choices, seed: int, progress: Progress
) -> KhutlangModel:
    """Fit Khutlang's method to the examples."""
    rng = np.random.default_rng(seed)
    pixels, pixel_truth = pixel_table(tracked(progress, "Sampling pixels", examples), rng)
    segmenter = Segmenter(
        pixels, pixel_truth, choices.pixel_classifiers, choices.rule, choices.prior_odds
    )
    seen = views(tracked(progress, "Measuring objects", examples), seed)
    rows, truth = thinned(*measured_objects(seen, segmenter), _MOST_OBJECTS, rng)
    mean, mapping = fit_mapping(choices.selection, rows, truth, rng)
    objects = ((rows - mean) @ mapping).astype(np.float32)
    return KhutlangModel(
        pixels=pixels,
        pixel_truth=pixel_truth,
        pixel_classifiers=choices.pixel_classifiers,
        rule=choices.rule,
        prior_odds=choices.prior_odds,
        mean=mean,
        mapping=mapping,
        objects=objects,
        object_truth=truth,
        classifier=choices.classifier,
        setting=best_setting(choices.classifier, objects, truth),
        doubt_score=0.35,
    )


def clear_of_marks(example: Example) -> np.ndarray:
    """Mark the pixels that lie far from everything that may be a bacillus."""
    clear = np.ones(example.pixels.shape[:2], np.uint8)
    for x, y in example.places(*set(Role) - {Role.DECOY, Role.BODY}).astype(int).tolist():
        cv2.circle(clear, (x, y), _CLEAR_PX, [0], cv2.FILLED)
    return clear > 0


def pixel_table(
    examples: Iterable[Example], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Sample as many pixels of each class, for equal priors. Labels are derived from boxes."""
    bacilli, others = [], []
    for example in (each for each in examples if len(each.stained)):
        density = smooth_density(example.pixels)
        bacilli.append(density[*example.stained.T])
        background = density[clear_of_marks(example)]
        others += [rng.choice(background, 200)] if len(background) else []
    if not (bacilli and others):
        raise InputError("No box of a single bacillus holds any red stain.")
    drawn = [rng.choice(np.concatenate(each), _PIXELS_OF_A_CLASS) for each in (bacilli, others)]
    return np.concatenate(drawn), np.repeat([True, False], _PIXELS_OF_A_CLASS)


def measured_objects(
    examples: Iterable[Example], segmenter: Segmenter
) -> tuple[np.ndarray, np.ndarray]:
    """Return the measures of the segmented objects, and whether each is a bacillus."""

    def describe(pixels: np.ndarray) -> tuple[list[Body], np.ndarray]:
        return (bodies := segmenter(pixels)), descriptors.measure(bodies)

    return object_table(examples, describe)


def thinned(
    rows: np.ndarray, truth: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return a random sample of the rows, with their labels."""
    kept = rng.permutation(len(rows))[:most]
    return rows[kept], truth[kept]


def fit_mapping(
    name: Selection, rows: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features' means, and the matrix that normalises and reduces what is left."""
    mean, deviation, width = rows.mean(axis=0), rows.std(axis=0) + 1e-9, rows.shape[1]
    normal = (rows - mean) / deviation
    if name == "fisher":
        return mean, LinearDiscriminantAnalysis().fit(normal, truth).scalings_ / deviation[:, None]
    accuracy = selection.nearest_neighbour_accuracy(*thinned(normal, truth, _SEARCH_OBJECTS, rng))
    if name == "branch-and-bound":
        distance = selection.mahalanobis(normal, truth)
        shortlist = selection.floating(distance, width, _SHORTLIST, forward=True)
        subset = selection.branch_and_bound(distance, shortlist, _SUBSET)
    elif name in ("sffs", "sbfs"):
        subset = selection.floating(accuracy, width, _SUBSET, forward=name == "sffs")
    else:
        subset = (
            selection.cfs(normal, truth) if name == "cfs" else selection.pbil(accuracy, width, rng)
        )
    return mean, np.diag(1 / deviation)[:, subset]


def best_setting(name: ObjectClassifier, rows: np.ndarray, truth: np.ndarray) -> float:
    """Choose a classifier's setting.

    k is chosen by Thornton's index, a PNN's width by leaving one out, and an SVM's cost by three
    folds.
    """
    if name == "svm":
        return GridSearchCV(SVC(), {"C": [0.3, 1, 3, 10]}, cv=3).fit(rows, truth).best_params_["C"]
    if name not in ("knn", "pnn"):
        return 1
    distances, nearest = (
        NearestNeighbors().fit(rows).kneighbors(n_neighbors=min(100, len(rows) - 1))
    )

    def agreement(setting: float) -> float:
        knn = np.arange(nearest.shape[1]) < setting
        weights = knn if name == "knn" else classifiers.kernel(setting, distances)
        return np.mean((np.sum(weights * (truth[nearest] - 0.5), axis=1) > 0) == truth)

    settings = (
        range(1, min(52, len(rows)), 2) if name == "knn" else np.geomspace(0.05, 2, 12).tolist()
    )
    return max(settings, key=agreement)
