"""Trains a cell classifier, and cross-validates it with each patient kept in one fold."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.svm import SVC

from smearscope.analysis.cells import classifier, describe
from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.classifier import CellModel, Classification
from smearscope.analysis.cells.embedding import Embedder, embedding
from smearscope.analysis.cells.kinds import BLASTS, KINDS, NORMAL
from smearscope.analysis.cells.methods import Classifier
from smearscope.analysis.training.cells.augmentation import augmented
from smearscope.analysis.training.cells.examples import Examples
from smearscope.analysis.training.cells.retraining import blast_check, retrain
from smearscope.analysis.workers import Workers
from smearscope.progress import Progress, ticker

_AUGMENTED_VIEWS, _MOST_KNOWN, _LIBRARY_CELLS = 2, 2000, 200
_UNFAMILIAR_SHARE = 0.02  # of the augmented training cells would be left unclassified
_RARER_IN_BLOOD = 3  # than in training, for the kinds that are neither normal nor blasts


@dataclass(frozen=True)
class Recipe:
    """The settings for training a cell classifier."""

    method: Classifier = "network"
    steps: int = 0  # for training the network; with 0, only its last layer is fitted
    afresh: bool = False  # start from random weights, and not from the shipped network
    seed: int = 0
    backbone: Path | None = None  # start from these pretrained weights instead


@dataclass(frozen=True)
class Features:
    """The features of every training image, and the feature extractor that gave them."""

    parts: dict[str, Any]  # the extractor, as fields of `CellModel`
    plain: list[np.ndarray]  # for each image, a row for each of its cells
    augmented: list[np.ndarray]  # for each image, rows for augmented views of its cells


@dataclass
class Trainer:
    """Trains and cross-validates a classifier on one set of examples."""

    examples: Examples
    recipe: Recipe
    workers: Workers
    progress: Progress
    _measured: Features | None = None

    def fit(self, chosen: np.ndarray) -> tuple[CellModel, Features]:
        """Return a model trained on the `chosen` images, and the features of all images.

        Unless the network itself is trained, the features depend on no label, so they are computed
        once for all folds.
        """
        examples, recipe = self.examples, self.recipe
        if recipe.steps:
            onnx, last_layer = self._train_network(chosen)
            self._measured = self.measure({"network_onnx": onnx})
        elif self._measured is None:
            self._measured = self.measure(self._parts())
        measured = self._measured
        if recipe.backbone:  # its own last layer has seen far more variation than a new one would
            return with_own_last_layer(examples, measured, chosen, last_layer), measured
        if recipe.method != "network" or recipe.steps or examples.of_cases:
            return fit_last_layer(examples, measured, chosen), measured
        return _on_shipped_network(examples, measured, chosen), measured

    def cross_validate(self, folds: int) -> dict[str, Any] | None:
        """Return accuracy on held-out cases, or None if a class has too few cases to test it."""
        if (folds := min(folds, self.examples.fewest_cases)) < 2:
            return None
        classifications: dict[int, Classification] = {}
        for training, held_out in split(self.examples, folds):
            if len(set(self.examples.labels[training])) < len(self.examples.classes):
                return None
            model, measured = self.fit(training)
            classifications |= {
                index: classifier.classify(model, measured.plain[index]) for index in held_out
            }
        return {"folds": folds} | accuracy_figures(
            self.examples, [classifications[index] for index in range(self.examples.real)]
        )

    def measure(self, parts: dict[str, Any]) -> Features:
        """Compute every image's features with the network or the textons in `parts`."""
        job: Callable = partial(_histograms, np.asarray(parts.get("textons")))
        if "network_onnx" in parts:
            job = partial(_features, Embedder(parts["network_onnx"]), self.recipe.seed)
        tick, rows = ticker(self.progress, "Measuring cells", len(self.examples.cells)), []
        for each in self.workers.map(job, enumerate(self.examples.cells)):
            rows.append(each)
            tick()
        return Features(parts, *map(list, zip(*rows, strict=True)))

    def _parts(self) -> dict[str, Any]:
        if self.recipe.method == "textons":
            cells = [cell for each in self.examples.cells for cell in each]
            return {"textons": _texton_library(cells, self.recipe.seed)}
        return {"network_onnx": classifier.shipped_classifier().model.network_onnx}

    def _train_network(self, chosen: np.ndarray) -> tuple[bytes, np.ndarray]:
        from smearscope.analysis.training.cells import network  # needs PyTorch

        recipe, cells, start = self.recipe, self.examples.cells, None
        if recipe.backbone:
            start = network.read_backbone(recipe.backbone)
        elif not recipe.afresh:
            start = network.weights_in(self._parts()["network_onnx"])
        labels = np.repeat(self.examples.labels[chosen], [len(cells[index]) for index in chosen])
        training = [cell for index in chosen for cell in cells[index]]
        tick = ticker(self.progress, "Training the network", recipe.steps)
        return network.fit_features(training, labels, start, recipe.steps, recipe.seed, tick)


