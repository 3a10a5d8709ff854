"""Generates bacilli, other bacteria, and the debris that a detector can mistake for bacilli."""

from dataclasses import dataclass

import numpy as np

from smearscope.simulators.strokes import STROKE

_CLUMP_SIZES = np.arange(2, 21)
_CLUMP_ODDS = 1 / (_CLUMP_SIZES - 1) ** 1.6 / np.sum(1 / (_CLUMP_SIZES - 1) ** 1.6)
REACH_UM = 75  # no body extends further than this from where it was placed


@dataclass(frozen=True)
class Stains:
    """The RGB optical density of one unit of each dye."""

    fuchsin: np.ndarray
    counterstain: np.ndarray


def mean_group_size(clumping: float) -> float:
    """Return how many bacilli an object holds on average, single rods included."""
    return 1 - clumping + clumping * float(_CLUMP_SIZES @ _CLUMP_ODDS)


def _rods(rng: np.random.Generator, places_um: np.ndarray, dye: np.ndarray) -> np.ndarray:
    count = len(places_um)
    rods = np.zeros(count, STROKE)
    rods["x_um"], rods["y_um"] = places_um.T
    rods["angle"] = rng.uniform(0, 2 * np.pi, count)
    rods["length_um"] = np.clip(rng.lognormal(np.log(3.1), 0.27, count), 1.7, 6.5)
    rods["width_um"] = rng.uniform(0.4, 0.68, count)
    rods["bend_per_um"] = rng.normal(0, 0.55, count) / rods["length_um"]
    rods["bluntness"] = 8
    rods["beading"] = rng.choice([0.15, 0.3, 0.6, 0.9], count)
    rods["bead_um"] = rng.uniform(0.8, 1.4, count)
    strength = rng.uniform(0.5, 1.25, count) * (1 + 0.5 * rods["beading"])
    rods["density"] = strength[:, None] * dye
    return rods


def bacilli(
    rng: np.random.Generator, places_um: np.ndarray, stains: Stains, clumping: float
) -> np.ndarray:
    """Return a single rod, a touching pair or a corded clump at each place."""
    count = len(places_um)
    sizes = np.where(
        rng.random(count) < clumping, rng.choice(_CLUMP_SIZES, count, p=_CLUMP_ODDS), 1
    )
    owner = np.repeat(np.arange(count), sizes)
    rods = _rods(rng, places_um[owner], stains.fuchsin)
    rods["group_size"] = sizes[owner]
    rank = np.arange(len(owner)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    axis = rng.uniform(0, 2 * np.pi, count)[owner]
    spread = np.sqrt(sizes[owner] - 1)
    along_um = rng.normal(0, 0.75, len(owner)) * spread
    across_um = (rank / np.maximum(sizes[owner] - 1, 1) - 0.5) * 0.75 * spread
    rods["x_um"] += along_um * np.cos(axis) - across_um * np.sin(axis)
    rods["y_um"] += along_um * np.sin(axis) + across_um * np.cos(axis)
    disorder = rng.choice([0.12, 0.3, 0.8], count)[owner]
    rods["angle"] = axis + disorder * rng.standard_normal(len(owner))
    return rods


def flora(rng: np.random.Generator, places_um: np.ndarray, stains: Stains) -> np.ndarray:
    """Return rods that are not acid-fast, and so take the counterstain."""
    rods = _rods(rng, places_um, 0.8 * stains.counterstain)
    rods["length_um"] *= rng.uniform(0.4, 1.1, len(rods))
    rods["width_um"] *= 1.3
    return rods


def artefact(rng: np.random.Generator, place_um: np.ndarray, stains: Stains) -> np.ndarray:
    """Return a crystal, a stain deposit, a scratch that holds fuchsin, or dirt."""
    kind = rng.choice(["crystal", "deposit", "scratch", "dirt"], p=[0.27, 0.4, 0.1, 0.23])
    count = int(rng.choice([1, 1, 2, 3, 5] if kind != "deposit" else [1, 1, 2, 4, 9]))
    parts = np.zeros(count, STROKE)
    parts["x_um"], parts["y_um"] = place_um
    parts["angle"] = rng.uniform(0, 2 * np.pi, count)
    parts["bead_um"] = 1
    scatter_um = 0.6
    if kind == "crystal":  # dead straight, pointed and dense, often in stars
        parts["length_um"] = rng.uniform(5, 20) * rng.uniform(0.7, 1.2, count)
        parts["width_um"] = rng.uniform(0.6, 1.5, count)
        parts["bluntness"] = 1
        parts["density"] = rng.uniform(1.5, 3) * stains.fuchsin + rng.uniform(0.1, 0.6)
    elif kind == "deposit":  # rounded grains
        parts["width_um"] = np.clip(rng.lognormal(0.35, 0.5, count), 0.6, 5)
        parts["length_um"] = parts["width_um"] * rng.uniform(1, 1.35, count)
        parts["bluntness"] = 2
        parts["density"] = rng.uniform(0.6, 2.8) * stains.fuchsin + rng.uniform(0, 0.4)
        scatter_um = 1.2 * np.sqrt(count)
    elif kind == "scratch":  # as thin and as red as a bacillus, but long and in parallel
        parts["angle"] = parts["angle"][0]
        parts["length_um"] = rng.uniform(25, 110, count)
        parts["width_um"] = rng.uniform(0.3, 0.8, count)
        parts["bluntness"] = 4
        parts["beading"] = rng.uniform(0.2, 0.8)
        parts["bead_um"] = rng.uniform(3, 9, count)
        parts["density"] = rng.uniform(0.3, 1) * stains.fuchsin + rng.uniform(0, 0.15)
        scatter_um = 4
    else:  # brown or black, of any outline
        parts["width_um"] = rng.uniform(0.5, 2.2, count)
        parts["length_um"] = parts["width_um"] * rng.uniform(1, 3, count)
        parts["bluntness"] = 2
        parts["density"] = rng.uniform(0.5, 2.5) * np.array([rng.uniform(0.7, 1), 1, 1.05])
    parts["x_um"] += rng.normal(0, scatter_um, count)
    parts["y_um"] += rng.normal(0, scatter_um, count)
    return parts
