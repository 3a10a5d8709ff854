"""Find what is plugged into this computer, and what a .cfg file holds."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import cv2
from pymmcore_plus import DeviceType
from pymmcore_plus.experimental.unicore import Device, UniMMCore
from serial.tools.list_ports import comports

from smearscope.drivers.adapters import PIXEL_TYPE
from smearscope.drivers.camera import make_current
from smearscope.drivers.core import Core, load_devices
from smearscope.drivers.inventory import CameraMode, Inventory
from smearscope.drivers.rig import Timing
from smearscope.drivers.waiting import device_errors
from smearscope.drivers.wiring import UsbSettings

MAX_CONFIG_BYTES = 1_000_000
_MOST_TURRET_POSITIONS = 12
_USB_CAMERAS = 4
_WANTED_PX = 2592, 1944  # a camera answers with the nearest size that it has
_DEVICE_LINE = re.compile(rb"^(\xef\xbb\xbf)?(Device|#py pyDevice),", re.MULTILINE)
_HOMING_LINE = re.compile(rb"^Device,[^,]*,Thorlabs[^,]*,[^,\n]*Stage", re.MULTILINE)


def find_configs(folders: Iterable[Path]) -> list[Path]:
    """Return the Micro-Manager .cfg files in these folders, and in Micro-Manager's own."""
    installation = map(Path, Core().getDeviceAdapterSearchPaths())
    files = (each for folder in (*folders, *installation) for each in sorted(folder.glob("*.cfg")))
    return list(dict.fromkeys(file.resolve() for file in files if is_config(file)))


def is_config(file: Path) -> bool:
    """Say whether a file can be read, and lists devices as a Micro-Manager .cfg file does."""
    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= MAX_CONFIG_BYTES:
            return bool(_DEVICE_LINE.search(file.read_bytes()))
    return False


def homes_on_loading(config: Path) -> bool:
    """Say whether a .cfg file names a drive that is known to move as it is loaded."""
    return bool(_HOMING_LINE.search(config.read_bytes()))


def find_ports() -> dict[str, str]:
    """Return each serial port's name, with what the system says is plugged into it."""
    return {port.device: port.description.replace("n/a", "") for port in sorted(comports())}


def find_usb_cameras() -> list[UsbSettings]:
    """Return the USB cameras that no other program is using, each at about its full size."""
    indexes = list(range(_USB_CAMERAS))
    if sys.platform == "linux":  # where each camera takes two numbers
        indexes = [each for each in range(2 * _USB_CAMERAS) if Path(f"/dev/video{each}").exists()]
    found, sides = [], (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)
    for index in indexes:
        capture = cv2.VideoCapture(index, cv2.CAP_DSHOW if sys.platform == "win32" else cv2.CAP_ANY)
        for side, wanted_px in zip(sides, _WANTED_PX, strict=True):
            capture.set(side, wanted_px)
        width, height = (round(capture.get(side)) for side in sides)
        if capture.isOpened() and min(width, height) > 0:
            found.append(UsbSettings(index=index, frame_px=(width, height)))
        capture.release()
    return found


def take_inventory(config: Path | None, ready_made: Mapping[str, Device] | None) -> Inventory:
    """Load a .cfg file's devices and any Python ones, list them by kind, and unload them."""
    with load_devices(config, ready_made, Timing().timeout_s) as core:

        def labels(kind: DeviceType, preferred: str = "") -> tuple[str, ...]:
            loaded = (str(each) for each in core.getLoadedDevices())
            of_kind = (each for each in loaded if core.getDeviceType(each) == kind)
            return tuple(sorted(of_kind, key=lambda label: label != preferred))

        cameras = labels(DeviceType.Camera, core.getCameraDevice())
        positions = {each: _positions(core, each) for each in labels(DeviceType.State)}
        return Inventory(
            stages=labels(DeviceType.XYStage, core.getXYStageDevice()),
            focus_drives=labels(DeviceType.Stage, core.getFocusDevice()),
            lamps=labels(DeviceType.Shutter, core.getShutterDevice()),
            turrets={
                label: names
                for label, names in positions.items()
                if 0 < len(names) <= _MOST_TURRET_POSITIONS
            },
            cameras={each: find_colour_mode(core, each) for each in cameras},
        )


def _positions(core: UniMMCore, label: str) -> tuple[str, ...]:
    with device_errors(label):
        return tuple(map(str, core.getStateLabels(label)))


def find_colour_mode(core: UniMMCore, camera: str) -> CameraMode:
    """Return how a camera can be made to give colour, trying its 8-bit RGB types first."""
    with device_errors(camera):
        make_current(core, camera)
        if core.getNumberOfComponents() >= 3:
            return CameraMode(in_colour=True)
        has_types = core.hasProperty(camera, PIXEL_TYPE)
        types = core.getAllowedPropertyValues(camera, PIXEL_TYPE) if has_types else ()
    rgb_types = (str(each) for each in types if re.search("(?i)rgb|bgr", str(each)))
    for name in sorted(rgb_types, key=lambda name: not re.search(r"(?<!\d)(8|24|32)", name)):
        with suppress(RuntimeError):  # an adapter may list a type that this model lacks
            core.setProperty(camera, PIXEL_TYPE, name)
            if core.getNumberOfComponents() >= 3:
                return CameraMode(in_colour=True, pixel_type=name)
    return CameraMode(in_colour=False)
