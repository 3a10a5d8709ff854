"""From a rig's name or file to a microscope that this process alone controls."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from smearscope.drivers.clock import RealClock
from smearscope.drivers.core import open_core
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Rig
from smearscope.errors import DeviceError, InputError
from smearscope.scope import simulation
from smearscope.scope.settings import read_toml, shipped, validate


@dataclass(frozen=True)
class RigFile:
    path: Path
    rig: Rig
    simulator: Any  # the [simulator] table, or None for real devices


def load_rig(name_or_file: str) -> RigFile:
    path = shipped("simulated") if name_or_file == "simulated" else Path(name_or_file)
    if not path.is_file():
        raise InputError(f"--rig {name_or_file}: not a file, nor the shipped rig 'simulated'")
    table = read_toml(path)
    simulator = table.pop("simulator", None)
    rig = validate(Rig, table, path)
    if (rig.devices.config is None) == (simulator is None):
        cause = "is missing" if simulator is None else "cannot go with a [simulator] table"
        raise InputError(f"{path}: devices.config: {cause}")
    return RigFile(path, rig, simulator)


@contextmanager
def open_microscope(
    file: RigFile, data: Path, slide_id: str, sample: simulation.Sample | None = None
) -> Iterator[Microscope]:
    """`slide_id` and `sample` choose what lies on a simulated stage."""
    bench = None
    if file.simulator is not None:
        bench = simulation.make_bench(file.rig, file.simulator, file.path, slide_id, sample)
    elif sample:
        raise InputError("--sample works only with a simulated rig")
    devices = simulation.devices_on(bench, file.rig) if bench else None
    with _owning(file.rig, data), ExitStack() as stack:
        try:
            core = stack.enter_context(open_core(file.rig, devices))
            microscope = Microscope(core, file.rig, bench.clock if bench else RealClock())
        except InputError as error:
            raise InputError(f"{file.path}: {error}") from error
        yield microscope


@contextmanager
def _owning(rig: Rig, data: Path) -> Iterator[None]:
    """Real devices are known by their .cfg file, whichever rig file or data folder names them."""
    path = data / "simulated.lock"
    if rig.devices.config:
        name = hashlib.sha256(bytes(rig.devices.config.resolve())).hexdigest()[:16]
        path = user_state_path("smearscope") / f"{name}.lock"
    try:
        with FileLock(path, timeout=0):
            yield
    except Timeout as error:
        raise DeviceError("Another Smearscope process is using this microscope.") from error
