"""The one way to move and expose. Limits, waits and read-backs are enforced here."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.clock import Clock
from smearscope.drivers.rig import Objective, Rig
from smearscope.errors import DeviceError, InputError, SmearscopeError

_POLL_S = 0.001  # the core's own waits poll ten times more slowly
_SLOWEST_XY_UM_S = 500
_SLOWEST_Z_UM_S = 50
_LEVEL_TRAVEL_UM = 5  # a larger change of height is never made while the slide moves


@dataclass(frozen=True)
class Frame:
    """RGB bytes, and where the stage said it was just before the exposure."""

    number: int
    pixels: np.ndarray
    x_um: float
    y_um: float
    z_um: float
    time_s: float


class Microscope:
    def __init__(self, core: UniMMCore, rig: Rig, clock: Clock) -> None:
        self.rig = rig
        self.clock = clock
        self.slide_is_oiled = False
        self._core = core
        self._labels = rig.devices
        self._frames = 0
        self._z_target_um: float | None = None
        with _blaming(self._labels.camera):
            self.frame_px: tuple[int, int] = (core.getImageWidth(), core.getImageHeight())
            self._bit_depth = rig.camera.bit_depth or core.getImageBitDepth()
            in_colour = core.getNumberOfComponents() >= 3
        if not in_colour:
            raise InputError(
                f"devices.camera: {self._labels.camera!r} gives monochrome frames. Ziehl-Neelsen "
                "bacilli are told from debris by their red colour, so the camera must give RGB; "
                "check its pixel type in the .cfg file"
            )

    def xy_um(self) -> tuple[float, float]:
        with _blaming(self._labels.xy_stage):
            x_um, y_um = self._core.getXYPosition(self._labels.xy_stage)
        return float(x_um), float(y_um)

    def z_um(self) -> float:
        with _blaming(self._labels.focus):
            return float(self._core.getPosition(self._labels.focus))

    def move(self, x_um: float, y_um: float, z_um: float | None = None) -> None:
        """Travel at the safer of the two heights, and return once settled at the target."""
        x0, y0, x1, y1 = self.rig.xy_limits_um
        if not (x0 <= x_um <= x1 and y0 <= y_um <= y1):
            raise DeviceError(
                f"Refused to move to ({x_um:.0f}, {y_um:.0f}) um, outside the limits."
            )
        approach_um = 0.0
        if z_um is not None:
            self._check_height(z_um)
            approach_um = (z_um - self.z_um()) * self.rig.focus.toward_slide
            if approach_um < -_LEVEL_TRAVEL_UM:
                self.focus(z_um)
        stage, label = self.rig.stage, self._labels.xy_stage
        travel_s = math.dist(self.xy_um(), (x_um, y_um)) / _SLOWEST_XY_UM_S
        with _blaming(label):
            self._core.setXYPosition(label, x_um, y_um)
        if z_um is not None and abs(approach_um) <= _LEVEL_TRAVEL_UM:
            self.focus(z_um)
        self._wait(
            label,
            f"reach ({x_um:.0f}, {y_um:.0f}) um",
            lambda: math.dist(self.xy_um(), (x_um, y_um)) <= stage.tolerance_um,
            travel_s,
        )
        self.clock.sleep(stage.settle_ms / 1000)
        if z_um is not None and approach_um > _LEVEL_TRAVEL_UM:
            self.focus(z_um)

    def focus(self, z_um: float) -> None:
        """Always finish by moving toward the slide, so that backlash is the same every time."""
        self._check_height(z_um)
        focus = self.rig.focus
        last_um = self._z_target_um
        if focus.overshoot_um and (last_um is None or (z_um - last_um) * focus.toward_slide < 0):
            self._drive_z(focus.clip(z_um - focus.overshoot_um * focus.toward_slide))
        self._drive_z(z_um)
        self.clock.sleep(focus.settle_ms / 1000)

    def retract(self) -> None:
        self._drive_z(self.rig.focus.retract_um)

    def select(self, objective: Objective) -> None:
        """Retract, verify it, then turn the turret."""
        if self.slide_is_oiled and objective.immersion != "oil":
            raise DeviceError(f"Refused to bring the dry {objective.label} over an oiled slide.")
        self.retract()
        label = self._labels.turret
        with _blaming(label):
            if self._core.getStateLabel(label) != objective.label:
                self._core.setStateLabel(label, objective.label)
        self._wait(
            label,
            f"turn to {objective.label}",
            lambda: self._core.getStateLabel(label) == objective.label,
        )
        with _blaming(self._labels.camera):
            self._core.setExposure(self._labels.camera, objective.exposure_ms)

    def light(self, on: bool) -> None:
        label = self._labels.lamp
        with _blaming(label):
            self._core.setShutterOpen(label, on)
        self._wait(label, "switch", lambda: bool(self._core.getShutterOpen(label)) == on)
        if on:
            self.clock.sleep(self.rig.timing.lamp_warmup_ms / 1000)

    def snap(self) -> Frame:
        (x_um, y_um), z_um, time_s = self.xy_um(), self.z_um(), self.clock.now_s()
        with _blaming(self._labels.camera):
            self._core.snapImage()
            pixels = _to_rgb8(self._core.getImage(fix=False), self._bit_depth)
        self._frames += 1
        return Frame(self._frames, pixels, x_um, y_um, z_um, time_s)

    def park(self) -> None:
        """Leave the slide free to be taken out, and the lamp off."""
        try:
            self.retract()
        finally:
            self.light(False)

    def _check_height(self, z_um: float) -> None:
        low_um, high_um = self.rig.focus.limits_um
        if not low_um <= z_um <= high_um:
            raise DeviceError(f"Refused to focus at {z_um:.1f} um, outside the limits.")

    def _drive_z(self, z_um: float) -> None:
        label = self._labels.focus
        travel_s = abs(z_um - self.z_um()) / _SLOWEST_Z_UM_S
        self._z_target_um = z_um
        with _blaming(label):
            self._core.setPosition(label, z_um)
        self._wait(
            label,
            f"reach {z_um:.1f} um",
            lambda: abs(self.z_um() - z_um) <= self.rig.focus.tolerance_um,
            travel_s,
        )

    def _wait(
        self, label: str, goal: str, arrived: Callable[[], bool], travel_s: float = 0
    ) -> None:
        """Some adapters drop their busy flag early, so the read-back has to agree as well."""
        allowed_s = self.rig.timing.timeout_s + travel_s
        deadline_s = self.clock.now_s() + allowed_s
        with _blaming(label):
            while self._core.deviceBusy(label) or not arrived():
                if self.clock.now_s() > deadline_s:
                    raise DeviceError(
                        f"Device {label!r} did not {goal} within {allowed_s:.0f} s. "
                        "Check that it is powered and that nothing blocks it."
                    )
                self.clock.sleep(_POLL_S)


@contextmanager
def _blaming(label: str) -> Iterator[None]:
    """A Python device may raise anything at all."""
    try:
        yield
    except SmearscopeError:
        raise
    except Exception as error:
        raise DeviceError(f"Device {label!r} reported an error: {error}") from error


def _to_rgb8(raw: np.ndarray, bit_depth: int) -> np.ndarray:
    if raw.ndim == 2:  # a C++ adapter packs B, G, R and A into one integer
        raw = raw.view(f"u{raw.itemsize // 4}").reshape(*raw.shape, 4)
    if raw.shape[2] == 4:
        raw = cv2.cvtColor(raw, cv2.COLOR_BGRA2RGB)
    if raw.dtype == np.uint8:
        return raw
    return cv2.convertScaleAbs(raw, alpha=255 / (2**bit_depth - 1))
