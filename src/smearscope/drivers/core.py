"""Bring up a Micro-Manager core, and check that it holds the devices the rig names."""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from pathlib import Path

from pymmcore_plus import DeviceInitializationState, DeviceType
from pymmcore_plus.experimental.unicore import Device, UniMMCore

from smearscope.drivers.camera import make_current
from smearscope.drivers.rig import Rig
from smearscope.drivers.waiting import apart
from smearscope.errors import DeviceError, InputError

_TYPES = {
    "camera": DeviceType.Camera,
    "xy_stage": DeviceType.XYStage,
    "focus": DeviceType.Stage,
    "turret": DeviceType.State,
    "lamp": DeviceType.Shutter,
    "loader": DeviceType.State,
    "oiler": DeviceType.State,
    "label_camera": DeviceType.Camera,
}


@contextmanager
def open_core(rig: Rig, ready_made: Mapping[str, Device] | None = None) -> Iterator[UniMMCore]:
    """A core with the rig's .cfg file and any ready-made Python devices loaded."""
    core = UniMMCore()
    try:
        if rig.devices.config:
            _load_config(core, rig.devices.config)
        for label, device in (ready_made or {}).items():
            if label in core.getLoadedDevices():
                raise InputError(f"devices: two devices are labelled {label!r}")
            core.loadPyDevice(label, device)
            core.initializeDevice(label)
        _check_devices(core, rig)
        make_current(core, rig.devices.camera)
        # Auto-shutter ignores Python devices, and would make the lamp warm up for every frame.
        core.setAutoShutter(False)
        yield core
    finally:
        wait([apart(core.unloadAllDevices)], rig.timing.timeout_s)  # a hung device never lets go


def _load_config(core: UniMMCore, config: Path) -> None:
    if not config.is_file():
        raise InputError(f"devices.config: {config} does not exist")
    folder = str(config.parent.resolve())  # "#py" lines may name a module beside the file
    sys.path.insert(0, folder)
    try:
        core.loadSystemConfiguration(config)
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"devices.config: {error}") from error
    finally:
        sys.path.remove(folder)


def _check_devices(core: UniMMCore, rig: Rig) -> None:
    for key, kind in _TYPES.items():
        if (label := getattr(rig.devices, key)) is None:
            continue
        choices = [each for each in core.getLoadedDevices() if core.getDeviceType(each) == kind]
        if label not in choices:
            raise InputError(
                f"devices.{key}: no {kind.name.removesuffix('Device')} device is labelled "
                f"{label!r}; there is {', '.join(map(repr, choices)) or 'none'}"
            )
        # The core only logs a Python device's failure to start, then lets it accept moves.
        state = core.getDeviceInitializationState(label)
        if state != DeviceInitializationState.InitializedSuccessfully:
            raise DeviceError(f"Device {label!r} did not start. Check its power and cable.")
    if rig.devices.turret is None:
        return
    slots = core.getStateLabels(rig.devices.turret)
    for key, objective in rig.objectives.fitted.items():
        if objective.label not in slots:
            raise InputError(
                f"objectives.{key}.label: the turret has no position {objective.label!r}; "
                f"it has {', '.join(map(repr, slots))}"
            )
