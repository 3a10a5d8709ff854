"""Runs the network that turns a picture of a cell into features for classifying and search."""

from typing import NamedTuple

import numpy as np

from smearscope.analysis.cells.cell import VIEW_DIAMETERS, VIEW_PX, Cell, square
from smearscope.analysis.cells.colour import network_input
from smearscope.analysis.model_files import open_session
from smearscope.errors import InputError


class View(NamedTuple):
    """How a network is shown a cell."""

    input_px: int
    diameters: float  # of the cell, across the view
    quarter_turns: tuple[int, ...]  # its features are averaged over these

    @property
    def side_px(self) -> float:
        """The side of the middle part of a `Cell`'s picture, which is all that the network sees."""
        return VIEW_PX * self.diameters / VIEW_DIAMETERS


# It takes in the nearest red cells, from which the network can tell the cell's size and the stain.
VIEW = View(128, 1.9, (0, 2))
_VIEW_OF_0_3_0 = View(96, 1.5, (0, 1, 2, 3))  # users' models hold that release's network
EMBEDDING_WIDTH = 384  # the number of channels in the network's last stage


class Embedder:
    """Computes the features of cells with an ONNX network."""

    def __init__(self, onnx: bytes) -> None:
        self._session = open_session(onnx, threads=1)
        views = {each.input_px: each for each in (VIEW, _VIEW_OF_0_3_0)}
        if (input_px := self._session.get_inputs()[0].shape[-1]) not in views:
            raise InputError("not a network for cells")
        self._view = views[input_px]

    def __call__(self, cell: Cell) -> np.ndarray:
        """Return a cell's features, averaged over its rotations."""
        view, middle_px = self._view, np.full(2, VIEW_PX / 2)
        pixels = square(cell.pixels, middle_px, view.side_px, view.input_px, cell.white)
        planes = network_input(pixels, cell.white)
        turned = [np.rot90(planes, turns, (1, 2)) for turns in view.quarter_turns]
        return self.features(np.stack(turned)).mean(axis=0)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """Return a row of features for each of a batch of prepared inputs."""
        return self._session.run(None, {"log_image": inputs})[0]


def embedding(features: np.ndarray, width: int = EMBEDDING_WIDTH) -> np.ndarray:
    """Return the `width` features of the network's last stage, scaled to unit length."""
    last = features[..., -width:]
    return last / (np.linalg.norm(last, axis=-1, keepdims=True) + 1e-9)
