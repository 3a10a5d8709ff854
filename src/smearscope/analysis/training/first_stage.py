"""Fit the network, letting it correct the labels that it learns from."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist

from smearscope.analysis.bacilli.candidates import PeakRules, find_candidates
from smearscope.analysis.bacilli.network import FINE_STRIDE_PX, STRIDE_PX, Network
from smearscope.analysis.training.examples import Example, Role, TrainingSets, marked, places_of
from smearscope.analysis.training.net import Net, batches, export, loss, optimise
from smearscope.analysis.training.synthesis import Synthesiser

_CROP_PX = 96
_SIGMA_PX = 3.6
_REVIEWS_AT = (0.3, 0.6)  # shares of the run
_SAME_OBJECT_PX = 14


def fit_network(
    sets: TrainingSets, steps: int, batch_size: int, seed: int, on_step: Callable[[], None]
) -> bytes:
    """Train the first stage, and return it as ONNX. The examples' marks are corrected in place."""
    torch.manual_seed(seed)
    net, reviews = Net(), {round(share * steps) for share in _REVIEWS_AT}
    make = partial(Synthesiser(sets).batch, batch_size, _CROP_PX, _targets)
    # Worker processes hold copies of the marks, so each review is followed by new workers.
    source = [batches(make, seed)]

    def as_onnx() -> bytes:
        return export(net, ["single", "clump", "density"], (3, 64, 64), free_axes=[2, 3])

    for step in optimise(net, net.logits, loss, lambda: source[0](), steps):
        on_step()
        if step in reviews:
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                list(pool.map(partial(_review, Network(as_onnx(), threads=1)), chain(*sets)))
            source[0] = batches(make, seed + step)
    return as_onnx()


def _review(network: Network, example: Example) -> None:
    """Correct an example's marks by what the half-trained network sees in it.

    Where every bacillus is marked, false alarms are marked to be shown more often. Elsewhere,
    heavy red bodies that nobody boxed are marked as clumps if the network agrees.
    """
    maps = network(example.pixels)
    if example.complete:
        found = find_candidates(maps, PeakRules())
        places = np.c_[found["x_px"], found["y_px"]]
        known = example.places(Role.SINGLE, Role.MEMBER)
        alarms = places[cdist(places, known).min(axis=1, initial=np.inf) > _SAME_OBJECT_PX]
        # Repeated, so that they outnumber the decoys that the network already rejects.
        example.marks = np.r_[example.marks, marked(np.repeat(alarms, 8, axis=0), Role.DECOY)]
    else:
        unboxed = np.flatnonzero(example.marks[:, 2] == Role.UNBOXED)
        columns, rows = (example.marks[unboxed, :2] // STRIDE_PX).astype(int).T
        clump = cv2.dilate(maps.clump, np.ones((3, 3), np.uint8))[rows, columns]
        example.marks[unboxed[clump > 0.55], 2] = Role.CLUMP


def _targets(marks: np.ndarray) -> np.ndarray:
    """Return the network's three maps, and then where each of them is known."""

    def bumps(*roles: Role, sigma_px: float = _SIGMA_PX, stride_px: int = STRIDE_PX) -> np.ndarray:
        cells_px = np.arange(stride_px / 2, _CROP_PX, stride_px, dtype=np.float32)
        x_px, y_px = places_of(marks, *roles).T
        across = np.exp(-0.5 * ((cells_px - x_px[:, None]) / sigma_px) ** 2)
        down = np.exp(-0.5 * ((cells_px - y_px[:, None]) / sigma_px) ** 2)
        return down[:, :, None] * across[:, None, :]

    fine = bumps(Role.SINGLE, sigma_px=2.3, stride_px=FINE_STRIDE_PX).max(axis=0, initial=0)
    single = [np.minimum(1.3 * fine[row::2, column::2], 1) for row in (0, 1) for column in (0, 1)]
    members = 1.3 * bumps(Role.MEMBER, sigma_px=4.5).sum(axis=0)
    stained = 1.3 * bumps(Role.CLUMP, sigma_px=3).max(axis=0, initial=0)
    clump = np.minimum(np.maximum(members, stained), 1)
    cell_share = STRIDE_PX**2 / (2 * np.pi * _SIGMA_PX**2)
    density = cell_share * bumps(Role.SINGLE, Role.MEMBER).sum(axis=0)
    unsure, unboxed, uncounted = (
        bumps(role).max(axis=0, initial=0) for role in (Role.UNSURE, Role.UNBOXED, Role.CLUMP)
    )
    known = [
        (unsure < 0.3) | (single[0] > 0.3),
        (np.maximum(unsure, unboxed) < 0.3) | (clump > 0.3),
        unsure + unboxed + uncounted < 0.1,
    ]
    return np.stack([*single, clump, density, *known]).astype(np.float32)
