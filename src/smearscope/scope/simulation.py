"""The one place where the application meets the simulator."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.scope.settings import validate
from smearscope.simulators.bench import Bench
from smearscope.simulators.practice import PracticeField, practice_fields
from smearscope.simulators.settings import SAMPLES, SimulatorSettings, SlideSettings


@dataclass(frozen=True)
class Sample:
    """What to put on the simulated stage: a named kind of slide, or a folder of real fields."""

    source: str
    um_per_px: float | None = None


def make_bench(rig: Rig, table: Any, path: Path, slide_id: str, sample: Sample | None) -> Bench:
    """The same slide ID gives the same slide, unless the rig file fixes a seed."""
    settings = validate(SimulatorSettings, table, path, "simulator")
    slide = {"seed": zlib.crc32(slide_id.encode())} | settings.slide.model_dump(exclude_unset=True)
    if sample:
        slide |= {"afb_per_field": 0, "folder": None} | _describe(sample)
    loaded = validate(SlideSettings, slide, Path("--sample"))
    return Bench(rig, settings.model_copy(update={"slide": loaded}))


def devices_on(bench: Bench, rig: Rig) -> dict[str, Any]:
    from smearscope.simulators.devices import make_devices  # training needs no Micro-Manager

    return make_devices(bench, rig.devices)


def generated_fields(count: int, seed: int) -> Iterator[PracticeField]:
    return practice_fields(count, seed)


def _describe(sample: Sample) -> dict[str, object]:
    if sample.source.lower() in SAMPLES:
        return SAMPLES[sample.source.lower()]
    if not Path(sample.source).is_dir():
        raise InputError(f"--sample {sample.source}: not a folder, nor one of {', '.join(SAMPLES)}")
    if sample.um_per_px is None:
        raise InputError("--sample-um-per-px: give the pixel size of the images in the folder")
    return {"folder": Path(sample.source), "folder_um_per_px": sample.um_per_px}
