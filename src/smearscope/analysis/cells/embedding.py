"""The classifying network's view of a cell."""

import numpy as np

from smearscope.analysis.cells.cell import VIEW_DIAMETERS, VIEW_PX, Cell, square
from smearscope.analysis.cells.colour import network_input
from smearscope.analysis.stored import open_session

INPUT_PX, INPUT_DIAMETERS = 96, 1.5
SIDE_PX = VIEW_PX * INPUT_DIAMETERS / VIEW_DIAMETERS  # of a `Cell`'s picture, what the network sees
WIDTHS = 32, 64, 96, 160  # of the stages, whose means are the features; the last is the embedding


class Embedder:
    def __init__(self, onnx: bytes) -> None:
        self._session = open_session(onnx, threads=1)

    def __call__(self, cell: Cell) -> np.ndarray:
        """The mean over four quarter turns."""
        view = square(cell.pixels, np.full(2, VIEW_PX / 2), SIDE_PX, INPUT_PX, cell.white)
        planes = network_input(view, cell.white)
        return self.features(
            np.stack([np.rot90(planes, turns, (1, 2)) for turns in range(4)])
        ).mean(axis=0)

    def features(self, inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"log_image": inputs})[0]


def embedding(features: np.ndarray) -> np.ndarray:
    """Of unit length."""
    last = features[..., -WIDTHS[-1] :]
    return last / (np.linalg.norm(last, axis=-1, keepdims=True) + 1e-9)
