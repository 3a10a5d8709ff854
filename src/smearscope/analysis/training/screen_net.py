"""Train the network that ranks places in a frame from a dry objective.

No labelled dry images exist, so it learns from oil-immersion ones that are degraded to look dry.
"""

from collections import deque
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn
from torch.nn import functional

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX, log_ratio
from smearscope.analysis.screening import SCREEN_STRIDE_PX, SCREEN_UM_PER_PX
from smearscope.analysis.training.examples import Example, Role, TrainingSets, marked, places_of
from smearscope.analysis.training.imaging import log_uniform
from smearscope.analysis.training.net import Net, batches, export, layer, optimise
from smearscope.analysis.training.synthesis import Synthesiser, Synthetic
from smearscope.atomic_files import replacing
from smearscope.progress import Progress, ticker

_SIDE_PX = 56
_OILED_SIDE_PX = round(_SIDE_PX * SCREEN_UM_PER_PX / WORKING_UM_PER_PX)
_SIGMA_PX = 3
_SAME_OBJECT_PX = 14  # at the working scale
_IMAGES_KEPT, _NEW_IMAGE_SHARE = 6000, 0.3  # making one costs more than learning from it


class ScreenNet(nn.Module):
    """Maps bacilli from the 11 um around each cell. It is small, to keep up with the stage."""

    def __init__(self) -> None:
        super().__init__()
        self.detail = Net().detail[:-1]  # the first two layers of the detector's first stage
        self.context = nn.Sequential(layer(32, 32), layer(32, 32))
        last = nn.Conv2d(32, 1, 1)
        last.bias = nn.Parameter(torch.tensor([-4.0]))
        self.head = nn.Sequential(layer(32, 32, size=1, padded=False), last)

    def forward(self, log_image: Tensor) -> Tensor:
        detail = self.detail(log_image)
        return self.head(detail + self.context(detail))


def write_model(
    sets: TrainingSets, steps: int, batch_size: int, seed: int, out: Path, progress: Progress
) -> None:
    """Train the network, and write it as ONNX. The examples' marks are corrected in place."""
    detector = Detector(threads=1)
    for example in sets.labelled:
        _mark_unboxed_rods(example, detector)
    torch.manual_seed(seed)
    net, recent = ScreenNet(), deque[Synthetic](maxlen=_IMAGES_KEPT)
    source = batches(partial(_batch, Synthesiser(sets), recent, batch_size), seed)
    tick = ticker(progress, "Training the screening network", steps)
    for _ in optimise(net, net, _loss, source, steps):
        tick()
    with replacing(out) as draft:
        draft.write_bytes(export(net, ["log_odds"], (3, 64, 64), free_axes=[2, 3]))


def seen_dry(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return an oil-immersion image as a dry 20x to 40x might show it, at the screen's scale."""
    image = pixels.astype(np.float32)
    edges = cv2.morphologyEx(image[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    image -= rng.uniform(0, 0.45) * edges[..., None]
    image += rng.uniform(0, 0.25) * (np.array(cv2.mean(image)[:3], np.float32) - image)
    blurs_px = rng.uniform(0.18, 0.5) / WORKING_UM_PER_PX * rng.uniform(0.9, 1.2, 3)
    shifts_px = np.outer((1, 0, -1), rng.normal(0, 0.7, 2))  # colour fringes
    step = len(pixels) / _SIDE_PX
    planes = [
        cv2.warpAffine(
            cv2.GaussianBlur(plane, (0, 0), blur_px),
            np.c_[step * np.eye(2), shift_px + (step - 1) / 2],
            (_SIDE_PX, _SIDE_PX),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        for plane, blur_px, shift_px in zip(cv2.split(image), blurs_px, shifts_px, strict=True)
    ]
    noise = rng.standard_normal((_SIDE_PX, _SIDE_PX, 3), np.float32) * log_uniform(rng, 0.5, 2.5)
    return cv2.convertScaleAbs(np.maximum(cv2.merge(planes) + noise, 0))


def _mark_unboxed_rods(example: Example, detector: Detector) -> None:
    """Mark what the 100x detector sees and nobody boxed, so that it is not taught as background."""
    found = detector(example.pixels, WORKING_UM_PER_PX, example.level)
    seen_px = np.reshape([(e.x_px, e.y_px) for e in found if e.accepted], (-1, 2))
    apart_px = cdist(seen_px, example.places(Role.SINGLE)).min(axis=1, initial=np.inf)
    example.marks = np.r_[example.marks, marked(seen_px[apart_px > _SAME_OBJECT_PX], Role.UNSURE)]


def _batch(
    synthesise: Synthesiser, recent: deque[Synthetic], size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = [], []
    for _ in range(size):
        if len(recent) < 10 * size or rng.random() < _NEW_IMAGE_SHARE:
            recent.append(image := synthesise(_OILED_SIDE_PX, rng))
        else:
            image = recent[rng.integers(len(recent))]
        turns = int(rng.integers(4))
        planes = log_ratio(seen_dry(image.pixels, rng), image.level)
        inputs.append(np.rot90(planes, turns, (1, 2)))
        targets.append(np.rot90(_targets(image.marks), turns, (1, 2)))
    return np.stack(inputs), np.stack(targets)


def _targets(marks: np.ndarray) -> np.ndarray:
    """Return the map of bacilli, and then where it is known."""
    cells_px = np.arange(SCREEN_STRIDE_PX / 2, _SIDE_PX, SCREEN_STRIDE_PX, dtype=np.float32)

    def bumps(*roles: Role) -> np.ndarray:
        places_px = places_of(marks, *roles).T[..., None] * (_SIDE_PX / _OILED_SIDE_PX)
        across, down = np.exp(-0.5 * ((cells_px - places_px) / _SIGMA_PX) ** 2)
        return (down[:, :, None] * across[:, None, :]).max(axis=0, initial=0)

    bacilli = bumps(Role.SINGLE, Role.MEMBER, Role.CLUMP)
    # The cells beside a bacillus teach nothing, so all of the network goes to telling it apart.
    known = (bacilli > 0.6) | (np.maximum(bacilli, bumps(Role.UNSURE, Role.UNBOXED)) < 0.15)
    return np.stack([bacilli > 0.6, known]).astype(np.float32)


def _loss(log_odds: Tensor, targets: Tensor) -> Tensor:
    """Return a cross-entropy that weights each cell by its error, since most cells are easy."""
    wanted, known = targets.chunk(2, dim=1)
    weight = known * (0.1 + (log_odds.sigmoid() - wanted).abs().detach())
    return 30 * functional.binary_cross_entropy_with_logits(log_odds, wanted, weight)
