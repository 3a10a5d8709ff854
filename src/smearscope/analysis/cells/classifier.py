"""A cell's class, by either method, and the vote of a case's cells."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.describe import texton_histogram
from smearscope.analysis.cells.embedding import Embedder, embedding
from smearscope.analysis.cells.methods import Classifier
from smearscope.analysis.stored import Array, Stored
from smearscope.errors import InputError

UNCLASSIFIED = "unclassified"
_NEIGHBOURS = 3


class CellModel(Stored):
    method: Classifier
    classes: tuple[str, ...]
    tissue: bool  # judges whole fields, and outlines no cell
    of_cases: bool  # its classes were those of patients, and not of single cells
    network_onnx: bytes = b""
    textons: Array | None = None
    weights: Array  # a column for each class or, for the SVM, for each pair of classes
    biases: Array
    known: Array | None = None  # embeddings of training cells
    least_likeness: float = 0  # to the nearest of those
    least_score: float = 0.5


@dataclass(frozen=True)
class Classification:
    label: str  # may be `UNCLASSIFIED`
    score: float  # of the likeliest class
    probabilities: np.ndarray


def similarity(embeddings: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.sort(embeddings @ known.T.astype(np.float32), axis=1)[:, -_NEIGHBOURS:].mean(axis=1)


def classify(model: CellModel, rows: np.ndarray) -> Classification:
    """From the features of a cell, or of each square of a field."""
    margins, strange = rows @ model.weights + model.biases, False
    if model.method == "textons":
        # One against one: each pair's machine casts a vote, and the margins break a tie.
        wins = np.zeros((len(model.classes),) * 2)
        for (first, second), margin in zip(
            combinations(range(len(wins)), 2), margins.mean(axis=0), strict=True
        ):
            wins[first, second], wins[second, first] = expit(2 * margin), expit(-2 * margin)
        best = int(np.argmax(np.sum(wins > 0.5, axis=1) + wins.mean(axis=1)))
        probabilities = np.min(wins + np.eye(len(wins)), axis=1) + 1e-9
        probabilities /= probabilities.sum()
    else:
        probabilities = softmax(margins, axis=1).mean(axis=0)
        best = int(probabilities.argmax())
        strange = (
            model.known is not None
            and similarity(embedding(rows), model.known).mean() < model.least_likeness
        )
    unsure = strange or probabilities[best] < model.least_score
    return Classification(
        UNCLASSIFIED if unsure else model.classes[best], float(probabilities[best]), probabilities
    )


def vote(probabilities: Sequence[np.ndarray]) -> tuple[int, float]:
    """Each cell divides its one vote by its own chances. Gives the winning class and its share."""
    shares = np.mean(probabilities, axis=0)
    return int(shares.argmax()), float(shares.max())


class CellClassifier:
    """Safe to call from several threads."""

    def __init__(self, file: Path) -> None:
        try:
            self.model = CellModel.model_validate_json(content := file.read_bytes())
            self.embedder = (
                Embedder(self.model.network_onnx) if self.model.method == "network" else None
            )
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from error
        except (ValueError, InputError) as error:
            raise InputError(f"{file}: not a model made by `smearscope cells train`") from error
        self.version = hashlib.sha256(content).hexdigest()[:12]

    def features(self, cell: Cell) -> np.ndarray:
        return (
            self.embedder(cell)
            if self.embedder
            else texton_features(cell, np.asarray(self.model.textons))
        )

    def __call__(self, cells: Sequence[Cell]) -> Classification:
        if not cells:
            return Classification(
                UNCLASSIFIED, 0, np.full(len(self.model.classes), 1 / len(self.model.classes))
            )
        return classify(self.model, np.stack([self.features(each) for each in cells]))


def texton_features(cell: Cell, library: np.ndarray) -> np.ndarray:
    """Square roots even out the variance of large and small bins."""
    return np.sqrt(texton_histogram(cell, library))


@cache
def shipped_classifier(method: Classifier = "network") -> CellClassifier:
    return CellClassifier(Path(__file__).with_name(f"{method}.json"))
