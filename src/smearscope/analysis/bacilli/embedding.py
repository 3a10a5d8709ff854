"""Describe a picture of a bacillus as a vector, by which the atlas finds similar ones."""

from functools import cache
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.candidates import in_the_middle
from smearscope.analysis.bacilli.network import Network, to_working_scale
from smearscope.analysis.bacilli.perceptron import Perceptron, PerceptronModel
from smearscope.analysis.bacilli.stages import METADATA_KEY

# Atlases store these vectors, so their model stays the same when the detector's changes.
EMBEDDING_MODEL = Path(__file__).with_name("embedding.onnx")


def embed(pixels: np.ndarray, um_per_px: float) -> np.ndarray:
    """Return a unit vector for the object in the middle of an RGB crop."""
    (network, perceptron), working = _stages(), to_working_scale(pixels, um_per_px)
    maps = network(working)
    hidden = perceptron.hidden(maps, in_the_middle(maps, working.shape[1::-1]))[0]
    return hidden / np.linalg.norm(hidden)


@cache
def _stages() -> tuple[Network, Perceptron]:
    network = Network(EMBEDDING_MODEL.read_bytes(), threads=1)
    return network, Perceptron(PerceptronModel.model_validate_json(network.metadata[METADATA_KEY]))
