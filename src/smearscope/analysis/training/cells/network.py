"""Trains the network that gives a cell's features, from scratch or from an existing model."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.cells.cell import Cell
from smearscope.analysis.cells.embedding import INPUT_PX, WIDTHS
from smearscope.analysis.training.cells.augmentation import augmented
from smearscope.analysis.training.cells.nets import FeatureNet
from smearscope.analysis.training.net import batches, export, optimise

_PAIRS = 48  # of views of one cell, in a batch
_CONTRASTIVE_WEIGHT, _TEMPERATURE = 0.3, 0.15


def fit_features(
    cells: Sequence[Cell],
    classes: np.ndarray,
    start: bytes | None,
    steps: int,
    seed: int,
    on_step: Callable[[], None],
) -> bytes:
    """Train the feature network, starting from the ONNX in `start`, and return it as ONNX.

    Besides predicting the class, the network must match two augmented views of each cell. That
    keeps details in the features which a search for similar cells needs.
    """
    torch.manual_seed(seed)
    features, count = FeatureNet(), int(classes.max()) + 1
    if start:
        stored = onnx.load_from_string(start).graph.initializer
        weights = {each.name: torch.tensor(onnx.numpy_helper.to_array(each)) for each in stored}
        features.load_state_dict(weights, strict=False)
    head = nn.Linear(WIDTHS[-1], count + 64)
    net = nn.Sequential(features, head)

    def outputs(planes: Tensor) -> Tensor:
        return head(features(planes)[:, -WIDTHS[-1] :])

    def loss(scores: Tensor, wanted: Tensor) -> Tensor:
        views, partners = (
            functional.normalize(scores[:, count:]),
            torch.arange(len(scores), device=scores.device) ^ 1,
        )
        similarity = (views @ views.T / _TEMPERATURE).fill_diagonal_(-1e4)
        class_loss = functional.cross_entropy(scores[:, :count], wanted, label_smoothing=0.05)
        return class_loss + _CONTRASTIVE_WEIGHT * functional.cross_entropy(similarity, partners)

    batch = batches(partial(_batch, cells, classes), seed)
    for _ in optimise(net, outputs, loss, batch, steps, rate=1e-3 if start else 4e-3):
        on_step()
    return export(features, ["features"], (3, INPUT_PX, INPUT_PX), free_axes=[0], fold=False)


def _batch(
    cells: Sequence[Cell], classes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    odds = np.bincount(classes)[classes] ** -0.7
    drawn = np.repeat(rng.choice(len(cells), _PAIRS, p=odds / odds.sum()), 2)
    return np.stack([augmented(cells[index], rng) for index in drawn.tolist()]), classes[drawn]
