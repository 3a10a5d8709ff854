"""Describe a picture of a bacillus as a vector, by which the atlas finds similar ones."""

from functools import cache
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.network import to_working_scale
from smearscope.analysis.bacilli.stages import TwoStages


def embed(pixels: np.ndarray, um_per_px: float) -> np.ndarray:
    """Return a unit vector for the object in the middle of an RGB crop."""
    return _model().embed(to_working_scale(pixels, um_per_px))


@cache
def _model() -> TwoStages:
    # Atlases store these vectors, so their model stays the same when the detector's changes.
    return TwoStages(Path(__file__).with_name("embedding.onnx").read_bytes(), threads=1)
