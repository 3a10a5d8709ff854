"""Fetches raw frames from a camera's adapter, with a time limit, and detects repeated frames."""

from collections.abc import Callable
from concurrent.futures import Future, wait

import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.clock import Clock
from smearscope.drivers.waiting import call_in_thread, device_errors
from smearscope.errors import DeviceError

POLL_S = 0.004  # between two requests to a camera that has no new frame
_TRIES = 3
_HUNG_TIMEOUTS = 6  # times the usual time-out, before a camera is given up as hung
_LONGEST_READOUT_S = 1
_BUSY_POLL_S = 0.001
_SAMPLED = np.s_[::16, ::16]


class LostFrameError(Exception):
    """A frame was lost, and the microscope has moved on since it was exposed."""


class Grabber:
    """Fetches raw frames from one camera, and keeps count of how it behaves."""

    def __init__(self, core: UniMMCore, label: str, clock: Clock, timeout_s: float) -> None:
        self.frames = 0  # fetched so far, including those that were discarded
        self.repeated = False  # the latest frame was the one before it again
        self.waits = 0  # times that a new frame took more than one further request
        self.frozen = True  # every frame so far has been the same
        self.noisy = False  # two exposures of one view have been seen to differ
        self._core, self._label, self._clock, self._timeout_s = core, label, clock, timeout_s
        self._sample = self._still_values = np.empty(0)
        self._busy_until_read = False
        self._call_under_way: Future | None = None

    def grab(self, meanwhile: Callable[[], None] | None = None) -> np.ndarray:
        """Return whatever frame the adapter gives. `meanwhile` runs during its readout."""
        for _ in range(_TRIES):
            step = self._call(self._core.snapImage)
            if step.exception():
                continue
            try:
                if meanwhile:
                    meanwhile()
                self._wait_for_readout()
            finally:  # FLIR's and Hamamatsu's adapters refuse to snap until a frame is fetched
                step = self._call(lambda: self._core.getImage(fix=False))
            if not step.exception():
                break
            if meanwhile:
                raise LostFrameError
        with device_errors(self._label):
            raw = step.result()
        self.frames += 1
        before, self._sample = self._sample, raw[_SAMPLED].copy()
        self.repeated = np.array_equal(before, self._sample)
        self.frozen &= self.repeated or self.frames == 1
        return raw

    def grab_new(self, meanwhile: Callable[[], None] | None = None) -> np.ndarray:
        """Return a frame that has not been handed over before.

        An adapter gives its old buffer, and no error, when a grab fails or when a free-running
        camera has not finished its next frame. Noise makes any two real exposures differ.
        """
        deadline_s, raw, tries = self._clock.now_s() + self._timeout_s, self.grab(meanwhile), 1
        while self._is_old_buffer() and (self.noisy or tries == 1):
            if meanwhile:
                raise LostFrameError
            if tries >= _TRIES and self._clock.now_s() > deadline_s:
                raise self.frozen_error()
            self._clock.sleep(POLL_S)
            raw, tries = self.grab(), tries + 1
        self.waits += tries > 2
        return raw

    def note_noise(self) -> None:
        """Learn whether frames have noise. Nothing may have moved since the last call."""
        now, before = _values(self._sample), self._still_values
        if now.shape == before.shape:
            self.noisy |= bool(min(np.mean(now > before), np.mean(now < before)) > 0.02)
        self._still_values = now

    def reset_noise_reference(self) -> None:
        """Forget the last still frame, because the view is about to change."""
        self._still_values = np.empty(0)

    def frozen_error(self) -> DeviceError:
        """Return the error to raise when the camera gives no new frames."""
        return DeviceError(
            f"The camera {self._label!r} keeps giving the same frame, as its adapter does when no "
            "new one arrives. Check the camera's cable and power, and that it is not set to wait "
            "for a trigger."
        )

    def check_alive(self) -> None:
        """Raise if an earlier call to the adapter has still not returned."""
        if self._call_under_way and not self._call_under_way.done():
            waited_s = _HUNG_TIMEOUTS * self._timeout_s
            raise DeviceError(
                f"Device {self._label!r} gave no frame within {waited_s:.0f} s. "
                "Unplug it, plug it in again, and restart Smearscope."
            )

    def _is_old_buffer(self) -> bool:
        """Say whether the last frame was a repeat. Black or clipped frames are equal by nature."""
        if not self.repeated:
            return False
        values = _values(self._sample)
        return bool(np.mean((values > values.min()) & (values < values.max())) > 0.05)

    def _wait_for_readout(self) -> None:
        """Wait while the camera is busy, unless that ends only when the frame is fetched."""
        deadline_s = self._clock.now_s() + _LONGEST_READOUT_S
        with device_errors(self._label):
            while not self._busy_until_read and self._core.deviceBusy(self._label):
                self._busy_until_read = self._clock.now_s() > deadline_s
                self._clock.sleep(_BUSY_POLL_S)

    def _call(self, call: Callable[[], object]) -> Future:
        self.check_alive()
        self._call_under_way = call_in_thread(call)
        wait([self._call_under_way], _HUNG_TIMEOUTS * self._timeout_s)
        self.check_alive()
        return self._call_under_way


def _values(sample: np.ndarray) -> np.ndarray:
    """Unpack the colours that a C++ adapter holds in one integer."""
    return sample.view(f"u{sample.itemsize // 4}") if sample.itemsize >= 4 else sample
