"""Trains the network that outlines cells, without any real mask.

It learns first from generated cells. It then outlines real cells itself, and learns from those of
its outlines that stay the same when the image is mirrored.
"""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from smearscope.analysis.cells.cell import NUCLEUS, Cell, extent, square
from smearscope.analysis.cells.colour import white_of
from smearscope.analysis.cells.outliner import CLOSE_DIAMETERS, INPUT_PX, Outliner
from smearscope.analysis.training.cells.augmentation import random_turn, restained
from smearscope.analysis.training.cells.nets import OutlineNet
from smearscope.analysis.training.net import batches, export, optimise
from smearscope.analysis.workers import open_workers
from smearscope.progress import Progress, ticker

_BATCH = 64
_LEAST_AGREEMENT = 0.93  # between the outlines of an image and of its mirror image
_REAL_SHARE, _TOUCHING_SHARE, _BARE_SHARE, _EMPTY_SHARE = 0.55, 0.3, 0.15, 0.03


def fit_outliner(
    generated: Sequence[Cell], real: Sequence[np.ndarray], steps: int, seed: int, progress: Progress
) -> bytes:
    """Train the outliner in three rounds, and return it as ONNX."""
    torch.manual_seed(seed)
    net, labelled = OutlineNet(), list[Cell]()
    for stage, share in enumerate((0.3, 0.3, 0.4)):
        if stage:
            labelled = _label(Outliner(_export(net)), real)
        batch = batches(partial(_batch, generated, labelled), seed + stage)
        tick = ticker(progress, f"Round {stage + 1}: {len(labelled)} real", round(share * steps))
        for _ in optimise(net, net, _loss, batch, round(share * steps)):
            tick()
    return _export(net)


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the Dice overlap of two boolean masks, from 0 to 1."""
    return float((2 * np.sum(first & second) + 1) / (first.sum() + second.sum() + 1))


def with_touching_cell(cell: Cell, other: Cell, rng: np.random.Generator) -> np.ndarray:
    """Return a cell's picture, with another cell pasted so that it touches the first."""
    (centre_px, own_px), (other_centre_px, other_px) = extent(cell.mask), extent(other.mask)
    size_px, way = own_px * rng.uniform(0.75, 1.25), random_turn(rng)[0]
    place_px = centre_px + way / np.linalg.norm(way) * (own_px + size_px) / 2 * rng.uniform(0.8, 1)
    turn = random_turn(rng) * size_px / other_px
    warp, size = np.c_[turn, place_px - turn @ other_centre_px], cell.mask.shape[::-1]
    pixels = cv2.warpAffine(
        cv2.transform(other.pixels, np.diag(cell.white / other.white)), warp, size
    )
    share = cv2.warpAffine((other.mask > 0).astype(np.float32), warp, size) * (cell.mask == 0)
    share = cv2.GaussianBlur(share, (3, 3), 0)
    return cv2.blendLinear(pixels, cell.pixels, share, 1 - share)


def _label(outliner: Outliner, images: Sequence[np.ndarray]) -> list[Cell]:
    """Return the real cells that the outliner outlines consistently, with those outlines."""

    def label(pixels: np.ndarray) -> Cell | None:
        white, mirrored = white_of(pixels), np.ascontiguousarray(pixels.swapaxes(0, 1))
        mask, again = outliner(pixels, white), outliner(mirrored, white).T
        agreement = dice(mask > 0, again > 0), dice(mask == NUCLEUS, again == NUCLEUS) + 0.03
        if not mask.any() or min(agreement) < _LEAST_AGREEMENT:
            return None
        centre_px, diameter_px = extent(mask)
        view = centre_px, max(3 * diameter_px, 0.7 * len(mask)), 224
        return Cell(square(pixels, *view, white), square(mask, *view), white, 0)

    with open_workers() as workers:
        return list(filter(None, workers.map(label, images)))


def _batch(
    generated: Sequence[Cell], real: Sequence[Cell], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = [], []
    for _ in range(_BATCH):
        cells = real if real and rng.random() < _REAL_SHARE else generated
        cell = cells[int(rng.integers(len(cells)))]
        (centre_px, diameter_px), mask, chance = extent(cell.mask), cell.mask, rng.random()
        if chance < _BARE_SHARE + _EMPTY_SHARE:  # red cells lysed or faint, or no leukocyte at all
            kept = cv2.GaussianBlur(
                cv2.dilate(np.sign(mask), np.ones((3, 3))).astype(np.float32), (5, 5), 0
            )
            if chance < _EMPTY_SHARE:
                kept, mask = 1 - np.sign(cv2.dilate(kept, np.ones((7, 7)))), mask * 0
            else:
                kept = np.maximum(kept, np.float32(rng.uniform(0, 0.4)))
            clear = np.ascontiguousarray(
                np.broadcast_to(np.minimum(cell.white, 255), cell.pixels.shape), np.uint8
            )
            cell = Cell(
                cv2.blendLinear(cell.pixels, clear, kept, 1 - kept), cell.mask, cell.white, 0
            )
        touching = cells is real and mask.any() and rng.random() < _TOUCHING_SHARE
        pixels = (
            with_touching_cell(cell, real[int(rng.integers(len(real)))], rng)
            if touching
            else cell.pixels
        )
        # About half imitate the first pass, in which a cell has any size and is roughly central.
        close = rng.random() < 0.55
        side_px = diameter_px * (
            CLOSE_DIAMETERS * np.exp(rng.normal(0, 0.13))
            if close
            else np.exp(rng.uniform(0.05, 1.7))
        )
        off_px = rng.normal(
            0, 0.06 * diameter_px if close else min(0.06 * side_px, 0.2 * diameter_px), 2
        )
        view, turn = (centre_px + off_px, side_px, INPUT_PX), random_turn(rng)
        blur_px = 0.4 + 3.2 * diameter_px / side_px
        inputs.append(restained(square(pixels, *view, cell.white, turn), cell.white, rng, blur_px))
        seen = square(mask, *view, None, turn)
        targets.append([seen > 0, seen == NUCLEUS])
    return np.stack(inputs), np.array(targets)


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    chances, wanted = logits.sigmoid(), targets.float()
    overlap = (2 * (chances * wanted).sum((2, 3)) + 20) / ((chances + wanted).sum((2, 3)) + 20)
    return functional.binary_cross_entropy_with_logits(logits, wanted) + 1 - overlap.mean()


def _export(net: OutlineNet) -> bytes:
    return export(net, ["logits"], (3, INPUT_PX, INPUT_PX), free_axes=[0])
