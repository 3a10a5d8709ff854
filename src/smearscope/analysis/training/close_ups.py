"""The first stage's candidates with their true kinds, and a network that learns from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from scipy.spatial.distance import cdist
from scipy.special import softmax
from torch.nn import functional

from smearscope.analysis.bacilli.candidates import find_candidates
from smearscope.analysis.bacilli.features import CLOSE_UP_PX, describe
from smearscope.analysis.bacilli.network import Network, log_ratio
from smearscope.analysis.bacilli.second_stage import Kind
from smearscope.analysis.stored import open_session
from smearscope.analysis.training.crops import as_seen_elsewhere, random_zoom
from smearscope.analysis.training.examples import Example, Role, places_of
from smearscope.analysis.training.net import CloseUpNet, export, optimise
from smearscope.errors import InputError

UNKNOWN = -1
_SAME_ROD_PX = 8
_ON_A_CLUMP_PX = 9
_BATCH = 64
_PLAIN_SHARE = 0.3
_REVIEWS_AT = (0.25, 0.45, 0.65)  # shares of the run
_PRACTICE_SHARE = 0.2
_MOST_PER_EXAMPLE = 60  # or a few carpets would outweigh all else


@dataclass(frozen=True)
class _Sighting:
    example: Example
    place_px: np.ndarray
    angle: float
    kind: int
    weight: float
    is_false_alarm: bool


def true_kinds(found: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """A `Kind` for each candidate, or `UNKNOWN` where the labels do not say. A repeat is none."""
    places_px = np.c_[found["x_px"], found["y_px"]]

    def near(*roles: Role) -> np.ndarray:
        apart_px = cdist(places_px, places_of(marks, *roles))
        return apart_px.min(axis=1, initial=np.inf) < _ON_A_CLUMP_PX

    clumped = near(Role.MEMBER, Role.CLUMP)
    clumped |= near(Role.UNBOXED) & (found["single"] + found["clump"] > 0.6)
    kinds = np.select(
        [clumped, near(Role.UNSURE, Role.UNBOXED)], [Kind.CLUSTER, UNKNOWN], Kind.NONE
    )
    apart_px = cdist(places_px, places_of(marks, Role.SINGLE))
    for index in range(len(found)):  # singles come first, strongest first
        close = apart_px[index] < _SAME_ROD_PX
        if found["is_cluster"][index] and np.sum(apart_px[index] < 2 * _SAME_ROD_PX) > 1:
            kinds[index] = Kind.CLUSTER
        elif close.any():
            kinds[index] = Kind.SINGLE
            apart_px[:, apart_px[index].argmin()] = np.inf
    return kinds


def fit_close_up(
    network: Network,
    sets: Sequence[tuple[Sequence[Example], float]],
    steps: int,
    seed: int,
    on_step: Callable[[], None],
) -> bytes:
    """Each set of examples comes with its share of the batches."""
    torch.manual_seed(seed)
    rng, sightings, odds = np.random.default_rng(seed), [], []
    for examples, share in sets:
        found = [each for example in examples for each in _sightings(network, example)]
        weights = np.array([each.weight for each in found])
        sightings += found
        odds.append(share * weights / (weights.sum() or 1))
    if not sightings:
        raise InputError("The network found nothing to learn from. Train it for more steps.")
    usual = np.concatenate(odds) / np.concatenate(odds).sum()
    alarms = np.flatnonzero([each.is_false_alarm for each in sightings])
    net, cumulative = CloseUpNet(), np.cumsum(usual)

    def views(indices: np.ndarray) -> np.ndarray:
        return np.stack([_view(sightings[index], rng) for index in indices])

    def batch() -> tuple[np.ndarray, np.ndarray]:
        chosen = np.searchsorted(cumulative, rng.uniform(0, cumulative[-1], _BATCH))
        return views(chosen), np.array([sightings[index].kind for index in chosen])

    def as_onnx() -> bytes:
        return export(net, ["kinds"], (3, CLOSE_UP_PX, CLOSE_UP_PX), free_axes=[0])

    reviews, fooled = {round(share * steps) for share in _REVIEWS_AT}, np.zeros(len(usual))
    for step in optimise(net, net, functional.cross_entropy, batch, steps):
        on_step()
        if step in reviews and len(alarms):
            # One false object in thousands spoils a slide, so practise on those that still fool.
            session = open_session(as_onnx(), torch.get_num_threads())
            for part in np.array_split(alarms, len(alarms) // 256 + 1):
                (logits,) = session.run(None, {"log_image": views(part)})
                fooled[part] += (1 - softmax(logits, axis=1)[:, Kind.NONE]) ** 2
            cumulative = np.cumsum(usual + _PRACTICE_SHARE * fooled / fooled.sum())
    return as_onnx()


def _sightings(network: Network, example: Example) -> list[_Sighting]:
    maps = network(example.pixels)
    if len(found := find_candidates(maps)) == 0:
        return []
    kinds, (_, angles) = true_kinds(found, example.marks), describe(maps, found)
    evidence = np.minimum(found["single"] + found["clump"], 0.5)
    # False alarms that the first stage nearly believes are rare, and are what matters most.
    alarm = (kinds == Kind.NONE) & example.complete
    weights = np.where(alarm, 25 * evidence**1.5, 2 * evidence) * min(
        _MOST_PER_EXAMPLE / len(found), 1
    )
    return [
        _Sighting(example, np.array([each["x_px"], each["y_px"]]), angle, kind, weight, false)
        for each, angle, kind, weight, false in zip(
            found, angles, kinds, weights, alarm, strict=True
        )
        if kind != UNKNOWN
    ]


def _view(sighting: _Sighting, rng: np.random.Generator) -> np.ndarray:
    angle = sighting.angle + rng.normal(0, 0.15)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    # Heavy changes hide the fine cues that tell a needle from a rod, so some views go without.
    plain = rng.random() < _PLAIN_SHARE
    turn *= rng.choice([-1, 1], 2) / random_zoom(rng) ** (0.3 if plain else 1)
    corner_px = (
        sighting.place_px - 0.5 + rng.normal(0, 0.9, 2) - turn.sum(axis=1) * (CLOSE_UP_PX - 1) / 2
    )
    pixels = cv2.warpAffine(
        sighting.example.pixels,
        np.c_[turn, corner_px],
        (CLOSE_UP_PX, CLOSE_UP_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    if plain:
        return log_ratio(pixels, sighting.example.level * rng.lognormal(0, 0.08, 3))
    return as_seen_elsewhere(pixels, sighting.example.level, rng)
