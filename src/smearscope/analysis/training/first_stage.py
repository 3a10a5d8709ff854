"""Fit the network, letting it correct the labels that it learns from."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.network import STRIDE_PX, Maps, Network
from smearscope.analysis.training.crops import Crops
from smearscope.analysis.training.examples import Example, Role, marked
from smearscope.analysis.training.net import Net, export, loss, optimise

_BATCH = 32
_REVIEWS_AT = (0.3, 0.6)  # shares of the run
_SAME_OBJECT_PX = 14


def fit_network(
    labelled: Sequence[Example],
    generated: Sequence[Example],
    negatives: Sequence[Example],
    steps: int,
    seed: int,
    on_step: Callable[[], None],
) -> bytes:
    torch.manual_seed(seed)
    crops = Crops(labelled, generated, negatives, np.random.default_rng(seed))
    net, reviews = Net(), {round(share * steps) for share in _REVIEWS_AT}

    def as_onnx() -> bytes:
        return export(net, ["single", "clump", "density"], (3, 64, 64), free_axes=[2, 3])

    for step in optimise(net, net.logits, loss, lambda: crops.batch(_BATCH), steps):
        on_step()
        if step in reviews:
            network = Network(as_onnx(), torch.get_num_threads())
            for example in (*labelled, *generated, *negatives):
                _review(example, network(example.pixels))
    return as_onnx()


def _review(example: Example, maps: Maps) -> None:
    """Mark false alarms for more practice, and unboxed bodies that are clumps as such."""
    if example.complete:
        found = find_candidates(maps)
        places = np.c_[found["x_px"], found["y_px"]][found["single"] + found["clump"] > 0.12]
        known = example.places(Role.SINGLE, Role.MEMBER)
        alarms = places[cdist(places, known).min(axis=1, initial=np.inf) > _SAME_OBJECT_PX]
        # Repeated, so that they outweigh the decoys that the network already rejects.
        example.marks = np.r_[example.marks, marked(np.repeat(alarms, 8, axis=0), Role.DECOY)]
    else:
        unboxed = np.flatnonzero(example.marks[:, 2] == Role.UNBOXED)
        columns, rows = (example.marks[unboxed, :2] // STRIDE_PX).astype(int).T
        clump = cv2.dilate(maps.clump, np.ones((3, 3), np.uint8))[rows, columns]
        example.marks[unboxed[clump > 0.55], 2] = Role.CLUMP
