"""Runs the network that turns a picture of a cell into features for classifying and search."""

import numpy as np

from smearscope.analysis.cells.cell import VIEW_DIAMETERS, VIEW_PX, Cell, square
from smearscope.analysis.cells.colour import network_input
from smearscope.analysis.model_files import open_session

INPUT_PX, INPUT_DIAMETERS = 96, 1.5
# The side of the middle part of a `Cell`'s picture, which is all that the network sees.
SIDE_PX = VIEW_PX * INPUT_DIAMETERS / VIEW_DIAMETERS
# The number of channels in each stage of the network. A feature is the mean of one channel.
WIDTHS = 32, 64, 96, 160


class Embedder:
    """Computes the features of cells with an ONNX network."""

    def __init__(self, onnx: bytes) -> None:
        self._session = open_session(onnx, threads=1)

    def __call__(self, cell: Cell) -> np.ndarray:
        """Return a cell's features, averaged over four rotations."""
        view = square(cell.pixels, np.full(2, VIEW_PX / 2), SIDE_PX, INPUT_PX, cell.white)
        planes = network_input(view, cell.white)
        return self.features(
            np.stack([np.rot90(planes, turns, (1, 2)) for turns in range(4)])
        ).mean(axis=0)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """Return a row of features for each of a batch of prepared inputs."""
        return self._session.run(None, {"log_image": inputs})[0]


def embedding(features: np.ndarray) -> np.ndarray:
    """Return the features of the network's last stage, scaled to unit length."""
    last = features[..., -WIDTHS[-1] :]
    return last / (np.linalg.norm(last, axis=-1, keepdims=True) + 1e-9)
