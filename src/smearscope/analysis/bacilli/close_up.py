"""Score each candidate from a close-up of it and of the smear around it: the second stage."""

from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import Field
from scipy.spatial import KDTree
from scipy.special import logit, logsumexp

from smearscope.analysis import texture
from smearscope.analysis.bacilli.candidates import PeakRules
from smearscope.analysis.bacilli.finding import Scoring
from smearscope.analysis.bacilli.network import Maps, log_of
from smearscope.analysis.model_files import open_session

NEAR_PX = 48
WIDE_PX, WIDE_STEP = 40, 4  # the wide view has a pixel for every `WIDE_STEP` of the field's
_AXIS_PX = 21  # the side of the square in which a candidate's long axis is measured
_BATCH = 128
_SAME_ROD_PX = 2.5
# The first stage's doubt counts against an object. Its confidence counts for little, since it is
# confident of crystals too, so its maps are capped. These were chosen on validation images.
_FIRST_STAGE_WEIGHT, _SINGLE_CAP, _CLUMP_CAP = 3.5, 0.6, 0.55
_DARKEST_GREEN_DN = 26


class Kind(IntEnum):
    """Names what a candidate can be."""

    NONE = 0
    SINGLE = 1
    CLUSTER = 2


class Views(NamedTuple):
    """Holds a close-up network's inputs, turned so that each candidate's long axis lies along x."""

    near: np.ndarray
    wide: np.ndarray

    def only(self, rows: np.ndarray) -> "Views":
        return Views(*(each[rows] for each in self))


class CloseUpModel(Scoring):
    """Stores the second stage, in the metadata of the first stage's ONNX file."""

    format_version: int = Field(default=2, ge=2, le=2)
    doubt_score: float = 0.15
    close_up_onnx: bytes


class CloseUp:
    """Runs the second stage of a model in format 2."""

    peak_rules = PeakRules()
    # Drawn clumps hide more rods than most do, so the first stage counts clumps too high.
    count_scale = 0.8

    def __init__(self, model: CloseUpModel, threads: int) -> None:
        self.model = model
        self._session = open_session(model.close_up_onnx, threads)

    def __call__(self, maps: Maps, found: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the candidates that are distinct objects, their scores, and which are clusters."""
        viewer, parts = Viewer(maps), []
        first = np.maximum(
            found["single"].clip(0.02, _SINGLE_CAP), found["clump"].clip(0, _CLUMP_CAP)
        )
        first_odds = _FIRST_STAGE_WEIGHT * logit(first)
        for start in range(0, len(found), _BATCH):
            views, turns = viewer(found[start : start + _BATCH])
            logits, offsets_px, lengths_px = self._session.run(None, views._asdict())
            parts.append((logits, np.einsum("nij,nj->ni", turns, offsets_px), lengths_px))
        logits, offsets_px, lengths_px = map(np.concatenate, zip(*parts, strict=True))
        scores = self.model.score(_log_odds(logits) + first_odds)
        scores *= _is_lit(maps, found)
        clustered = logits[:, Kind.CLUSTER] > logits[:, Kind.SINGLE]
        found, single = found.copy(), ~clustered & ~(found["is_cluster"] & (found["bacilli"] > 1.5))
        # Peaks along one long or beaded rod all point to its middle, and so count once.
        places_px = np.c_[found["x_px"], found["y_px"]]
        last_px = np.subtract(maps.log_image.shape[:0:-1], 1)
        moved_px = np.clip(places_px + offsets_px * single[:, None], 0, last_px)
        found["x_px"], found["y_px"] = moved_px.T
        found["length_px"] = lengths_px[:, 0] * single
        found["box_px"] += np.tile(moved_px - places_px, 2)
        pairs = KDTree(moved_px).query_pairs(_SAME_ROD_PX, output_type="ndarray")
        pairs = pairs[single[pairs].all(axis=1)]
        repeats = np.where(scores[pairs[:, 0]] < scores[pairs[:, 1]], *pairs.T)
        kept = np.setdiff1d(np.arange(len(found)), repeats)
        return found[kept], scores[kept], clustered[kept]


class Viewer:
    """Cuts the views of candidates from one field."""

    def __init__(self, maps: Maps) -> None:
        self._planes = list(maps.log_image)
        self._shrunk = [texture.shrink(plane, WIDE_STEP) for plane in self._planes]

    def __call__(self, found: np.ndarray) -> tuple[Views, np.ndarray]:
        """Return the views, and the rotations that take a step in each view to one in the field."""
        places_px = np.c_[found["x_px"], found["y_px"]]
        turns = self._long_axes(places_px)
        near = _squares(self._planes, places_px, turns, NEAR_PX)
        wide = _squares(self._shrunk, places_px / WIDE_STEP, turns, WIDE_PX)
        return Views(near, wide), turns

    def _long_axes(self, places_px: np.ndarray) -> np.ndarray:
        """Return a rotation for each place, from the second moments of the red around it."""
        upright = np.broadcast_to(np.eye(2, dtype=np.float32), (len(places_px), 2, 2))
        patches = _squares(self._planes[:2], places_px, upright, _AXIS_PX)
        red = (0.7 * patches[:, 0] - patches[:, 1]).reshape(len(places_px), -1)
        x_px, y_px = _grid_px(_AXIS_PX)
        window = np.exp(-(x_px**2 + y_px**2) / (2 * 5**2))
        body = np.maximum(red - np.median(red[:, ::3], axis=1, keepdims=True), 0) ** 2 * window
        angles = np.arctan2(body @ (2 * x_px * y_px), body @ (x_px**2 - y_px**2)) / 2
        cos, sin = np.cos(angles), np.sin(angles)
        return np.c_[cos, -sin, sin, cos].reshape(-1, 2, 2)


def _is_lit(maps: Maps, found: np.ndarray) -> np.ndarray:
    """Tell whether light comes through around each candidate. Dark noise takes any shape."""
    upright = np.broadcast_to(np.eye(2, dtype=np.float32) * 4, (len(found), 2, 2))
    around = _squares([maps.log_image[1]], np.c_[found["x_px"], found["y_px"]], upright, 5)
    return around.max(axis=(1, 2, 3)) > log_of(_DARKEST_GREEN_DN, maps.level[1])


def _log_odds(logits: np.ndarray) -> np.ndarray:
    """Return the log odds that each candidate is acid-fast, whether a single or a cluster."""
    return logsumexp(logits[:, Kind.SINGLE :], axis=1) - logits[:, Kind.NONE]


def _grid_px(side_px: int) -> np.ndarray:
    return np.indices((side_px, side_px), np.float32)[::-1].reshape(2, -1) - (side_px - 1) / 2


def _squares(
    planes: list[np.ndarray], places_px: np.ndarray, turns: np.ndarray, side_px: int
) -> np.ndarray:
    """Sample a turned square around each place. What lies outside the field is background."""
    x_px, y_px = (turns @ _grid_px(side_px) + (places_px[..., None] - 0.5)).swapaxes(0, 1)
    squares = [cv2.remap(plane, x_px, y_px, cv2.INTER_LINEAR) for plane in planes]
    return np.stack(squares, axis=1).reshape(len(places_px), len(planes), side_px, side_px)
