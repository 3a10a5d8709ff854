"""Classifies a cell by a network or by textons, and combines a patient's cells in a vote."""

import copy
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import expit, softmax

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.describe import texton_histogram
from smearscope.analysis.cells.embedding import Embedder, embedding
from smearscope.analysis.cells.kinds import BLASTS, SUSPECT, is_blast
from smearscope.analysis.cells.methods import Classifier
from smearscope.analysis.model_files import Array, ModelFile
from smearscope.errors import InputError

UNCLASSIFIED = "unclassified"
_NEIGHBOURS = 3
# Of being any kind of blast. They were chosen on training patients who were held back.
_PROBABLE_BLAST, _POSSIBLE_BLAST = 0.4, 0.15


class CellModel(ModelFile):
    """The contents of a cell classifier's file."""

    method: Classifier
    classes: tuple[str, ...]
    tissue: bool = False  # it classifies whole fields; only release 0.3.0 trained such models
    of_cases: bool  # its classes are patients' diagnoses, and not kinds of cell
    network_onnx: bytes = b""
    textons: Array | None = None
    weights: Array  # a column for each class or, for the SVM, for each pair of classes
    biases: Array
    known: Array | None = None  # embeddings of training cells
    least_likeness: float = 0  # a cell whose `similarity` to those is lower is unclassified
    least_score: float = 0.5  # as is one whose likeliest class has a lower probability
    # The shipped last layer, with the blasts' columns first and a last row of biases. A model that
    # has seen too few blasts to know them gives no other name to a cell that this calls one.
    blast_check: Array | None = None


@dataclass(frozen=True)
class Classification:
    """The class given to a cell, and the probability of each of the model's classes."""

    label: str  # may be `UNCLASSIFIED`
    score: float  # the probability of the likeliest class or, for a blast, of any kind of blast
    probabilities: np.ndarray


def similarity(embeddings: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each embedding's mean cosine similarity to its nearest training cells."""
    return np.sort(embeddings @ known.T.astype(np.float32), axis=1)[:, -_NEIGHBOURS:].mean(axis=1)


def classify(model: CellModel, rows: np.ndarray) -> Classification:
    """Classify an image from rows of features: one for a cell, or one for each tissue square."""
    margins = rows @ model.weights + model.biases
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
    label, score = model.classes[best], float(probabilities[best])
    blasts = probabilities * [is_blast(name) for name in model.classes]
    if blasts.sum() >= _PROBABLE_BLAST:
        label, score = model.classes[blasts.argmax()], float(blasts.sum())
    elif (
        score < model.least_score
        or is_blast(label)  # the likeliest class, but not a probable one
        or (label.casefold() not in SUSPECT and _may_be_blast(model, rows, blasts.sum()))
    ):
        label = UNCLASSIFIED
    return Classification(
        label if _is_familiar(model, rows) else UNCLASSIFIED, score, probabilities
    )


def _may_be_blast(model: CellModel, rows: np.ndarray, probability: float) -> bool:
    """Say whether a cell is too like a blast to get a name that no person need look at."""
    if (check := model.blast_check) is not None:
        shipped = softmax(rows @ check[:-1] + check[-1], axis=1).mean(axis=0)
        if shipped[: len(BLASTS)].sum() >= _PROBABLE_BLAST:
            return True
    return probability >= _POSSIBLE_BLAST


def _is_familiar(model: CellModel, rows: np.ndarray) -> bool:
    if (known := model.known) is None:
        return True
    return similarity(embedding(rows, known.shape[1]), known).mean() >= model.least_likeness


def vote(probabilities: Sequence[np.ndarray]) -> tuple[int, float]:
    """Return the index of the class with the highest mean probability, and that mean."""
    shares = np.mean(probabilities, axis=0)
    return int(shares.argmax()), float(shares.max())


class CellClassifier:
    """Classifies cells with a model's file. It is safe to call from several threads."""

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
        self.version = _version(content)

    def with_model(self, model: CellModel, content: bytes) -> Self:
        """Return a classifier for another model of the same network, which `content` stores."""
        other = copy.copy(self)
        other.model, other.version = model, _version(content)
        return other

    def features(self, cell: Cell) -> np.ndarray:
        """Return the vector of features that this model classifies a cell by."""
        return (
            self.embedder(cell)
            if self.embedder
            else texton_features(cell, np.asarray(self.model.textons))
        )

    def __call__(self, cells: Sequence[Cell]) -> Classification:
        """Classify one image, given its cell or its squares of tissue."""
        if not cells:
            return Classification(
                UNCLASSIFIED, 0, np.full(len(self.model.classes), 1 / len(self.model.classes))
            )
        return classify(self.model, np.stack([self.features(each) for each in cells]))


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def texton_features(cell: Cell, library: np.ndarray) -> np.ndarray:
    """Return the square root of a cell's texton histogram, which evens out the bins' variance."""
    return np.sqrt(texton_histogram(cell, library))


@cache
def shipped_classifier(method: Classifier = "network") -> CellClassifier:
    """Return a classifier that comes with Smearscope."""
    return CellClassifier(Path(__file__).with_name(f"{method}.json"))
