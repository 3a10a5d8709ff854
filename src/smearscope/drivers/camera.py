"""A camera that gives a fresh, corrected frame or an error."""

from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.pixels import Gain, Orientation, to_rgb8
from smearscope.drivers.rig import Objective, Rig
from smearscope.drivers.waiting import Waiter, apart, blaming
from smearscope.errors import DeviceError, InputError

_TRIES = 3
_PATIENCE = 6  # times the usual time-out, before a camera is given up as hung
_MOST_LAG = 4
_SAMPLED = np.s_[::16, ::16]


class LostFrameError(Exception):
    """The frame did not come, and the microscope has moved on since its exposure."""


class Camera:
    def __init__(self, core: UniMMCore, rig: Rig, waiter: Waiter) -> None:
        self.frames = 0  # exposures so far, wanted or not
        self.lag = 0  # frames exposed before the one asked for, which the adapter hands out first
        self.objective: Objective | None = None  # the one that it was last set for
        self._core, self._wait = core, waiter
        self._label = rig.devices.camera
        self._last = np.empty(0)
        self._patience_s = _PATIENCE * rig.timing.timeout_s
        self._snapping: Future | None = None
        with blaming(self._label):
            self.sensor_px: tuple[int, int] = (core.getImageWidth(), core.getImageHeight())
            self._bit_depth = rig.camera.bit_depth or core.getImageBitDepth()
            in_colour = core.getNumberOfComponents() >= 3
        if in_colour and rig.camera.bayer:
            raise InputError(f"camera.bayer: {self._label!r} gives RGB already; remove this key")
        if not (in_colour or rig.camera.bayer):
            raise InputError(
                f"devices.camera: {self._label!r} gives monochrome frames. Ziehl-Neelsen "
                "bacilli are told from debris by their red colour, so the camera must give RGB; "
                "check its pixel type in the .cfg file, or set camera.bayer for a raw colour camera"
            )
        self.configure(rig)

    def configure(self, rig: Rig) -> None:
        self._bayer = rig.camera.bayer
        self._orient = Orientation(rig.camera, self.sensor_px)
        self._gain: Gain | None = None
        self.frame_px = self._orient.frame_px

    def look_through(self, objective: Objective) -> None:
        self.objective = objective
        self._gain = Gain(np.array(objective.gain), self.sensor_px) if objective.gain else None
        self.expose_for(objective.exposure_ms)

    def expose_for(self, exposure_ms: float) -> None:
        self._check_alive()
        with blaming(self._label):
            self._core.setExposure(self._label, exposure_ms)

    def take(self, meanwhile: Callable[[], None] | None = None) -> np.ndarray:
        """`meanwhile` runs once the exposure is over, while the sensor is read out."""
        for _ in range(self.lag):
            self._raw()
        before, raw = self._last, self._raw(meanwhile)
        # Noise makes any two exposures differ: an adapter that lost a frame has repeated one.
        if np.array_equal(before, self._last) and np.ptp(before):
            if meanwhile:
                raise LostFrameError
            raw = self._raw()
        pixels = to_rgb8(raw, self._bit_depth, self._bayer)
        return self._orient(self._gain(pixels) if self._gain else pixels)

    def brightness_dn(self) -> float:
        return float(self.take()[_SAMPLED].mean())

    def measure_lag(self, exposure_ms: float, lit_dn: float) -> None:
        """Count the frames that it takes for a shorter exposure to show."""
        self.lag = 0
        self.expose_for(exposure_ms / 8)
        before = self.frames  # and not the calls, since `take` retakes a repeated frame
        if any(self.brightness_dn() < 0.8 * lit_dn for _ in range(_MOST_LAG + 1)):
            self.lag = self.frames - before - 1
        self.expose_for(exposure_ms)

    def take_with(self, label: str) -> np.ndarray:
        """One frame from another camera, grey or RGB."""
        core = self._core
        with blaming(label):
            try:
                make_current(core, label)
                core.snapImage()
                return np.asarray(core.getImage())
            finally:
                make_current(core, self._label)

    def _check_alive(self) -> None:
        if self._snapping and not self._snapping.done():
            raise DeviceError(
                f"Device {self._label!r} gave no frame within {self._patience_s:.0f} s. "
                "Unplug it, plug it in again, and restart Smearscope."
            )

    def _call(self, call: Callable[[], object]) -> Future:
        self._check_alive()
        self._snapping = apart(call)
        wait([self._snapping], self._patience_s)
        self._check_alive()
        return self._snapping

    def _raw(self, meanwhile: Callable[[], None] | None = None, tries: int = _TRIES) -> np.ndarray:
        step = self._call(self._core.snapImage)
        if not step.exception():
            if meanwhile:
                meanwhile()
            self._wait(self._label, "read its frame out", lambda: True)
            step = self._call(lambda: self._core.getImage(fix=False))
            if step.exception() and meanwhile:
                raise LostFrameError
        if step.exception() and tries > 1:
            return self._raw(meanwhile, tries - 1)
        with blaming(self._label):
            raw = step.result()
        self.frames += 1
        self._last = raw[_SAMPLED].copy()
        return raw


def make_current(core: UniMMCore, label: str) -> None:
    core.setCameraDevice("")  # a C++ camera cannot become current while a Python one is
    core.setCameraDevice(label)
