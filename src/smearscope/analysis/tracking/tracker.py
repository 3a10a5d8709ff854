"""Following the stage from frame to frame."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.sharpness import Edges, measure_edges
from smearscope.analysis.tracking.thumbnails import Thumbnail, ThumbnailMaker, match

_ANCHOR_CORRELATION, _ANCHOR_REACH = 0.7, 0.25  # the reach is a share of the view's height
_LEAST_CORRELATION, _LEAST_SIGNIFICANCE = 0.3, 7
_VARIANCE_UM2_PER_UM = 4  # generous: after 1 mm the place is taken to be right within 63 um
GLASS_CONTRAST = 0.0045
_FEATURELESS_CONTRAST, _FEATURELESS_SHARPNESS = 0.012, 0.33
_LEARNING_STEP_UM = 8


@dataclass(frozen=True)
class Position:
    """A place relative to the others of its run, which lasts until tracking is lost."""

    run: int
    place_um: complex = 0
    variance_um2: float = 0  # grows along the run, as errors add up


@dataclass(frozen=True)
class Shot:
    """One frame, measured."""

    pixels: np.ndarray
    thumbnail: Thumbnail
    edges: Edges
    sharpness: float
    position: Position


class Tracker:
    """Gives each frame of one camera its position.

    Frames are compared with an anchor for as long as they resemble it, so that a pause or a slow
    movement adds no drift. A frame that matches nothing starts a new run.
    """

    def __init__(self, um_per_px: float, focus: FocusJudge) -> None:
        self._focus = focus
        self._um_per_px, self._thumbnail = um_per_px, ThumbnailMaker(um_per_px)
        self._anchor: Shot | None = None
        self._previous: Shot | None = None
        self._learned_at = Position(0)
        self._runs = 0

    def follow(self, pixels: np.ndarray, is_consecutive: bool = True) -> Shot:
        """Measure an RGB frame. A photo is not consecutive, and always starts a run."""
        thumbnail = self._thumbnail(pixels)
        edges, sharpness = self._measure(pixels, thumbnail)
        can_follow = is_consecutive and thumbnail.contrast > GLASS_CONTRAST
        position = self._locate(thumbnail, sharpness) if can_follow else None
        if not is_consecutive and self._has_moved(thumbnail):
            self._thumbnail.learn_static_pattern()
        if position is None:
            self._runs += 1
            position, self._anchor = Position(self._runs), None
        elif abs(position.place_um - self._learned_at.place_um) > _LEARNING_STEP_UM:
            self._learned_at = position
            self._thumbnail.learn_static_pattern()
        self._previous = Shot(pixels, thumbnail, edges, sharpness, position)
        self._anchor = self._anchor or self._previous
        return self._previous

    def measured_again(self, shot: Shot) -> Shot:
        """Return an earlier frame with its sharpness away from the dirt that is known by now."""
        edges, sharpness = self._measure(shot.pixels, shot.thumbnail)
        return replace(shot, edges=edges, sharpness=sharpness)

    def _measure(self, pixels: np.ndarray, thumbnail: Thumbnail) -> tuple[Edges, float]:
        clear = thumbnail.lit & (1 - self._thumbnail.dirt())  # dirt is sharp whatever the focus
        edges = measure_edges(cv2.extractChannel(pixels, 1), self._um_per_px, clear)
        return edges, edges.sharpness(self._focus.flat_blocks)

    def _has_moved(self, thumbnail: Thumbnail) -> bool:
        """Tell whether a photo shows another place than the one before it."""
        if self._previous is None:
            return True
        return abs(match(self._previous.thumbnail, thumbnail).offset_um) > _LEARNING_STEP_UM

    def _locate(self, thumbnail: Thumbnail, sharpness: float) -> Position | None:
        anchor, previous = self._anchor, self._previous
        if anchor is None or previous is None:
            return None
        base, found = anchor, match(anchor.thumbnail, thumbnail)
        is_alike = found.likeness >= _ANCHOR_CORRELATION
        if not is_alike or abs(found.offset_um) > _ANCHOR_REACH * thumbnail.view_um.imag:
            self._anchor = None
        if not is_alike and previous is not anchor:
            base, found = previous, match(previous.thumbnail, thumbnail)
        if found.likeness < _LEAST_CORRELATION or found.significance < _LEAST_SIGNIFICANCE:
            return None
        place_um = base.position.place_um + found.offset_um
        step_um = abs(place_um - previous.position.place_um)
        variance_um2 = previous.position.variance_um2 + _VARIANCE_UM2_PER_UM * step_um
        is_faint = thumbnail.contrast < _FEATURELESS_CONTRAST and sharpness < _FEATURELESS_SHARPNESS
        if is_faint and step_um < thumbnail.um_per_px:
            # Bare glass looks still even while it moves, because compression freezes its noise.
            variance_um2 += abs(thumbnail.view_um) ** 2
        return replace(previous.position, place_um=place_um, variance_um2=variance_um2)
