"""Takes up-to-date, colour-corrected frames from the microscope's camera."""

from collections.abc import Callable

import cv2
import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.adapters import PIXEL_TYPE, runs_free, turn_automatics_off
from smearscope.drivers.clock import Clock
from smearscope.drivers.grabber import Grabber
from smearscope.drivers.lag import Change, Lag, LagMeter, skip_stale
from smearscope.drivers.pixels import Gain, Orientation, to_rgb8
from smearscope.drivers.rig import Objective, Rig
from smearscope.drivers.waiting import device_errors
from smearscope.errors import InputError

DARK_DN = 20
_CLIPPED_DN = 245
_VIEW_PX = (96, 64)
_ASSUMED_LAG = Lag(seconds=0.3, frames=5)  # of a streaming camera, until it can be measured
_QUICK_PAUSES_S = (0.011, 0.023)  # so that trials meet a stream at different phases


class Camera:
    """The main camera. It measures its own lag, and skips frames that are out of date."""

    def __init__(self, core: UniMMCore, rig: Rig, clock: Clock) -> None:
        self.objective: Objective | None = None  # the last one given to `set_objective`
        self._core, self._clock = core, clock
        self._label = label = rig.devices.camera
        self._timeout_s = rig.timing.timeout_s
        self.grabber = Grabber(core, label, clock, self._timeout_s)
        with device_errors(label):
            if rig.camera.pixel_type:
                core.setProperty(label, PIXEL_TYPE, rig.camera.pixel_type)
            self.sensor_px: tuple[int, int] = (core.getImageWidth(), core.getImageHeight())
            self._bit_depth = rig.camera.bit_depth or core.getImageBitDepth()
            in_colour = core.getNumberOfComponents() >= 3
            self.automatics_turned_off = turn_automatics_off(core, label)
            self._exposure_ms = self._lag_exposure_ms = float(core.getExposure())
            self._runs_free = self.lag_is_assumed = runs_free(core, label)
        self.lag = _ASSUMED_LAG if self._runs_free else Lag()
        self.obeys_exposure: bool | None = None  # None until it has been tried
        self.lag_is_checked_in_motion = False
        self._view = np.empty(0)
        if in_colour and rig.camera.bayer:
            raise InputError(f"camera.bayer: {self._label!r} gives RGB already; remove this key")
        if not (in_colour or rig.camera.bayer):
            raise InputError(
                f"devices.camera: {self._label!r} gives monochrome frames. Ziehl-Neelsen "
                "bacilli are told from debris by their red colour, so the camera must give RGB; "
                "check its pixel type in the .cfg file, or set camera.bayer for a raw colour camera"
            )
        self.configure(rig)

    @property
    def frames(self) -> int:
        """Return the number of frames fetched so far, including those that were discarded."""
        return self.grabber.frames

    @property
    def may_hide_lag(self) -> bool:
        """Say whether the camera may have a lag that only moves of the stage can reveal."""
        streams = self.grabber.waits > 0 and not self.lag
        return self.lag_is_assumed or streams or not self.obeys_exposure

    def configure(self, rig: Rig) -> None:
        """Apply the rig's Bayer pattern and orientation, and drop the flat-field correction."""
        self._bayer = rig.camera.bayer
        self._orient = Orientation(rig.camera, self.sensor_px)
        self._gain: Gain | None = None
        self.frame_px = self._orient.frame_px

    def set_objective(self, objective: Objective) -> None:
        """Use an objective's exposure and flat-field correction for the next frames."""
        self.objective = objective
        self._gain = Gain(np.array(objective.gain), self.sensor_px) if objective.gain else None
        self.expose_for(objective.exposure_ms)

    def expose_for(self, exposure_ms: float) -> None:
        """Set the exposure, and skip any frames that were begun with the old one."""
        self._set_exposure(exposure_ms)
        if self.lag and exposure_ms != self._exposure_ms:  # let the frames under way pass
            self._skip_stale()
        self._exposure_ms = exposure_ms

    def take(self, meanwhile: Callable[[], None] | None = None) -> np.ndarray:
        """Return a frame exposed after this call. `meanwhile` runs once its exposure is over."""
        if self.lag:
            self._skip_stale()
        if self.lag or self._runs_free:  # such an adapter may pick its frame as late as getImage
            raw = self.grabber.grab_new()
            if meanwhile:
                meanwhile()
        else:
            raw = self.grabber.grab_new(meanwhile)
        pixels = to_rgb8(raw, self._bit_depth, self._bayer)
        return self._orient(self._gain(pixels) if self._gain else pixels)

    def still_view(self) -> np.ndarray:
        """Return a thumbnail of a new frame. Nothing may have moved since the last one."""
        if self.lag:
            self._skip_stale()
        self._view = self._thumbnail(self.grabber.grab_new())
        self.grabber.note_noise()
        return self._view

    def check_lag(self, until_s: float) -> None:
        """Change the exposure, and measure the lag unless the very next frame shows the change.

        Call it after `still_view`, with the lamp on. It makes one trial, and more if they fit
        before `until_s`, so a camera without lag pays for one frame at most.
        """
        lit = self._view
        if self.obeys_exposure is not None or lit.max() < DARK_DN / 2:
            return
        factor = 4 if lit.max() < 2 * DARK_DN else 1 / 40 if lit.mean() > _CLIPPED_DN else 1 / 8

        def change(changed: bool) -> None:
            self._set_exposure(self._exposure_ms * (factor if changed else 1))

        try:
            if not self._runs_free and self._shows_at_once(change, factor, until_s):
                lag: Lag | None = Lag()
            else:
                meter = LagMeter(self.grabber, self._clock, self._grab_still_view)
                lag = meter.measure(change, lit, least_dn=0.2 * float(lit.mean()))
        finally:
            change(False)
        self.obeys_exposure = lag is not None
        if lag is not None:
            # The shorter exposure ends sooner than the one that it stands for.
            self._adopt(Lag(lag.seconds + bool(lag) * self._exposure_ms / 1000, lag.frames))
        if self.lag:
            self._skip_stale()

    def measure_lag(self, move: Change, hidden_s: float) -> None:
        """Measure the lag by moving the stage.

        `hidden_s` is the part of the lag that passes unseen while the stage settles.
        """
        self._view = before = self._thumbnail(self.grabber.grab())
        lag = LagMeter(self.grabber, self._clock, self._grab_view).measure(move, before)
        if lag is not None:
            streams = bool(lag) or self._runs_free or self.grabber.waits > 0
            self._adopt(Lag(lag.seconds + streams * hidden_s, lag.frames))
            self.lag_is_checked_in_motion = True

    def take_with(self, label: str) -> np.ndarray:
        """Return one frame from another camera, grey or RGB."""
        with device_errors(label):
            try:
                make_current(self._core, label)
                raw = Grabber(self._core, label, self._clock, self._timeout_s).grab()
                return np.asarray(self._core.fixImage(raw) if raw.itemsize >= 4 else raw)
            finally:
                make_current(self._core, self._label)

    def _shows_at_once(self, change: Change, factor: float, until_s: float) -> bool:
        lit_dn, started_s = float(self._view.mean()), self._clock.now_s()
        for trials, pause_s in enumerate((0, *_QUICK_PAUSES_S)):
            trial_s = (self._clock.now_s() - started_s) / max(trials, 1)
            if trials and self._clock.now_s() + pause_s + trial_s > until_s:
                break
            self._clock.sleep(pause_s)
            change(changed := trials % 2 == 0)
            ratio = float(self._grab_view().mean()) / lit_dn
            if (ratio > 2 if factor > 1 else ratio < 0.8) != changed:
                return False
        return True

    def _adopt(self, lag: Lag) -> None:
        known = Lag() if self.lag_is_assumed else self.lag
        self.lag = Lag(max(lag.seconds, known.seconds), max(lag.frames, known.frames))
        self.lag_is_assumed, self._lag_exposure_ms = False, self._exposure_ms

    def _skip_stale(self) -> None:
        """Discard old frames, allowing for an exposure longer than the lag was measured with."""
        longer_s = 2 * max(self._exposure_ms - self._lag_exposure_ms, 0) / 1000
        skip_stale(self.grabber, self._clock, Lag(self.lag.seconds + longer_s, self.lag.frames))

    def _grab_view(self) -> np.ndarray:
        raw = self.grabber.grab()
        if not self.grabber.repeated:
            self._view = self._thumbnail(raw)
        return self._view

    def _grab_still_view(self) -> np.ndarray:
        view = self._grab_view()
        self.grabber.note_noise()
        return view

    def _thumbnail(self, raw: np.ndarray) -> np.ndarray:
        pixels = to_rgb8(raw, self._bit_depth, self._bayer)
        return cv2.resize(pixels, _VIEW_PX, interpolation=cv2.INTER_AREA).astype(np.float32)

    def _set_exposure(self, exposure_ms: float) -> None:
        self.grabber.check_alive()
        with device_errors(self._label):
            self._core.setExposure(self._label, exposure_ms)


def make_current(core: UniMMCore, label: str) -> None:
    """Make a camera the one that the core takes frames from."""
    core.setCameraDevice("")  # a C++ camera cannot become current while a Python one is
    core.setCameraDevice(label)
