"""Starts a Micro-Manager core, and checks that it holds the devices that the rig file names."""

import codecs
import locale
import logging
import re
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

from pymmcore import CMMCore
from pymmcore_plus import DeviceInitializationState, DeviceType, FocusDirection
from pymmcore_plus.experimental.unicore import Device, UniMMCore
from pymmcore_plus.experimental.unicore.core._config import load_from_string

from smearscope.drivers.camera import make_current
from smearscope.drivers.rig import Rig
from smearscope.drivers.waiting import call_in_thread, error_text
from smearscope.errors import DeviceError, InputError

_LOGGERS = "pymmcore-plus", "pymmcore_plus.experimental.unicore._device_manager"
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


class Core(UniMMCore):
    """A core that keeps a .cfg file's FocusDirection, which a Python stage may refuse or forget."""

    def __init__(self) -> None:
        self._focus_directions: dict[str, int] = {}
        with _unlogged():  # it would complain of a missing installation, which few rigs need
            super().__init__()
        # The core's own thread would call Python with events, which nothing here listens to.
        # One that comes while the interpreter exits aborts the process.
        CMMCore.registerCallback(self, None)

    def setFocusDirection(self, stageLabel: str, sign: int) -> None:  # noqa: N802, N803
        self._focus_directions[stageLabel] = (sign > 0) - (sign < 0)
        with suppress(NotImplementedError):
            super().setFocusDirection(stageLabel, sign)

    def getFocusDirection(self, stageLabel: str) -> FocusDirection:  # noqa: N802, N803
        stated = self._focus_directions.get(stageLabel)
        return FocusDirection(stated) if stated else super().getFocusDirection(stageLabel)

    def installation_advice(self) -> str:
        """Return a sentence that says which Micro-Manager to install."""
        return (
            f"Install Micro-Manager for {self.getAPIVersionInfo()}, with the maker's drivers, "
            "and set MICROMANAGER_PATH to its folder."
        )


@contextmanager
def open_core(rig: Rig, ready_made: Mapping[str, Device] | None = None) -> Iterator[UniMMCore]:
    """Open a core with the rig's .cfg file and any ready-made Python devices loaded."""
    with load_devices(rig.devices.config, ready_made, rig.timing.timeout_s) as core:
        _check_devices(core, rig)
        make_current(core, rig.devices.camera)
        # Auto-shutter ignores Python devices, and would make the lamp warm up for every frame.
        core.setAutoShutter(False)
        yield core


@contextmanager
def load_devices(
    config: Path | None, ready_made: Mapping[str, Device] | None, timeout_s: float
) -> Iterator[UniMMCore]:
    """Open a core with these devices loaded, whatever their parts, and unload them afterwards."""
    core = Core()
    try:
        if config:
            _load_config(core, config)
        for label, device in (ready_made or {}).items():
            if label in core.getLoadedDevices():
                raise InputError(f"devices: two devices are labelled {label!r}")
            core.loadPyDevice(label, device)
            core.initializeDevice(label)
        yield core
    finally:
        # A hung device would block unloading for ever, so the wait has a limit.
        wait([call_in_thread(core.unloadAllDevices)], timeout_s)


@contextmanager
def _unlogged() -> Iterator[None]:
    """Keep pymmcore-plus from printing errors and tracebacks of its own."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    for name in _LOGGERS:
        logging.getLogger(name).addFilter(drop)
    try:
        yield
    finally:
        for name in _LOGGERS:
            logging.getLogger(name).removeFilter(drop)


def _load_config(core: Core, config: Path) -> None:
    if not config.is_file():
        raise InputError(f"devices.config: {config} does not exist")
    folder = str(config.parent.resolve())  # "#py" lines may name a module beside the file
    sys.path.insert(0, folder)
    try:
        # Notepad adds a byte order mark, and a comment may be in any encoding.
        saved = config.read_bytes().removeprefix(codecs.BOM_UTF8)
        with _unlogged():
            load_from_string(core, saved.decode(locale.getpreferredencoding(False), "replace"))
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"devices.config: {config}{_config_fault(core, error)}") from error
    finally:
        sys.path.remove(folder)


def _config_fault(core: Core, error: Exception) -> str:
    """Say which line of a .cfg file failed, and why."""
    line = re.search(r" at line (\d+): .(Device,[^,']*,([^,']*),)?", str(error))
    place = f", line {line[1]}" if line else ""
    cause: BaseException = error
    while cause.__cause__:  # each wrapping quotes the line again
        cause = cause.__cause__
    if line and line[3] and "instantiate" not in str(cause):
        return f"{place}: the adapter {line[3]} does not load. {core.installation_advice()}"
    if isinstance(cause, ModuleNotFoundError):
        return f"{place}: the Python module {cause.name} is neither beside it nor installed."
    if isinstance(cause, AttributeError) and isinstance(cause.obj, ModuleType):
        return f"{place}: the Python module {cause.obj.__name__} has no device {cause.name}."
    return f"{place}: {error_text(cause)}."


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
