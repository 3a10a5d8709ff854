"""Presents a USB (UVC) colour camera, read through OpenCV, as a Micro-Manager device."""

import math
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import DTypeLike
from pymmcore_plus.experimental.unicore import SimpleCameraDevice

from smearscope.drivers.adapters import RUNS_FREE
from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import DeviceError, InputError


class UsbCamera(SimpleCameraDevice):
    """A free-running camera whose frames come from an open OpenCV capture."""

    def __init__(self, capture: cv2.VideoCapture, frame_px: tuple[int, int]) -> None:
        self._capture, self._frame_px, self._exposure_ms = capture, frame_px, 10.0
        super().__init__()
        self.register_property(RUNS_FREE, default_value=1, is_read_only=True)

    def get_exposure(self) -> float:
        return self._exposure_ms

    def set_exposure(self, exposure: float) -> None:
        self._exposure_ms = float(exposure)
        # DirectShow counts in powers of two of a second, and Video4Linux in tenths of a ms.
        on_windows = sys.platform == "win32"
        value = (
            math.log2(self._exposure_ms / 1000) if on_windows else max(10 * self._exposure_ms, 1)
        )
        self._capture.set(cv2.CAP_PROP_EXPOSURE, round(value))

    def sensor_shape(self) -> tuple[int, int, int]:
        return self._frame_px[1], self._frame_px[0], 3

    def dtype(self) -> DTypeLike:
        return np.uint8

    def snap(self, buffer: np.ndarray) -> Mapping:
        """Give the next frame of the stream, however old. Stale ones are skipped by the caller."""
        cv2.cvtColor(read_bgr(self._capture), cv2.COLOR_BGR2RGB, buffer)
        return {}


def read_bgr(capture: cv2.VideoCapture) -> np.ndarray:
    """Return a camera's next frame.

    With DirectShow, `grab` only checks the cable and `retrieve` takes the frame. `read` does
    both, but hides a time-out behind a buffer that was never filled.
    """
    done, pixels = capture.retrieve() if capture.grab() else (False, np.empty(0))
    if not done:
        raise DeviceError("The USB camera gave no frame. Check its cable.")
    return pixels


@contextmanager
def open_usb_camera(settings: UsbSettings) -> Iterator[UsbCamera]:
    """Open the camera at the stated frame size, with its automatic modes off."""
    with open_capture(settings) as capture:
        capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, 0 if sys.platform == "win32" else 1)  # manual
        capture.set(cv2.CAP_PROP_AUTO_WB, 0)
        yield UsbCamera(capture, settings.frame_px)


@contextmanager
def open_capture(settings: UsbSettings) -> Iterator[cv2.VideoCapture]:
    """Open the camera at the stated frame size."""
    on_windows = sys.platform == "win32"
    capture = cv2.VideoCapture(settings.index, cv2.CAP_DSHOW if on_windows else cv2.CAP_ANY)
    try:
        if not capture.isOpened():
            raise DeviceError(
                f"USB camera {settings.index} did not open. Check its cable, "
                "and close other programs that use it."
            )
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        for side, wanted_px in zip(sides, settings.frame_px, strict=True):
            capture.set(side, wanted_px)
        # Another size may be a crop or a reduction, and so another pixel size.
        if (given_px := tuple(round(capture.get(side)) for side in sides)) != settings.frame_px:
            raise InputError(f"usb_camera.frame_px: the camera offers {list(given_px)} instead")
        yield capture
    finally:
        capture.release()
