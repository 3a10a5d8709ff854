"""Drives back to a place in a stored scan, so that a person can use the eyepieces."""

from pathlib import Path

import numpy as np

from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.cold_start import check_zero
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.handling import SlideHandler
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.probe_moves import shift_between
from smearscope.analysis.images import read_rgb
from smearscope.analysis.surface import FocusSurface
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.errors import InputError
from smearscope.scans.folder import read_manifest

_DRIFT_UM = 25  # searched each side of the height at which the field was taken


def return_to(
    microscope: Microscope,
    folder: Path,
    field_number: int,
    place_px: tuple[float, float],
    operator: Operator,
) -> Frame:
    """Centre and focus a point of a stored field, after checking that the view matches it."""
    manifest, detail = read_manifest(folder), microscope.rig.objectives.detail
    field = next((each for each in manifest.findings.fields if each.number == field_number), None)
    if field is None:
        raise InputError(f"That scan has no field {field_number}.")
    SlideHandler(microscope, manifest.slot).load(detail.immersion == "oil")
    microscope.select(detail)
    microscope.lamp_on()
    autofocus = Autofocus(FocusCamera(microscope, detail, "vollath4", operator), FocusSurface())
    check_zero(autofocus.focus_camera)
    reach_um = _DRIFT_UM * microscope.rig.focus.toward_slide
    autofocus.find(field.x_um, field.y_um, field.z_um - reach_um, field.z_um + reach_um)
    shot = autofocus.sharpest
    shift_px = (
        shift_between(shot.frame.pixels, read_rgb(folder / field.image), 0.3) if shot else None
    )
    if shot is None or shift_px is None:
        microscope.park()
        raise InputError("The view is not the stored one: the slide has been moved or changed.")
    aside_um = (place_px + shift_px - np.divide(manifest.frame_px, 2)) * detail.um_per_px
    place_um = microscope.rig.clip(*np.add((field.x_um, field.y_um), aside_um).tolist())
    return autofocus.focus_camera.at(*place_um, shot.z_um).frame
