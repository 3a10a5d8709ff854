import threading
import time

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.drivers.pixels import Gain, Orientation
from smearscope.drivers.rig import Camera
from smearscope.drivers.usb_camera import open_usb_camera
from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import DeviceError, InputError
from tests.rigs import SMALL, simulated


@given(st.floats(-360, 360), st.booleans(), st.integers(-25, 25), st.integers(-25, 25))
def test_a_point_lands_where_the_stated_mirror_and_angle_put_it(angle_deg, mirrored, x, y):
    raw = np.zeros((120, 200, 3), np.uint8)
    raw[59 + y : 61 + y, 99 + x : 101 + x] = 255
    orient = Orientation(Camera(mirrored=mirrored, angle_deg=angle_deg), (200, 120))
    frame = orient(raw)[..., 0]
    assert frame.shape[::-1] == orient.frame_px
    wanted = complex(-x if mirrored else x, y) * np.exp(1j * np.radians(angle_deg))
    if max(abs(wanted.real), abs(wanted.imag)) < min(frame.shape) / 2 - 3:
        found = (
            np.average(np.argwhere(frame), 0, frame[frame > 0]) - (np.array(frame.shape) - 1) / 2
        )
        assert found == pytest.approx((wanted.imag, wanted.real), abs=0.2)


def test_a_gain_keeps_clipped_pixels_clipped():
    pixels = np.array([[[255, 100, 0]] * 64] * 64, np.uint8)
    corrected = Gain(np.full((2, 2, 3), 1.3), (64, 64))(pixels)
    assert corrected.mean(axis=(0, 1)) == pytest.approx((255, 130, 0), abs=0.5)


def test_a_camera_that_hangs_is_given_up():
    with simulated(SMALL, {"timing": {"timeout_s": 0.05}, "stage": {}}) as (microscope, bench):
        release = threading.Event()
        bench.expose = lambda exposure_ms: release.wait() and 0
        for _ in range(2):
            with pytest.raises(DeviceError, match="gave no frame"):
                microscope.snap()
        release.set()


class Capture:
    """A free-running camera with four frames queued. Each frame's blue is its number."""

    def __init__(self, index, backend):
        self.index, self.number, self.settings = index, 0, {}

    def isOpened(self):  # noqa: N802
        return self.index == 0

    def set(self, key, value):
        self.settings[key] = value

    def get(self, key):
        return min(self.settings[key], 64)

    def grab(self):
        self.number += 1
        time.sleep(0.01 * (self.number > 4))

    def read(self):
        self.grab()
        return self.number < 20, np.full((48, 64, 3), (self.number, 0, 200), np.uint8)

    def release(self):
        pass


def test_a_usb_camera_gives_fresh_rgb_frames_or_an_error(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr("smearscope.drivers.usb_camera._QUEUED_WITHIN_S", 0.009)
    frame = np.empty((48, 64, 3), np.uint8)
    with open_usb_camera(UsbSettings(frame_px=(64, 48))) as camera:
        camera.snap(frame)
        assert frame[0, 0, 0] == 200 and frame[0, 0, 2] > 5
        camera._capture.number = 20
        with pytest.raises(DeviceError, match="no frame"):
            camera.snap(frame)
    with pytest.raises(InputError, match=r"offers \[64, 48\]"):
        open_usb_camera(UsbSettings(frame_px=(1920, 48))).__enter__()
    with pytest.raises(DeviceError, match="did not open"):
        open_usb_camera(UsbSettings(index=1, frame_px=(64, 48))).__enter__()
