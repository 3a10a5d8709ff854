import threading

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.drivers.adapters import turn_automatics_off
from smearscope.drivers.core import Core
from smearscope.drivers.pixels import Gain, Orientation
from smearscope.drivers.rig import Camera
from smearscope.drivers.usb_camera import UsbCamera, open_usb_camera
from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import DeviceError, InputError
from testkit.rigs import (
    SMALL,
    TINY,
    AutomaticOperator,
    faults,
    instrument_of,
    rig_table,
    simulated,
    stream,
)
from tests.drivers.test_contract import assert_frames_are_current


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
        bench.expose = lambda: release.wait() and 0
        for _ in range(2):
            with pytest.raises(DeviceError, match="gave no frame"):
                microscope.snap()
        release.set()


class Capture:
    """OpenCV's capture, over the simulator's camera."""

    def __init__(self, bench, direct_show):
        self.bench, self.direct_show, self.settings, self.timed_out = bench, direct_show, {}, False

    def isOpened(self):  # noqa: N802
        return self.bench is not None

    def set(self, key, value):
        self.settings[key] = value
        if key == cv2.CAP_PROP_EXPOSURE:
            self.bench.set_exposure(2**value * 1000 if value < 0 else value / 10, False)

    def get(self, key):
        return min(self.settings[key], 640)

    def grab(self):
        self.grabbed = None if self.direct_show else self.bench.expose()
        return True

    def retrieve(self):
        pixels = self.bench.expose() if self.direct_show else self.grabbed
        return not self.timed_out, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)

    def release(self):
        pass


@pytest.mark.parametrize(("direct_show", "gives"), [(True, "next"), (False, "oldest")])
def test_a_usb_camera_gives_current_rgb_frames_or_an_error(
    monkeypatch, tmp_path, direct_show, gives
):
    with instrument_of(rig_table(TINY, stream(gives=gives)), tmp_path) as instrument:
        bench, devices = instrument.simulation.bench, instrument.simulation.devices()
        capture = Capture(bench, direct_show)
        monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)
        with open_usb_camera(UsbSettings(frame_px=bench.settings.frame_px)) as camera:
            instrument.simulation.devices = lambda: devices | {"Camera": camera}
            microscope = instrument.microscope(AutomaticOperator())
            assert_frames_are_current(microscope, bench)
            assert not microscope.camera.lag_is_assumed
            bench.expose = lambda: np.full((120, 160, 3), (200, 0, 0), np.uint8)
            camera.snap(frame := np.empty((120, 160, 3), np.uint8))
            assert frame[0, 0].tolist() == [200, 0, 0]
            capture.timed_out = True
            with pytest.raises(DeviceError, match="no frame"):
                microscope.snap()


def test_a_usb_camera_that_is_absent_or_of_another_size_is_refused(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", lambda index, _: Capture(index or None, False))
    with pytest.raises(InputError, match=r"offers \[640, 48\]"):
        open_usb_camera(UsbSettings(index=1, frame_px=(1920, 48))).__enter__()
    with pytest.raises(DeviceError, match="did not open"):
        open_usb_camera(UsbSettings(frame_px=(64, 48))).__enter__()


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [
        ("ExposureAuto", "1", "0"),
        ("GainAuto", "Continuous", "Off"),
        ("Exposure Auto", "Once", "Off"),
        ("Auto white balance", "ON", "OFF"),
        ("auto_exposure", True, False),
        ("ExposureAutoTarget", 1, 1),
        ("AutoShutter", "1", "1"),
    ],
)
def test_each_makers_automatic_settings_are_turned_off(name, on, off):
    core, camera = Core(), UsbCamera(None, (64, 48))
    allowed = (on, off) if isinstance(on, str) else None
    camera.register_property(name, default_value=on, allowed_values=allowed)
    core.loadPyDevice("Camera", camera)
    core.initializeDevice("Camera")
    assert turn_automatics_off(core, "Camera") == [name] * (on != off)
    assert core.getProperty("Camera", name) == off


def test_a_frame_is_fetched_even_if_the_move_during_its_readout_fails(monkeypatch):
    with simulated(TINY, faults(focus_sticks_after_moves=0)) as (microscope, _):
        fetched, fetch = [], microscope._core.getImage
        monkeypatch.setattr(microscope._core, "getImage", lambda **k: fetched.append(fetch(**k)))
        with pytest.raises(DeviceError, match="did not reach"):
            microscope.snap(lambda: microscope.focus(1200))
    assert len(fetched) == 1
