"""Finds the screen's candidates again through the detail objective, and examines each there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.search import Peak
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.network import background
from smearscope.analysis.images import decode
from smearscope.analysis.stitching.matching import match
from smearscope.assays.afb.screener import CONTEXT_UM_PER_PX, Candidate, to_context_scale
from smearscope.drivers.microscope import Frame

_SEARCH_UM = 80  # covers the objectives' difference in centre on an uncalibrated rig
_MARGIN_UM = 6  # a candidate that is nearer to the frame's edge is centred first
_SAME_OBJECT_UM, _CROP_UM = 4, 30
_TRIES = 2


@dataclass(frozen=True)
class Visit:
    """What the detail objective showed of a candidate, in the plane where it scored best."""

    frame: Frame
    found: Detection | None  # None if nothing there is like a bacillus


class CandidateVisitor:
    """Visits candidates, and learns from each how far the two objectives' centres differ."""

    def __init__(self, autofocus: Autofocus, detector: Detector) -> None:
        self._autofocus, self._detector = autofocus, detector
        self._microscope = autofocus.focus_camera.microscope
        self._um_per_px = autofocus.focus_camera.objective.um_per_px
        self._offsets_um: list[np.ndarray] = []

    def visit(self, candidate: Candidate) -> Visit | None:
        """Examine a candidate through focus. Return None if its place cannot be recognised."""
        half_px = np.divide(self._microscope.frame_px, 2)
        offset_um = np.median(self._offsets_um or np.zeros((1, 2)), axis=0)
        for _ in range(_TRIES):
            stage_um = self._microscope.rig.clip(*(candidate.place_um + offset_um).tolist())
            peak = self._autofocus.refocus(*stage_um)
            if peak is None or (place_px := self._locate(candidate, peak.shot.frame)) is None:
                return None
            from_middle_um = (place_px - half_px) * self._um_per_px
            offset_um = stage_um + from_middle_um - candidate.place_um
            self._offsets_um.append(offset_um)
            if np.all(np.abs(from_middle_um) < half_px * self._um_per_px - _MARGIN_UM):
                return self._examine(peak, place_px)
        return None

    def _locate(self, candidate: Candidate, frame: Frame) -> np.ndarray | None:
        """Return the candidate's place in a frame, by matching the smear around it."""
        views = decode(candidate.context), to_context_scale(frame.pixels, self._um_per_px)
        dry, oiled = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in views)
        expected_px = candidate.in_context_px - np.divide(oiled.shape[::-1], 2)
        found = match(dry, oiled, expected_px, round(_SEARCH_UM / CONTEXT_UM_PER_PX))
        if found is None:
            return None
        return (candidate.in_context_px - found.shift_px) * CONTEXT_UM_PER_PX / self._um_per_px

    def _examine(self, peak: Peak, place_px: np.ndarray) -> Visit:
        """Score the planes on which focus was measured, since the object may lie off the best."""
        left, top = np.maximum(place_px - _CROP_UM / 2 / self._um_per_px, 0).astype(int).tolist()
        side_px, level = round(_CROP_UM / self._um_per_px), background(peak.shot.frame.pixels)
        visits = []
        for shot in sorted(peak.shots, key=lambda each: abs(each.z_um - peak.z_um))[:3]:
            crop = shot.frame.pixels[top : top + side_px, left : left + side_px]
            for each in self._detector(crop, self._um_per_px, level):
                found = each.moved(left, top)
                distance_px = np.linalg.norm(place_px - (found.x_px, found.y_px))
                if distance_px * self._um_per_px < _SAME_OBJECT_UM:
                    visits.append((found.score, Visit(shot.frame, found)))
        nothing = 0, Visit(peak.shot.frame, None)
        return max(visits, key=lambda each: each[0], default=nothing)[1]


def in_travel_order(candidates: Sequence[Candidate], start_um: Sequence[float]) -> Iterator[int]:
    """Yield the candidates' indices, going on each time to the nearest one that is left."""
    left, here_um = list(range(len(candidates))), np.array(start_um)
    while left:
        distances_um = [np.abs(candidates[index].place_um - here_um).max() for index in left]
        yield (index := left.pop(int(np.argmin(distances_um))))
        here_um = candidates[index].place_um
