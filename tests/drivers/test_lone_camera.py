from itertools import islice
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from smearscope.drivers.lone_camera import micro_manager_frames, usb_frames
from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import DeviceError


def test_a_cfg_file_with_only_a_camera_streams_rgb(tmp_path):
    (config := tmp_path / "camera.cfg").write_text(
        "Device,Hub,DemoCamera,DHub\nDevice,Camera,DemoCamera,DCam\nProperty,Core,Initialize,1\n"
    )
    frames = micro_manager_frames(config)
    assert [(each.shape, each.dtype) for each in islice(frames, 2)] == [((512, 512, 3), "u1")] * 2
    frames.close()


def test_an_unplugged_usb_camera_is_named_and_released(monkeypatch):
    capture = Mock(get=lambda key: 64, grab=Mock(side_effect=[True, False]))
    capture.retrieve.return_value = True, np.full((64, 64, 3), (0, 0, 200), np.uint8)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: capture)
    frames = usb_frames(UsbSettings(frame_px=(64, 64)))
    assert next(frames)[0, 0].tolist() == [200, 0, 0]
    with pytest.raises(DeviceError, match="Check its cable"):
        next(frames)
    capture.release.assert_called_once()
