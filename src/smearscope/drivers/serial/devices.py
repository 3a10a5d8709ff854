"""Presents one serial controller as a Micro-Manager XY stage, a focus drive, or both."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pymmcore_plus.experimental.unicore import Device, StageDevice, XYStageDevice

from smearscope.drivers import adapters
from smearscope.drivers.rig import Rig
from smearscope.drivers.serial.asi import Asi
from smearscope.drivers.serial.controller import Controller
from smearscope.drivers.serial.grbl import Grbl
from smearscope.drivers.serial.prior import Prior
from smearscope.drivers.serial.sangaboard import Sangaboard
from smearscope.drivers.wiring import SerialSettings

_CONTROLLERS: dict[str, type[Controller]] = {
    "prior": Prior,
    "asi": Asi,
    "grbl": Grbl,
    "sangaboard": Sangaboard,
}


@contextmanager
def open_serial(
    settings: SerialSettings, rig: Rig, state_file: Path
) -> Iterator[dict[str, Device]]:
    """Connect to the controller, and yield its devices by label.

    It connects here and not in a device's `initialize`, whose errors the core would only log.
    """
    with closing(_CONTROLLERS[settings.controller](settings, rig, state_file)) as controller:
        controller.connect()
        devices: dict[str, Device] = {}
        if "xy" in settings.axes:
            devices[rig.devices.xy_stage] = XYStage(controller, "xy")
        if "z" in settings.axes:
            devices[rig.devices.focus] = FocusStage(controller, "z")
        yield devices


class _Drive(Device):
    def __init__(self, controller: Controller, axes: str) -> None:
        super().__init__()
        self._controller, self._axes = controller, axes
        facts = {
            adapters.CORRECTS_BACKLASH: axes in controller.corrected_axes,
            adapters.KEEPS_ZERO: controller.KEEPS_ZERO,
        }
        for name in filter(facts.get, facts):
            self.register_property(name, default_value=1, is_read_only=True)
        if axes == "z" and controller.NEGATIVE_IS_NEARER:
            polarity = adapters.NEGATIVE_IS_NEARER
            self.register_property(adapters.POLARITY, default_value=polarity, is_read_only=True)
        for axis in controller.travel_um.keys() & axes:
            limits = controller.travel_um[axis]
            name = adapters.TRAVEL[axis]
            self.register_property(name, default_value=limits[0], limits=limits, is_read_only=True)

    def busy(self) -> bool:
        return self._controller.moving(self._axes)

    def stop(self) -> None:
        self._controller.stop()

    def home(self) -> None:
        raise NotImplementedError("a new origin would void the rig file's limits")

    set_origin = set_origin_x = set_origin_y = home


class XYStage(_Drive, XYStageDevice):
    """The controller's x and y axes."""

    def set_position_um(self, x: float, y: float) -> None:
        self._controller.start({"x": x, "y": y})

    def get_position_um(self) -> tuple[float, float]:
        x_um, y_um = self._controller.position_um("xy")
        return x_um, y_um


class FocusStage(_Drive, StageDevice):
    """The controller's z axis."""

    def set_position_um(self, val: float) -> None:
        self._controller.start({"z": val})

    def get_position_um(self) -> float:
        return self._controller.position_um("z")[0]