def split(examples: Examples, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the training and held-out indices of each fold. Generated cells always train."""
    splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=0)
    labels, generated = (
        examples.labels[: examples.real],
        np.arange(examples.real, len(examples.cells)),
    )
    parts = splitter.split(labels, labels, examples.cases[: examples.real])
    return [(np.r_[training, generated], held_out) for training, held_out in parts]


def with_own_last_layer(
    examples: Examples, measured: Features, chosen: np.ndarray, last_layer: np.ndarray
) -> CellModel:
    """Return the whole model of a network that was trained together with `last_layer`."""
    rare = [name for name in KINDS if name not in (*NORMAL, *BLASTS)]
    earlier_stages = measured.plain[0].shape[1] - (len(last_layer) - 1)
    return CellModel(
        method="network",
        classes=examples.classes,
        of_cases=examples.of_cases,
        weights=np.pad(last_layer[:-1], ((earlier_stages, 0), (0, 0))),
        biases=last_layer[-1] - np.log(_RARER_IN_BLOOD) * np.isin(examples.classes, rare),
        least_score=0.3,  # such varied training spreads its probabilities out
        **measured.parts | _novelty_limits(examples, measured, chosen),
    )


def _on_shipped_network(examples: Examples, measured: Features, chosen: np.ndarray) -> CellModel:
    """Return a model for kinds of cell. It builds on the shipped last layer if that knows them."""
    own = [name.casefold() for name in examples.classes]
    names = [own[label] for label in examples.labels[chosen]]
    if not set(own) <= set(KINDS):
        check = blast_check(names) if set(own) & set(NORMAL) else None
        return fit_last_layer(examples, measured, chosen).model_copy(update={"blast_check": check})
    layer = retrain(np.array([measured.plain[index][0] for index in chosen]), names)
    model = layer.model_copy(update={"known": layer.known[:_MOST_KNOWN]}).model()
    columns = [model.classes.index(name) for name in own]
    kept = {"weights": model.weights[:, columns], "biases": model.biases[columns]}
    return model.model_copy(update=kept | {"classes": examples.classes})


def fit_last_layer(examples: Examples, measured: Features, chosen: np.ndarray) -> CellModel:
    """Fit a linear classifier to the chosen images' features, and return the whole model."""
    views = [np.r_[measured.plain[index], measured.augmented[index]] for index in chosen]
    rows, labels = np.concatenate(views), np.repeat(examples.labels[chosen], list(map(len, views)))
    mean, deviation = rows.mean(axis=0), rows.std(axis=0) + 1e-3
    parts: dict[str, Any] = measured.parts | {"method": "textons", "least_score": 0}
    # Diagnoses are balanced, because their numbers of patients are an accident of collection.
    # Kinds of cell are not, because a kind that is rare in training is rare in blood too.
    balance = "balanced" if examples.of_cases else None
    linear = SVC(kernel="linear", C=0.1, class_weight=balance)
    if "network_onnx" in parts:
        parts = measured.parts | {"method": "network"} | _novelty_limits(examples, measured, chosen)
        linear = LogisticRegression(C=0.005, class_weight=balance, max_iter=300)
    with warnings.catch_warnings(action="ignore"):
        linear.fit((rows - mean) / deviation, labels)
    weights = linear.coef_.T / deviation[:, None]
    weights = np.r_[weights, [linear.intercept_ - mean @ weights]]
    if len(linear.classes_) == 2:  # for which scikit-learn gives the second class's margin alone
        weights = -weights if parts["method"] == "textons" else np.c_[-weights, weights] / 2
    return CellModel(
        classes=tuple(examples.classes[each] for each in linear.classes_),
        of_cases=examples.of_cases,
        weights=weights[:-1].astype(np.float32),
        biases=weights[-1],
        **parts,
    )


def accuracy_figures(examples: Examples, classifications: list[Classification]) -> dict[str, Any]:
    """Return the accuracy on the real images. An unclassified image counts as wrong."""
    predicted, truth = (
        np.array([each.label for each in classifications]),
        np.array(examples.classes)[examples.labels[: examples.real]],
    )
    recall = {name: float(np.mean(predicted[truth == name] == name)) for name in examples.classes}
    result = {
        "by_case": examples.by_case,
        "accuracy": float(np.mean(predicted == truth)),
        "balanced_accuracy": float(np.mean(list(recall.values()))),
        "unclassified": float(np.mean(predicted == classifier.UNCLASSIFIED)),
        "recall": recall,
    }
    if examples.of_cases:
        members = [
            np.flatnonzero(examples.cases == case)
            for case in np.unique(examples.cases[: examples.real])
        ]
        votes = [
            classifier.vote([classifications[index].probabilities for index in each])[0]
            for each in members
        ]
        wanted = [examples.labels[each[0]] for each in members]
        result |= {
            "cases": len(members),
            "case_balanced_accuracy": balanced_accuracy_score(wanted, votes),
        }
    return result


def _novelty_limits(examples: Examples, measured: Features, chosen: np.ndarray) -> dict[str, Any]:
    """Return training cells' embeddings, and the least similarity that a new cell must have."""
    chosen = np.random.default_rng(0).permutation(chosen)[:_MOST_KNOWN]
    known = embedding(np.array([measured.plain[index][0] for index in chosen])).astype(np.float16)
    # A cell is measured against other cases only, as a new one would be.
    similarities = [
        classifier.similarity(embedding(measured.augmented[index]), known[others]).mean()
        for index in chosen[:600]
        if (others := examples.cases[chosen] != examples.cases[index]).any()
    ]
    return {"known": known, "least_likeness": np.quantile(similarities, _UNFAMILIAR_SHARE)}


def _features(
    embedder: Embedder, seed: int, image: tuple[int, list[Cell]]
) -> tuple[np.ndarray, np.ndarray]:
    rng, cells = np.random.default_rng([seed, image[0]]), image[1]
    views = [
        augmented(cell, rng)
        for cell in cells
        for _ in range(max(_AUGMENTED_VIEWS // len(cells), 1))
    ]
    return np.stack([embedder(cell) for cell in cells]), embedder.features(np.stack(views))


def _histograms(
    library: np.ndarray, image: tuple[int, list[Cell]]
) -> tuple[np.ndarray, np.ndarray]:
    rows = np.stack([classifier.texton_features(cell, library) for cell in image[1]])
    return rows, rows[:0]


def _texton_library(cells: list[Cell], seed: int) -> np.ndarray:
    """Return the textons of nuclei and of cytoplasm, by clustering filter responses."""
    rng = np.random.default_rng(seed)
    drawn = [
        describe.responses(cells[index]) for index in rng.permutation(len(cells))[:_LIBRARY_CELLS]
    ]
    textons = []
    for part, count in describe.TEXTONS.items():
        rows = np.concatenate(
            [np.zeros((count, 8), np.float32), *(each[part][::11] for each in drawn)]
        )
        textons.append(KMeans(count, random_state=seed).fit(rows).cluster_centers_)
    return np.concatenate(textons)
