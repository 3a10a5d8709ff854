"""The camera of a microscope that has no motors, as a stream of frames."""

from collections.abc import Generator
from pathlib import Path

import cv2
import numpy as np

from smearscope.drivers.camera import make_current
from smearscope.drivers.clock import RealClock
from smearscope.drivers.core import load_devices
from smearscope.drivers.discovery import find_colour_mode
from smearscope.drivers.grabber import Grabber
from smearscope.drivers.pixels import to_rgb8
from smearscope.drivers.rig import Timing
from smearscope.drivers.usb_camera import open_capture, read_bgr
from smearscope.drivers.waiting import device_errors
from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import InputError

Frames = Generator[np.ndarray, None, None]  # RGB; closing it releases the camera


def usb_frames(settings: UsbSettings) -> Frames:
    """Stream from a USB camera, which keeps its own exposure and white balance."""
    with open_capture(settings) as capture:
        while True:
            yield cv2.cvtColor(read_bgr(capture), cv2.COLOR_BGR2RGB)


def micro_manager_frames(config: Path) -> Frames:
    """Stream from the camera of a .cfg file, at the exposure that the file gives it."""
    timeout_s = Timing().timeout_s
    with load_devices(config, None, timeout_s) as core:
        if not (label := core.getCameraDevice()):
            raise InputError(f"{config} names no default camera.")
        if not find_colour_mode(core, label).in_colour:
            raise InputError(f"{config}: the camera {label!r} must give RGB frames.")
        with device_errors(label):
            make_current(core, label)
            bit_depth = core.getImageBitDepth()
        grabber = Grabber(core, label, RealClock(), timeout_s)
        while True:
            yield np.ascontiguousarray(to_rgb8(grabber.grab_new(), bit_depth))
