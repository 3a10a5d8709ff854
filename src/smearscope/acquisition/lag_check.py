"""Checks with real moves that each frame shows where the microscope now stands.

The camera's lag is first measured by changing the exposure. Some cameras ignore that, or apply it
to frames already under way, so the first moves over a smear are checked too.
"""

import math

import numpy as np

from smearscope.acquisition.focus_camera import FocusCamera, Shot
from smearscope.acquisition.probe_moves import shift_px

_ALIKE = 1.15  # the most by which the outlines of two frames of one view differ
_DISTINCT_DEPTHS = 6  # of field, from focus, at which a frame is clearly blurred
_ASIDE_SHARE = 0.4  # of a frame's width
_SETTLING_S = 0.03  # for which a stage may report busy although the picture is already still
_STILL_UM, _STILL_PX = 2, 4  # between two frames of a stage at rest


def is_suspected(focus_camera: FocusCamera, swept: Shot, first: Shot) -> bool:
    """Say whether a focus sweep may have been misled by lag. This takes one frame.

    `swept` is the sweep's last frame, and `first` the one after going back to its peak.
    """
    differ_in_height = (
        abs(first.z_um - swept.z_um) > _DISTINCT_DEPTHS * focus_camera.objective.depth_of_field_um
    )
    if focus_camera.microscope.camera.may_hide_lag or (differ_in_height and _alike(first, swept)):
        return True
    return not _alike(first, focus_camera.at_height(first.z_um))


def finds_lag_after_move(
    focus_camera: FocusCamera, before: Shot, first: Shot, second: Shot
) -> bool:
    """Say whether two frames, taken on coming back to the view `before`, revealed more lag."""
    still_px = max(_STILL_UM / focus_camera.objective.um_per_px, _STILL_PX)
    shift = shift_px(first, second)
    moved = shift is None or bool(np.linalg.norm(shift) > still_px)
    elsewhere = not moved and shift_px(before, second) is None
    return (moved or elsewhere) and measure(focus_camera)


def measure(focus_camera: FocusCamera) -> bool:
    """Measure the lag by moving to and fro, and say whether it is more than was allowed for."""
    microscope, camera = focus_camera.microscope, focus_camera.microscope.camera
    rig, (x_um, y_um), allowed = microscope.rig, microscope.xy_um(), camera.lag
    step_um = _ASIDE_SHARE * microscope.frame_px[0] * focus_camera.objective.um_per_px
    aside_um = rig.clip(x_um + math.copysign(step_um, rig.slide.middle_um[0] - x_um), y_um)
    here_um = rig.clip(x_um, y_um)
    camera.measure_lag(
        lambda aside: microscope.move(*(aside_um if aside else here_um)),
        _SETTLING_S + rig.stage.settle_ms / 1000 + microscope.ringing_s,
    )
    microscope.move(*here_um)
    return camera.lag.seconds > allowed.seconds or camera.lag.frames > allowed.frames


def _alike(a: Shot, b: Shot) -> bool:
    return 1 / _ALIKE < a.measures.coarse_sharpness / b.measures.coarse_sharpness < _ALIKE
