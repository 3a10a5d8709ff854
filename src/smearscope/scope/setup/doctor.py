"""Check an installation, and say what to fix. The focus may retract; nothing else moves."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from smearscope.acquisition.operator import Operator
from smearscope.analysis import texture
from smearscope.drivers.camera import DARK_DN, Camera
from smearscope.drivers.core import Core
from smearscope.drivers.microscope import Microscope
from smearscope.errors import DeviceError, InputError, SmearscopeError
from smearscope.scans.folder import room_bytes
from smearscope.scope.instrument import open_instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.rig_file import RigFile, load_rig
from smearscope.scope.setup.steps import Finding

ArchiveOpener = Callable[
    [Path], AbstractContextManager
]  # passed in, since `scope` cannot import `lab`
_STALE_DAYS = 180
_SCAN_BYTES = 200_000_000
_FEW_SCANS = 25


class Doctor:
    """Checks a rig file, its devices and the data folder, and reports a finding for each check."""

    def __init__(self, rig: str, protocol: ScanProtocol, data: Path, operator: Operator) -> None:
        self._rig, self._protocol, self._data, self._operator = rig, protocol, data, operator
        self._findings: list[Finding] = []

    def examine(self, open_archive: ArchiveOpener, accept_zero: bool = False) -> list[Finding]:
        """Run every check. `accept_zero` is a person's word that a lost zero has been set right."""
        file = load_rig(self._rig, self._data, calibrated=False)
        self._ok("rig file", f"{file.path} is valid.")
        with self._checking("calibration"):
            file = load_rig(self._rig, self._data)
            self._check_calibration(file)
        with self._checking("disk"):
            self._check_disk()
        with self._checking("archive"), open_archive(self._data):
            self._ok("archive", "It opens.")
        with self._checking("model"):
            self._ok("model", f"Version {self._protocol.plan_scan().model} loads.")
        with self._checking("adapters"):
            self._check_adapters(file.rig.devices.config)
        with self._checking("devices"), open_instrument(file, self._data) as instrument:
            microscope = instrument.microscope(self._operator)
            try:
                if accept_zero:
                    microscope.accept_zero()
                with self._checking("devices"):
                    self._check_drives(microscope, calibrated=file.calibration is not None)
                with self._checking("light"):
                    self._check_light(microscope)
            finally:
                with suppress(SmearscopeError):
                    microscope.park()
        return self._findings

    def _check_calibration(self, file: RigFile) -> None:
        if file.calibration is None:
            return self._warn("calibration", "There is none. Run `smearscope calibrate`.")
        days = (datetime.now(UTC) - file.calibration.measured_at).days
        if days > _STALE_DAYS:
            return self._warn("calibration", f"It is {days} days old. Run `smearscope calibrate`.")
        return self._ok("calibration", f"Measured on {file.calibration.measured_at:%Y-%m-%d}.")

    def _check_disk(self) -> None:
        self._data.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=self._data).close()
        free = shutil.disk_usage(self._data).free
        if free < room_bytes():
            raise SmearscopeError(f"{self._data} has {free // 10**6} MB free. Clear some space.")
        scans = 1 + (free - room_bytes()) // _SCAN_BYTES
        report = self._ok if scans >= _FEW_SCANS else self._warn
        report("disk", f"{self._data} has room for {scans} or more scans.")

    def _check_adapters(self, config: Path | None) -> None:
        lines = config.read_text("latin-1").splitlines() if config else []
        wanted = {
            line.split(",")[2]
            for line in lines
            if line.startswith("Device,") and line.count(",") > 2
        }
        if not wanted:
            return self._ok("adapters", "This rig needs no Micro-Manager installation.")
        core = Core()
        for name in sorted(wanted):
            try:
                core.getAvailableDevices(name)
            except RuntimeError as error:
                remedy = core.installation_advice()
                raise DeviceError(f"The adapter {name} does not load. {remedy}") from error
        return self._ok("adapters", f"{', '.join(sorted(wanted))}: found and loaded.")

    def _check_drives(self, microscope: Microscope, calibrated: bool) -> None:
        (x_um, y_um), z_um, focus = microscope.xy_um(), microscope.z_um(), microscope.rig.focus
        self._ok(
            "devices", f"All answer. The stage is at x {x_um:.0f}, y {y_um:.0f}, z {z_um:.1f} um."
        )
        for label in sorted(microscope.self_correcting):
            self._ok(
                "backlash", f"The controller of {label!r} corrects it, so Smearscope does not."
            )
        with self._checking("travel"):
            _check_travel(microscope)
        microscope.retract()
        if abs(focus.clip(z_um) - z_um) > focus.tolerance_um and "focus" in microscope.zero.doubted:
            self._warn("devices", "The focus lies outside focus.limits_um. Has its zero changed?")
        if restarted := " and the ".join(sorted(microscope.zero.restarted)):
            self._warn(
                "zero",
                f"The controller of the {restarted} reads 0, as it does after a power cut. If it "
                "has lost its zero, focus.limits_um and the search area no longer hold.",
            )
        beyond_um = abs(microscope.z_um() - focus.retract_um)
        if beyond_um > focus.tolerance_um and not (calibrated or "z" in microscope.travel_um()):
            self._warn(
                "travel",
                "The focus is further from the slide than focus.retract_um and does not state "
                "its travel, so nothing shows that it can reach focus.limits_um. "
                "`smearscope calibrate` will try.",
            )

    def _check_light(self, microscope: Microscope) -> None:
        objective = microscope.objective()
        if objective:
            microscope.camera.set_objective(objective)
        microscope.lamp_on()
        colours = texture.shrink(microscope.camera.take(), 16)
        if colours.max() < DARK_DN:
            raise DeviceError("The camera sees no light. Check the lamp and the light path.")
        if objective and np.mean(colours[..., 1] >= 254) > 0.2:
            raise InputError(
                f"The picture at {objective.label} is clipped. Run `smearscope calibrate`."
            )
        width, height = microscope.frame_px
        self._ok("light", f"The camera gives lit colour frames of {width} x {height} pixels.")
        self._check_camera(microscope.camera)

    def _check_camera(self, camera: Camera) -> None:
        if names := camera.automatics_turned_off:
            self._ok("camera", f"Smearscope turns off its {', '.join(names)}.")
        if camera.grabber.frozen:
            self._warn("camera", str(camera.grabber.frozen_error()))
        elif camera.obeys_exposure is False:
            self._warn(
                "camera",
                "The picture does not follow the exposure. Turn automatic exposure off in the "
                "camera's own settings, and set the brightness with the lamp.",
            )
        if camera.lag and not camera.lag_is_assumed:
            queued = f", and by {camera.lag.frames} queued frames" if camera.lag.frames else ""
            self._ok(
                "camera",
                f"It lags by up to {1000 * camera.lag.seconds:.0f} ms{queued}. "
                "Smearscope waits for a current frame after each move.",
            )

    def _ok(self, topic: str, message: str) -> None:
        self._findings.append(Finding(topic, "ok", message))

    def _warn(self, topic: str, message: str) -> None:
        self._findings.append(Finding(topic, "warning", message))

    @contextmanager
    def _checking(self, topic: str) -> Iterator[None]:
        """Record an error in the block as a problem of this topic, and go on."""
        try:
            yield
        except (SmearscopeError, OSError) as error:
            self._findings.append(Finding(topic, "problem", str(error)))


def _check_travel(microscope: Microscope) -> None:
    """Compare the rig file's limits with the travel that the drives state, where they do."""
    rig = microscope.rig
    stage_key = "stage.limits_um" if rig.stage.limits_um else "slide.search_area_um"
    wanted_um = {"x": rig.xy_limits_um[::2], "y": rig.xy_limits_um[1::2], "z": rig.focus.limits_um}
    for axis, (low_um, high_um) in microscope.travel_um().items():
        if wanted_um[axis][0] < low_um or wanted_um[axis][1] > high_um:
            raise InputError(
                f"{'focus.limits_um' if axis == 'z' else stage_key}: the {axis} drive travels "
                f"only from {low_um:g} to {high_um:g} um. Bring the limits within that."
            )
