"""Checks the pixel size and the camera's axes against the stage, because a grade rests on area."""

import math

import numpy as np

from smearscope.acquisition import lag_check
from smearscope.acquisition.focus_camera import STUCK, FocusCamera, Shot
from smearscope.acquisition.probe_moves import ProbeResult, probe_axis
from smearscope.errors import DeviceError

_QUICK_MOVES, _CAREFUL_MOVES = 2, 6
_MOST_SCALE_ERROR = 0.04
_MOST_ANGLE_RAD = math.radians(3)
_STAGE_ERROR_UM = 2
_MOST_ATTEMPTS = 6
_FIELDS_BETWEEN_ATTEMPTS = 3
_STEADY_SHARPNESS = 0.8  # of the first frame after a move, over that of the second
_RINGING_S = (0.02, 0.05, 0.12, 0.3, 0.8)
_REMEDY = "The grade would be wrong. Check which objective is in place, and run `calibrate`."


class StageCheck:
    """Moves the stage a known distance, and checks that the picture moves to match."""

    def __init__(self, focus_camera: FocusCamera) -> None:
        self._focus_camera = focus_camera
        self._unchecked_axes = [0, 1]
        self._fields_seen = 0

    @property
    def passed(self) -> bool:
        """Say whether both axes have been checked."""
        return not self._unchecked_axes

    def check_at(self, focused: Shot) -> None:
        """Check any unchecked axis from this focused place. Raise if picture and stage disagree."""
        attempt, skip = divmod(self._fields_seen, _FIELDS_BETWEEN_ATTEMPTS)
        self._fields_seen += 1
        if self._fields_seen == 1:
            self._measure_ringing(focused)
        if not skip and attempt < _MOST_ATTEMPTS:
            self._unchecked_axes = [a for a in self._unchecked_axes if not self._agrees(focused, a)]

    def verify_still_moves(self, focused: Shot) -> None:
        """Raise if an axis has stalled since it was checked, and so repeated its fields."""
        for axis in (0, 1):
            probes = (
                probe_axis(self._focus_camera, focused, axis, moves)
                for moves in (1, _CAREFUL_MOVES)
            )
            if all(each and self._scale(each) < 0.5 for each in probes):
                raise DeviceError(STUCK)

    def _measure_ringing(self, focused: Shot) -> None:
        """Find how long the slide shakes after a move, since shaking looks like defocus."""
        focus_camera, frame = self._focus_camera, focused.frame
        microscope = focus_camera.microscope
        width_um = frame.pixels.shape[1] * focus_camera.objective.um_per_px
        aside_um = math.copysign(width_um, microscope.rig.slide.middle_um[0] - frame.x_um)
        for longer_s in (each for each in _RINGING_S if each > microscope.ringing_s):
            microscope.move(*microscope.rig.clip(frame.x_um + aside_um, frame.y_um))
            first = focus_camera.at(frame.x_um, frame.y_um, focused.z_um)
            microscope.clock.sleep(2 * longer_s)
            second = focus_camera.at_height(focused.z_um)
            if lag_check.finds_lag_after_move(focus_camera, focused, first, second):
                continue
            if first.measures.sharpness >= _STEADY_SHARPNESS * second.measures.sharpness:
                return
            microscope.ringing_s = longer_s

    def _agrees(self, focused: Shot, axis: int) -> bool:
        for moves in (_QUICK_MOVES, _CAREFUL_MOVES):
            if (probe := probe_axis(self._focus_camera, focused, axis, moves)) is None:
                return False
            if (fault := self._fault(probe, axis)) is None:
                return True
        raise DeviceError(fault)

    def _fault(self, probe: ProbeResult, axis: int) -> str | None:
        objective, scale = self._focus_camera.objective, self._scale(probe)
        slack = _STAGE_ERROR_UM / probe.length_um
        angle = math.atan2(abs(probe.px_per_um[1 - axis]), probe.px_per_um[axis])
        if scale < 0.05:
            return STUCK
        seen = f"Through the {objective.label}, moves of the stage in {'xy'[axis]}"
        if angle > _MOST_ANGLE_RAD + slack:
            cause = (
                f"{math.degrees(angle):.0f} degrees off course: the camera is turned or mirrored"
            )
            return f"{seen} send the picture {cause}. {_REMEDY}"
        if abs(scale - 1) > _MOST_SCALE_ERROR + slack:
            sizes = f"{objective.um_per_px / scale:.3g} um, and not {objective.um_per_px:.3g}"
            return f"{seen} show a pixel size of {sizes}. {_REMEDY}"
        return None

    def _scale(self, probe: ProbeResult) -> float:
        return float(np.linalg.norm(probe.px_per_um)) * self._focus_camera.objective.um_per_px
