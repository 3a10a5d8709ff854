"""Finds the smear and its focus, knowing only the search area and the usual height."""

import cv2
import numpy as np

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.operator import Operator
from smearscope.analysis.sampling import spread_order
from smearscope.analysis.smear_map import SmearMap, from_samples
from smearscope.drivers.rig import Focus
from smearscope.errors import DeviceError

_BLIND_SWEEPS = 2
_MOST_SWEEPS = 12
_SAMPLES = 50
_BLIND_DEPTH_UM = 25  # past the usual height; clear of the glass even if that is 100 um wrong
_CAUTIOUS_STEP = 4  # in depths of field
_PASSED_FOCUS = 3  # the fall in outline that shows a focus to have been passed


def check_zero(focus_camera: FocusCamera) -> None:
    """If the focus may have lost its zero, approach the slide in steps and watch the picture.

    A smear that comes into focus before the search would begin lies nearer than the rig file says.
    """
    microscope, focus = focus_camera.microscope, focus_camera.microscope.rig.focus
    if "focus" not in microscope.zero.doubted:
        return
    from_um, sharpest = focus.clip(microscope.z_um()), 0.0
    step_um = _CAUTIOUS_STEP * focus_camera.objective.depth_of_field_um * focus.toward_slide
    for z_um in np.arange(from_um, _far_um(focus), step_um).tolist():
        shot = focus_camera.at_height(z_um)
        if shot.is_lit and sharpest > _PASSED_FOCUS * shot.measures.coarse_sharpness:
            microscope.focus(from_um)
            raise DeviceError(
                f"The slide came into focus before z = {z_um:.0f} um, and focus.slide_um is "
                f"{focus.slide_um:g}. The controller has probably lost its zero, as after a power "
                "cut. Set the zero as it was when the rig file was measured, or measure "
                "focus.limits_um, focus.retract_um and focus.slide_um again."
            )
        sharpest = max(sharpest, shot.shows_smear * shot.measures.coarse_sharpness)


def find_focus_dry(autofocus: Autofocus, places_um: np.ndarray) -> bool:
    """Search for focus through a dry objective, and say whether it was found.

    It sweeps at the first few places whatever they show, and then only where a blurred smear shows.
    """
    focus, sweeps = autofocus.focus_camera.microscope.rig.focus, 0
    reach_um = focus.search_um * focus.toward_slide
    for index in spread_order(places_um):
        x_um, y_um = places_um[index].tolist()
        if (
            sweeps < _BLIND_SWEEPS
            or autofocus.focus_camera.at(x_um, y_um, focus.slide_um).shows_smear
        ):
            if autofocus.find(x_um, y_um, focus.slide_um - reach_um, focus.slide_um + reach_um):
                return True
            sweeps += 1
            if sweeps == _MOST_SWEEPS:
                break
    return False


def sample_slide(focus_camera: FocusCamera, operator: Operator) -> SmearMap:
    """Map the slide coarsely through the detail objective, well short of the glass."""
    rig = focus_camera.microscope.rig
    low_um, high_um = np.reshape(rig.slide.search_area_um, (2, 2))
    cell_um = max(
        float(np.sqrt(np.prod(high_um - low_um) / _SAMPLES)), *(high_um - low_um) / _SAMPLES
    )
    columns, rows = np.ceil((high_um - low_um) / cell_um).astype(int).tolist()
    origin_um = (low_um + high_um - cell_um * np.array([columns, rows])) / 2
    colours = np.zeros((rows, columns, 3))
    for done in range(rows * columns):
        row, step = divmod(done, columns)
        column = columns - 1 - step if row % 2 else step
        x_um, y_um = rig.clip(*origin_um + cell_um * np.array([column + 0.5, row + 0.5]))
        colours[row, column] = cv2.mean(
            focus_camera.at(x_um, y_um, _far_um(rig.focus)).frame.pixels
        )[:3]
        operator.progress("Surveying the slide", done + 1, rows * columns)
    return from_samples(colours, tuple(origin_um.tolist()), cell_um)


def find_focus_close(autofocus: Autofocus, samples: SmearMap) -> bool:
    """Search for focus through the detail objective, and say whether it was found.

    Over bare glass no picture would stop the lens in time, so it goes deep only over stain.
    """
    rig = autofocus.focus_camera.microscope.rig
    stained, density = samples.smear(), samples.thickness()
    # Among stained places, so that a corner of the holder cannot pass for smear.
    inner = cv2.blur(stained.astype(np.float32), (3, 3), borderType=cv2.BORDER_CONSTANT)
    order = np.argsort(np.abs(density - 0.4) - 0.2 * inner, axis=None, kind="stable")
    for row, column in zip(*np.unravel_index(order[:3], density.shape), strict=True):
        depth_um = rig.focus.search_um if stained[row, column] else _BLIND_DEPTH_UM
        near_um = rig.focus.slide_um + depth_um * rig.focus.toward_slide
        place_um = samples.origin_um + samples.cell_um * np.array([column + 0.5, row + 0.5])
        if autofocus.find(*rig.clip(*place_um.tolist()), _far_um(rig.focus), near_um):
            return True
    return False


def _far_um(focus: Focus) -> float:
    return focus.slide_um - focus.search_um * focus.toward_slide
