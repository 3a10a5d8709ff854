"""Reads what Micro-Manager device adapters report about themselves, and knows their quirks."""

import re
from collections.abc import Sequence
from contextlib import suppress

from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.rig import Rig
from smearscope.drivers.waiting import device_errors
from smearscope.errors import FocusDirectionError, InputError

# Properties by which this package's own devices describe themselves.
CORRECTS_BACKLASH = "CorrectsBacklash"  # such a drive gets no overshoot from us
KEEPS_ZERO = "KeepsZero"  # through a power cut
RUNS_FREE = "RunsFree"  # a camera that streams frames, whether or not they are asked for
TRAVEL = {"x": "PositionX", "y": "PositionY", "z": "Position"}  # the limits of these, in um
# ASI's Tiger adapter has this property, and our own MS-2000 driver follows it.
POLARITY, NEGATIVE_IS_NEARER = "AxisPolarity", "Negative towards sample"

PIXEL_TYPE = "PixelType"  # the property by which most adapters choose between grey and colour

_FREE_RUNNING_ADAPTERS = "AmScope", "OpenCVgrabber"
_AUTOMATIC = re.compile(r"(?=.*auto)(?=.*(expo|gain|white|balance|black))(?!.*(target|limit))")
_OFF = {
    "1": "0",
    "true": "False",
    "yes": "No",
    "on": "Off",
    "once": "Off",
    "continuous": "Off",
    "auto": "Manual",
    "enabled": "Disabled",
}


def check_focus_direction(core: UniMMCore, rig: Rig) -> None:
    """Refuse a rig file that would retract toward the slide, as far as the drive can tell."""
    label, focus = rig.devices.focus, rig.focus
    with device_errors(label):
        stated_sign = int(core.getFocusDirection(label))
        is_asi = core.getDeviceLibrary(label) == "ASIStage" or (
            core.hasProperty(label, POLARITY)
            and core.getProperty(label, POLARITY) == NEGATIVE_IS_NEARER
        )
    danger = "As it stands, retracting would drive the objective toward the slide."
    if stated_sign == -focus.toward_slide:
        truth = str(stated_sign > 0).lower()
        raise FocusDirectionError(
            f"focus.larger_is_nearer: the FocusDirection of {label!r}, from the .cfg file or its "
            f"adapter, says that a larger z is {'nearer to' if stated_sign > 0 else 'further from'}"
            f" the slide. {danger} Set larger_is_nearer = {truth} and measure focus.limits_um and "
            "focus.retract_um again, or correct FocusDirection."
        )
    if is_asi and not stated_sign and "larger_is_nearer" not in focus.model_fields_set:
        raise InputError(
            "focus.larger_is_nearer: is missing, and on an ASI controller a larger z is normally "
            f"further from the slide. {danger} Set larger_is_nearer = false and measure "
            "focus.limits_um and focus.retract_um again. Set it to true only if you have seen "
            "that this drive runs the other way."
        )


def travel_um(core: UniMMCore, rig: Rig) -> dict[str, tuple[float, float]]:
    """Return the lowest and highest position of each axis whose drive states them."""
    travel = {}
    for axis, name in TRAVEL.items():
        label = rig.devices.focus if axis == "z" else rig.devices.xy_stage
        with device_errors(label):
            if core.hasProperty(label, name) and core.hasPropertyLimits(label, name):
                travel[axis] = (
                    core.getPropertyLowerLimit(label, name),
                    core.getPropertyUpperLimit(label, name),
                )
    return travel


def runs_free(core: UniMMCore, camera: str) -> bool:
    """Say whether a camera is known to stream frames. Others may be found to do so later."""
    library = core.getDeviceLibrary(camera)
    return library in _FREE_RUNNING_ADAPTERS or core.hasProperty(camera, RUNS_FREE)


def turn_automatics_off(core: UniMMCore, camera: str) -> list[str]:
    """Turn off automatic exposure, gain and white balance, and return the properties changed.

    They would undo the calibration, and make a thick smear look like a thin one. Each maker
    names them differently: `ExposureAuto`, `Exposure Auto`, `Auto white balance`.
    """
    changed = []
    for name in core.getDevicePropertyNames(camera):
        if not _AUTOMATIC.match(name.lower()) or core.isPropertyReadOnly(camera, name):
            continue
        value = core.getProperty(camera, name)
        if (off := _off_for(value, core.getAllowedPropertyValues(camera, name))) is not None:
            with suppress(Exception):  # a mode may be locked; `doctor` then sees the effect
                core.setProperty(camera, name, off)
                changed.append(str(name))
    return changed


def _off_for(value: str | float, allowed: Sequence[str]) -> str | float | None:
    """Return the opposite of a value that means "on", spelt as the adapter spells it."""
    if not isinstance(value, str):  # a Python device may hold a number or a truth value
        return type(value)(0) if value == 1 else None
    if (off := _OFF.get(value.lower())) is None:
        return None
    usual = off.upper() if value.isupper() else off.lower() if value.islower() else off
    return next((each for each in allowed if each.lower() == off.lower()), usual)
