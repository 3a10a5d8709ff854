"""Owns one microscope for this process, and connects to it again after a fault."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from smearscope.acquisition.operator import Operator
from smearscope.assays.catalogue import DEFAULT_ASSAY
from smearscope.drivers.clock import RealClock
from smearscope.drivers.core import open_core
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Rig
from smearscope.drivers.serial.devices import open_serial
from smearscope.drivers.usb_camera import open_usb_camera
from smearscope.errors import DeviceError, InputError
from smearscope.scope.recovery import recover
from smearscope.scope.rig_file import RigFile
from smearscope.scope.simulation import Sample, Simulation


class Instrument:
    """A real or simulated microscope, which is connected when it is first needed."""

    def __init__(self, file: RigFile, data: Path, simulation: Simulation | None) -> None:
        self.file, self.data, self.simulation = file, data, simulation
        self.zero_file = _state_file(file, data, _resources(file.rig)[0], ".zero.json")
        self._connection = ExitStack()
        self._microscope: Microscope | None = None

    @property
    def connected(self) -> bool:
        """Say whether the microscope is connected now."""
        return self._microscope is not None

    def microscope(self, operator: Operator) -> Microscope:
        """Return the connected microscope, set to ask this operator for manual steps."""

        def ask_person(step: ManualStep) -> None:
            operator.confirm(step.prompt, step.message)
            if self.simulation:
                self.simulation.bench.perform_manual_step(step)

        if self._microscope is None:
            try:
                self._microscope = self._connect()
            except BaseException as error:
                self.disconnect()
                if isinstance(error, InputError):
                    raise type(error)(f"{self.file.path}: {error}") from error
                raise
        self._microscope.ask_person = ask_person
        return self._microscope

    def disconnect(self) -> None:
        """Save the drives' positions, and close the devices."""
        if self._microscope:
            self._microscope.zero.save()
        self._microscope = None
        self._connection.close()

    def check_sample(self, sample: Sample | None) -> None:
        """Raise if a simulated sample is asked for and cannot be made."""
        if sample and self.simulation:
            self.simulation.slide_settings("", sample, one_of_many=False)
        elif sample:
            raise InputError(f"{sample.place} works only with a simulated rig")

    def note_loaded_slide(
        self,
        slide_id: str,
        slot: int | None,
        sample: Sample | None,
        assay: str = DEFAULT_ASSAY,
        one_of_many: bool = False,
    ) -> None:
        """Say which slide has been loaded, so that a simulator can make it."""
        self.check_sample(sample)
        if simulation := self.simulation:
            simulation.load_slide(
                slot, slide_id, simulation.slide_settings(slide_id, sample, one_of_many, assay)
            )

    def _connect(self) -> Microscope:
        rig, simulation, enter = self.file.rig, self.simulation, self._connection.enter_context
        devices: dict[str, Any] = simulation.devices() if simulation else {}
        if serial := rig.serial:
            position_file = _state_file(
                self.file, self.data, f"port {serial.port}", ".position.json"
            )
            if simulation and simulation.emulator:
                serial = serial.model_copy(update={"port": simulation.emulator.port})
            devices |= enter(open_serial(serial, rig, position_file))
        if rig.usb_camera and not simulation:
            devices[rig.devices.camera] = enter(open_usb_camera(rig.usb_camera))
        clock = simulation.bench.clock if simulation else RealClock()
        microscope = Microscope(enter(open_core(rig, devices)), rig, clock, self.zero_file)
        calibration, sensor_px = self.file.calibration, microscope.camera.sensor_px
        if calibration and calibration.sensor_px != sensor_px:
            raise InputError(
                "the camera now gives {} x {} pixels, and gave {} x {} when calibrated; "
                "run `smearscope calibrate` again".format(*sensor_px, *calibration.sensor_px)
            )
        return microscope


@contextmanager
def open_instrument(file: RigFile, data: Path) -> Iterator[Instrument]:
    """Lock the rig's devices against other processes, and store any interrupted scans."""
    simulation = Simulation(file.stated, file.simulator, file.path) if file.rig.simulated else None
    with ExitStack() as stack:
        try:
            for name in _resources(file.rig):
                stack.enter_context(FileLock(_state_file(file, data, name, ".lock"), timeout=0))
        except Timeout as error:
            raise DeviceError("Another Smearscope process is using this microscope.") from error
        recover(data)
        if simulation:
            stack.enter_context(simulation.emulated_controller())
            # The simulated stage starts afresh, wherever the last one stopped.
            for suffix in (".position.json", ".zero.json"):
                (data / f"simulated{suffix}").unlink(missing_ok=True)
        instrument = Instrument(file, data, simulation)
        stack.callback(instrument.disconnect)
        yield instrument


def _resources(rig: Rig) -> list[str]:
    """Return names for the real devices that are the same whichever rig file names them."""
    names = [
        rig.devices.config and str(rig.devices.config.resolve()),
        rig.serial and f"port {rig.serial.port}",
        rig.usb_camera and f"camera {rig.usb_camera.index}",
    ]
    return ["simulated"] if rig.simulated else [name for name in names if name]


def _state_file(file: RigFile, data: Path, resource: str, suffix: str) -> Path:
    if file.rig.simulated:
        return data / f"simulated{suffix}"
    name = hashlib.sha256(resource.encode(errors="surrogateescape")).hexdigest()[:16]
    return user_state_path("smearscope") / f"{name}{suffix}"
