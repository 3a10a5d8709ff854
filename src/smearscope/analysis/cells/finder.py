"""Finds leukocytes at low power, by the colour, size and shape of their nuclei."""

import cv2
import numpy as np

from smearscope.analysis.cells.colour import luv, white_of
from smearscope.analysis.outlines import merge_nearby

_WORKING_UM_PER_PX = 0.9
_LEAST_PURPLE, _ENOUGH_PURPLE, _STACKED = 0.2, 0.4, 2.2
_LEAST_CHROMA = 8
_NUCLEUS_UM2 = (14, 420)  # a platelet is smaller, and a stain or a heap of cells larger
_LONGEST_UM, _LEAST_APART_UM, _PAIR_SPREAD_UM = 34, 8, 5.2


def find_leukocytes(pixels: np.ndarray, um_per_px: float) -> np.ndarray:
    """Return the centres of the leukocytes' nuclei, as rows of x and y in pixels."""
    zoom = um_per_px / _WORKING_UM_PER_PX
    small, white = pixels, white_of(pixels)
    if zoom < 0.8:
        size = [max(round(side * zoom), 1) for side in pixels.shape[1::-1]]
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    pitch_um = um_per_px * pixels.shape[1] / small.shape[1]
    lightness, redness, blueness = cv2.split(luv(small, white))
    # v* over L* does not fade in a dark nucleus. Red cells have little of it.
    purple = -blueness / (lightness + 25)
    # Bare glass is dim in the corners of a frame too, but has no colour.
    some = np.s_[::3, ::3]
    coloured = np.hypot(redness[some], blueness[some]) > _LEAST_CHROMA
    stained = purple[some][coloured & (lightness[some] < 93)]
    # Red cells that lie on one another are twice as purple as one, and must not pass.
    red_cell = max(np.percentile(stained, 50), 0) if len(stained) else 0
    limit = min(_STACKED * red_cell + _LEAST_PURPLE, red_cell + _ENOUGH_PURPLE)
    mask = (purple > limit).astype(np.uint8)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (round(2.7 / pitch_um) | 1,) * 2)
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc)
    )
    area_um2, longest_um = (
        stats[:, cv2.CC_STAT_AREA] * pitch_um**2,
        stats[:, 2:4].max(axis=1) * pitch_um,
    )
    fits = (area_um2 > _NUCLEUS_UM2[0]) & (area_um2 < _NUCLEUS_UM2[1]) & (longest_um < _LONGEST_UM)
    centres = []
    for index in np.flatnonzero(fits[1:]) + 1:
        left, top, width, height, _ = stats[index]
        near = np.s_[top : top + height, left : left + width]
        centres += [
            np.add(each, (left, top))
            for each in _centres((pieces[near] == index) * (purple[near] - limit / 2), pitch_um)
        ]
    found = (np.reshape(centres, (-1, 2)) + 0.5) * pitch_um
    return merge_nearby(found, _LEAST_APART_UM) / um_per_px


def _centres(weights: np.ndarray, pitch_um: float) -> list[np.ndarray]:
    """Return the centre of a piece, or two centres if it is as long as two touching cells."""
    places, weights = np.argwhere(weights > 0)[:, ::-1], weights[weights > 0]
    centre = np.average(places, axis=0, weights=weights)
    spreads, axes = np.linalg.eigh(
        (places - centre).T * weights @ (places - centre) / weights.sum()
    )
    short_um, long_um = np.sqrt(spreads.clip(0)) * pitch_um
    if long_um < _PAIR_SPREAD_UM or long_um < 1.5 * short_um:
        return [centre]
    beyond = (places - centre) @ axes[:, 1] > 0
    return [np.average(places[half], axis=0, weights=weights[half]) for half in (beyond, ~beyond)]
