"""Runs the screening pass, which shows an assay all of the readable smear through a dry lens."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from smearscope.acquisition.autofocus import Autofocus, with_next
from smearscope.acquisition.focus_camera import Shot
from smearscope.acquisition.frames import MOST_WAITING, FrameStream
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.pilot import serpentine
from smearscope.acquisition.reader import Screener
from smearscope.acquisition.stage_check import StageCheck
from smearscope.analysis.sampling import OPAQUE_DENSITY
from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.drivers.rig import Point, Rect
from smearscope.scans.manifest import CandidateRecord, ScreenRecord

MAX_FRAMES = 50_000
# Neighbours share enough for a bacillus, the stage's errors, and a slightly wrong pixel size.
_OVERLAP_UM, _OVERLAP_SHARE = 12, 0.03
_MAP_ERROR_UM = 30  # by which the objectives of an uncalibrated rig may differ in centre
_LEAST_COVER = 0.02  # a smaller share of smear lies mostly where neighbouring frames overlap
_WELL_COVERED = 0.7  # the share of smear in a frame that autofocus can rely on
_FIRST_FOCUS_TRIES = 4
_TRUSTED_SD, _NEAR_FORECAST = 0.6, 0.25  # in depths of field
_MOST_FAILURES_IN_A_ROW = 20
_WHOLE_SHARE = 0.9  # of the readable smear


def frame_centres(microscope: Microscope) -> np.ndarray:
    """Return the positions of overlapping frames that cover the search area, in order."""
    if (screen := microscope.rig.objectives.screen) is None:
        return np.empty((0, 2))
    size_um = np.multiply(microscope.frame_px, screen.um_per_px)
    step_um = np.maximum(size_um * (1 - _OVERLAP_SHARE) - _OVERLAP_UM, size_um / 2)
    return serpentine(microscope.rig, "screen", size_um, step_um, MAX_FRAMES)


class ScreeningPass:
    """Visits every frame that holds readable smear, and keeps account of what was in focus."""

    def __init__(self, autofocus: Autofocus, smear_map: SmearMap) -> None:
        self._autofocus, self._map = autofocus, smear_map
        self._camera = camera = autofocus.focus_camera
        self._half_um = np.multiply(camera.microscope.frame_px, camera.objective.um_per_px / 2)
        # The map is drawn in the positions at which the detail objective sees each place.
        detail = camera.microscope.rig.objectives.detail
        self._to_map_um = np.subtract(detail.offset_um, camera.objective.offset_um)[:2]
        readable = smear_map.smear() & (smear_map.thickness() < OPAQUE_DENSITY)
        self._readable = cv2.medianBlur(readable.view(np.uint8), 3) > 0  # without specks of dust
        self._searched_um: list[np.ndarray] = []  # the map position of each focused frame
        self._stopped_early = False

    def run(self, screener: Screener, operator: Operator) -> bool:
        """Give the screener each focused frame, until it has seen enough or none is left.

        Return whether the pass went over the whole smear.
        """
        centres_um = frame_centres(self._camera.microscope)
        wanted = [self._cover(each, _MAP_ERROR_UM) > _LEAST_COVER for each in centres_um]
        centres_um = centres_um[np.array(wanted, bool)]
        is_covered = np.array([self._cover(each) > _WELL_COVERED for each in centres_um], bool)
        if not self._find_focus(centres_um[is_covered]):
            return False
        check, enough, failures = StageCheck(self._camera), list[bool](), 0

        def analyse(frame: Frame) -> None:
            enough.append(screener.analyse(frame, self._on_map_um(frame)))

        with FrameStream(screener=analyse) as stream:
            for index, (place_um, next_um) in enumerate(with_next(centres_um)):
                shot = self._take(place_um, bool(is_covered[index]), next_um)
                failures = 0 if shot else failures + 1
                if shot:
                    if is_covered[index] and shot.shows_smear:
                        check.check_at(shot)
                    stream.send(shot.frame)
                    self._searched_um.append(self._on_map_um(shot.frame))
                operator.progress("Searching the whole smear", index + 1, len(centres_um))
                # Only a frame that is sure to have been analysed decides, so timing cannot.
                settled = len(self._searched_um) - MOST_WAITING
                self._stopped_early = bool(next_um and settled > 0 and enough[settled - 1])
                if self._stopped_early or failures == _MOST_FAILURES_IN_A_ROW:
                    break
        assert self._autofocus.sharpest
        check.verify_still_moves(self._autofocus.sharpest)
        self._camera.retract_and_verify(self._autofocus.sharpest)
        return next_um is None

    def record(self, candidates: tuple[CandidateRecord, ...] | None) -> ScreenRecord:
        """Return how much has been searched so far, and where."""
        searched = np.zeros_like(self._readable)
        for centre_um in self._searched_um:
            searched[self._cells(centre_um)] = True
        cell_mm2 = (self._map.cell_um / 1000) ** 2
        return ScreenRecord(
            objective=self._camera.objective.label,
            readable_mm2=round(np.count_nonzero(self._readable) * cell_mm2, 2),
            screened_mm2=round(np.count_nonzero(self._readable & searched) * cell_mm2, 2),
            stopped_early=self._stopped_early,
            strips_um=_strips(self._searched_um, self._half_um),
            candidates=candidates,
        )

    def _find_focus(self, on_smear_um: np.ndarray) -> bool:
        """Measure focus where smear is sure to be, since the first frames lie on its rim."""
        step = max(len(on_smear_um) // _FIRST_FOCUS_TRIES, 1)
        places_um = on_smear_um[::step][:_FIRST_FOCUS_TRIES].tolist()
        return any(self._autofocus.refocus(*place_um) for place_um in places_um)

    def _take(self, place_um: Point, is_covered: bool, then: Point | None) -> Shot | None:
        """Return a focused frame, or None. A blurred one is taken again, to leave no gap."""
        autofocus, depth_um = self._autofocus, self._camera.objective.depth_of_field_um
        shot, miss = autofocus.acquire_wide(*place_um, is_covered, then)
        if miss == "blurred" and (peak := autofocus.refocus(*place_um)):
            return peak.shot
        if miss in (None, "repeated"):
            return None if miss else shot
        # A sliver of smear is too little to focus on, but its neighbours say where focus lies.
        forecast = autofocus.forecast(*place_um)
        if is_covered or forecast.sd_um > _TRUSTED_SD * depth_um:
            return None
        if abs(shot.z_um - forecast.z_um) > _NEAR_FORECAST * depth_um:
            shot = self._camera.at(*place_um, forecast.z_um, then)
        return shot if shot.is_lit else None

    def _on_map_um(self, frame: Frame) -> np.ndarray:
        return self._to_map_um + (frame.x_um, frame.y_um)  # noqa: RUF005

    def _cover(self, stage_um: np.ndarray, margin_um: float = 0) -> float:
        """Return the share of a frame, widened by a margin, that is readable smear."""
        cells = self._readable[self._cells(stage_um + self._to_map_um, margin_um)]
        return float(cells.mean()) if cells.size else 0

    def _cells(self, centre_um: np.ndarray, margin_um: float = 0) -> tuple[slice, slice]:
        edges_um = centre_um + np.outer((-1, 1), self._half_um + margin_um)
        edges = np.rint((edges_um - self._map.origin_um) / self._map.cell_um).clip(0)
        (left, top), (right, bottom) = edges.astype(int).tolist()
        return np.s_[top:bottom, left:right]


def shortfalls(screen: ScreenRecord) -> list[str]:
    """Return what a reviewer must know if the search fell short of the whole smear."""
    if screen.candidates is None:  # the result does not rest on the search
        return []
    flags = []
    if screen.screened_mm2 < _WHOLE_SHARE * screen.readable_mm2:
        share = screen.screened_mm2 / screen.readable_mm2
        flags.append(f"Only {share:.0%} of the smear was searched in focus at {screen.objective}.")
    if lost := sum(not each.examined for each in screen.candidates):
        flags.append(
            f"Of {len(screen.candidates)} places picked at {screen.objective}, {lost} could not "
            "be found again at high power."
        )
    return flags


def _strips(centres_um: Sequence[np.ndarray], half_um: np.ndarray) -> tuple[Rect, ...]:
    """Join frames that follow each other along one line into rectangles."""
    along, lines = int(half_um[1] < half_um[0]), list[list[np.ndarray]]()
    for centre_um in centres_um:
        step = np.abs(centre_um - lines[-1][-1]) / half_um if lines else np.full(2, math.inf)
        if step[along] > 2 or step[1 - along] > 0.5:
            lines.append([])
        lines[-1].append(centre_um)
    edges_um = (np.r_[np.min(each, 0) - half_um, np.max(each, 0) + half_um] for each in lines)
    return tuple(tuple(each.round().tolist()) for each in edges_um)
