"""Measure pixel size, the camera's angle, backlash, and the offset between two objectives."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.focus_camera import STUCK, FocusCamera, Shot
from smearscope.acquisition.probe_moves import probe_axis, shift_px
from smearscope.analysis.focus import interpolate_peak
from smearscope.analysis.stitching.matching import match
from smearscope.errors import DeviceError
from smearscope.scope.setup.steps import StepError

RUN_UP_UM = 150  # more than any backlash that can be corrected
MOST_Z_BACKLASH_UM = 20
_PROBE_MOVES = 8
_MOST_AXIS_RATIO = 1.05
_REPEATS = 12  # a stage lands a micrometre or two apart each time
_PLACES_TO_TRY_UM = (0, 0), (700, 0), (0, 700), (-700, 0), (0, -700)
_TOO_PLAIN = "The smear shows too little detail to measure from. Use a well-stained slide."


@dataclass(frozen=True)
class Transform:
    """How a shift on the camera's sensor relates to a move of the stage."""

    matrix: np.ndarray  # stage um for each pixel of the sensor

    @property
    def um_per_px(self) -> float:
        return math.sqrt(abs(np.linalg.det(self.matrix)))

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    @property
    def angle_deg(self) -> float:
        (a, b), (c, d) = self.matrix * (-1 if self.mirrored else 1, 1)
        return math.degrees(math.atan2(c - b, a + d))


def measure_transform(autofocus: Autofocus, start: Shot) -> Transform:
    """Step the stage along x and y near a focused shot, and measure how the picture shifts."""
    focus_camera = autofocus.focus_camera
    columns: dict[int, np.ndarray] = {}
    for dx, dy in _PLACES_TO_TRY_UM:
        place_um = focus_camera.microscope.rig.clip(start.frame.x_um + dx, start.frame.y_um + dy)
        peak = autofocus.refocus(*place_um)
        for axis in {0, 1} - columns.keys():
            if peak and (probed := probe_axis(focus_camera, peak.shot, axis, _PROBE_MOVES)):
                columns[axis] = probed.px_per_um
        if len(columns) == 2:
            break
    else:
        raise StepError("calibration", _TOO_PLAIN)
    px_per_um = np.c_[columns[0], columns[1]]
    most, least = np.linalg.svd(px_per_um, compute_uv=False)
    if least * focus_camera.objective.um_per_px < 0.05:
        raise DeviceError(STUCK)
    if most > _MOST_AXIS_RATIO * least:
        raise StepError(
            "devices",
            f"One axis of the stage moves {most / least:.2f} times as far as the other. "
            "Check the steps per mm in its controller.",
        )
    return Transform(np.linalg.inv(px_per_um))


def measure_xy_backlash(
    focus_camera: FocusCamera, start: Shot, transform: Transform
) -> tuple[float, float]:
    """Return the backlash of x and y in um, from reaching one place from both sides.

    The rig's `stage.overshoot_um` must be 0.
    """
    here_um, found_um = np.array([start.frame.x_um, start.frame.y_um]), []
    for _ in range(_REPEATS):
        shots = []
        for side in (-1, 1):
            focus_camera.microscope.move(
                *focus_camera.microscope.rig.clip(*here_um + side * RUN_UP_UM)
            )
            shots.append(focus_camera.at(start.frame.x_um, start.frame.y_um, start.z_um))
        if (shift := shift_px(*shots)) is not None:
            found_um.append(transform.matrix @ shift)
    if not found_um:
        raise StepError("calibration", _TOO_PLAIN)
    x_um, y_um = np.maximum(np.mean(found_um, axis=0), 0).round(1).tolist()
    return x_um, y_um


def measure_z_backlash(focus_camera: FocusCamera, peak_um: float) -> float:
    """Return the focus's backlash in um, from passing through focus in both directions.

    The rig's `focus.overshoot_um` must be 0, and the objective further off than `peak_um`.
    """
    step_um = (
        0.5
        * focus_camera.objective.depth_of_field_um
        * focus_camera.microscope.rig.focus.toward_slide
    )
    most_steps, peaks_um = round(MOST_Z_BACKLASH_UM / abs(step_um)) + 12, []
    for first, stride, count in ((-5, 1, 11), (4, -1, most_steps)):
        heights_um, sharpness = [], []
        for steps in range(first, first + stride * count, stride):
            heights_um.append(peak_um + steps * step_um)
            sharpness.append(focus_camera.at_height(heights_um[-1]).measures.sharpness)
            if stride < 0 and max(sharpness) > 1.5 * max(sharpness[0], sharpness[-1]):
                break
        peaks_um.append(interpolate_peak(heights_um, sharpness))
    return round(max((peaks_um[0] - peaks_um[1]) * math.copysign(1, step_um), 0), 2)


def measure_centring(
    pilot_shot: Shot, pilot: Transform, detail_shot: Shot, detail: Transform
) -> np.ndarray:
    """Return the move in x and y after which the detail objective sees what the pilot saw."""
    scale = detail.um_per_px / pilot.um_per_px
    large, small = (
        cv2.cvtColor(each.frame.pixels, cv2.COLOR_RGB2GRAY) for each in (pilot_shot, detail_shot)
    )
    small = cv2.resize(small, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    centred_px = np.subtract(large.shape, small.shape)[::-1] / 2
    found = match(large, cv2.GaussianBlur(small, (0, 0), 0.8), centred_px, int(centred_px.min()))
    if found is None:
        raise StepError(
            "objectives", "The two objectives show different places. Centre them by hand."
        )
    apart_um = (
        detail_shot.frame.x_um - pilot_shot.frame.x_um,
        detail_shot.frame.y_um - pilot_shot.frame.y_um,
    )
    return apart_um - pilot.matrix @ (found.shift_px - centred_px)
