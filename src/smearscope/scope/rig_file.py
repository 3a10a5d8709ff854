"""Loads a rig file, and applies its calibration."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from smearscope.analysis.tables import read_text
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scope.settings_files import merged, read_toml, shipped, validate

SIMULATED_RIGS = "simulated", "simulated-40x", "simulated-20x"


class Calibration(Frozen):
    """What `calibrate` measured, as it is stored beside the rig file."""

    format_version: int = Field(default=1, ge=1, le=1)
    measured_at: datetime
    based_on: dict[str, Any]  # what the rig file said then; see `basis`
    sensor_px: tuple[int, int]
    xy_backlash_um: tuple[float, float]
    z_backlash_um: float
    settings: dict[str, Any]  # keys of a rig file


@dataclass(frozen=True)
class RigFile:
    """A loaded rig file, both as stated and as calibrated."""

    path: Path
    stated: Rig
    rig: Rig  # calibrated, where it has been
    simulator: Any  # the [simulator] table, or None for real devices
    calibration_path: Path
    calibration: Calibration | None


def basis(rig: Rig) -> dict[str, Any]:
    """Return the rig's keys that a calibration overrules, or whose change would void it."""
    overshoot = {"overshoot_um"}
    keys: Any = {"objectives": True, "camera": True, "stage": overshoot, "focus": overshoot}
    keys["serial"] = {"um_per_step"}
    return rig.model_dump(mode="json", include=keys, exclude_defaults=True)


def load_rig(name_or_file: str, data: Path, calibrated: bool = True) -> RigFile:
    """Load a rig file or a shipped rig, with its calibration if it has one."""
    is_shipped = name_or_file in SIMULATED_RIGS
    path = shipped(name_or_file) if is_shipped else Path(name_or_file)
    if not path.is_file():
        names = ", ".join(SIMULATED_RIGS)
        raise InputError(f"--rig {name_or_file}: not a file, nor a shipped rig ({names})")
    table = read_toml(path)
    simulator = table.pop("simulator", None)
    table["simulated"] = simulator is not None
    stated = rig = validate(Rig, table, path)
    self_contained = rig.serial and rig.usb_camera
    if simulator is None and not (rig.devices.config or self_contained):
        raise InputError(f"{path}: devices.config: is missing")
    if simulator is not None and rig.devices.config:
        raise InputError(f"{path}: devices.config: cannot go with a [simulator] table")
    stored = (data if is_shipped else path.parent) / f"{path.stem}.calibration.json"
    calibration = _read_calibration(stored, stated) if calibrated and stored.exists() else None
    if calibration:
        overruled = merged(stated.model_dump(exclude_unset=True), calibration.settings)
        rig = validate(Rig, overruled, Path(stored.name))
    return RigFile(path, stated, rig, simulator, stored, calibration)


def _read_calibration(path: Path, stated: Rig) -> Calibration:
    remedy = "run `smearscope calibrate` again, or delete it"
    try:
        calibration = Calibration.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(f"{path}: damaged, or from a newer Smearscope; {remedy}") from error
    if calibration.based_on != basis(stated):
        raise InputError(f"{path}: the rig file's optics have changed since; {remedy}")
    return calibration
