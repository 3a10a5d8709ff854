"""Connects the application to the simulator. Nothing else in the application imports it."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smearscope.assays.catalogue import DEFAULT_ASSAY, assay_named, scannable_assays
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.scope.rig_file import RigFile, load_rig
from smearscope.scope.settings_files import merged, shipped, validate
from smearscope.simulators.bench import Bench
from smearscope.simulators.blood import PracticeCell, practice_cells
from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.hand import HandCamera, KeyboardStage, good_start_um
from smearscope.simulators.practice import PracticeField, practice_fields
from smearscope.simulators.serial.asi import AsiEmulator
from smearscope.simulators.serial.emulator import Emulator
from smearscope.simulators.serial.grbl import GrblEmulator
from smearscope.simulators.serial.prior import PriorEmulator
from smearscope.simulators.serial.sangaboard import SangaboardEmulator
from smearscope.simulators.settings import SAMPLES, SimulatorSettings, SlideSettings
from smearscope.simulators.tray import Specimen
from smearscope.simulators.window import FINEST_UM

GENERATED_UM_PER_PX = FINEST_UM  # of practice cells
PRACTICE = "practice"  # the shipped microscope on which to try the set-up
_KEYBOARD_FRAME_PX = 960, 600
SAMPLE_NAMES = tuple(SAMPLES)
_EMULATORS: dict[str, type[Emulator]] = {
    "prior": PriorEmulator,
    "asi": AsiEmulator,
    "grbl": GrblEmulator,
    "sangaboard": SangaboardEmulator,
}


@dataclass(frozen=True)
class Sample:
    """What to put on the simulated stage: a named kind of slide, or a folder of real fields."""

    source: str
    um_per_px: float | None = None
    place: str = "--sample"  # where it was asked for


class Simulation:
    """The simulated microscope of a rig file that has a `[simulator]` table."""

    def __init__(self, rig: Rig, table: Any, path: Path) -> None:
        if isinstance(table, dict) and "built_from" in table:
            # The simulated hardware follows another file, whatever this one says of it.
            hardware = load_simulated_hardware(str(table["built_from"]), path.parent)
            own = {key: value for key, value in table.items() if key != "built_from"}
            rig, table, path = hardware.stated, merged(hardware.simulator, own), hardware.path
        self.bench = Bench(rig, validate(SimulatorSettings, table, path, "simulator"))
        self.emulator: Emulator | None = None

    def devices(self) -> dict[str, Any]:
        """Return the simulated Micro-Manager devices by label."""
        from smearscope.simulators.devices import make_devices  # training needs no Micro-Manager

        return make_devices(self.bench, self.bench.rig.devices)

    @contextmanager
    def emulated_controller(self) -> Iterator[None]:
        """Run an emulator in place of the rig's serial controller, if it has one."""
        if (serial := self.bench.rig.serial) is None:
            yield
            return
        if sys.platform == "win32":
            raise InputError("A serial controller can be simulated only on Linux or macOS.")
        with _EMULATORS[serial.controller](self.bench) as self.emulator:
            yield

    def slide_settings(
        self, slide_id: str, sample: Sample | None, one_of_many: bool, assay: str = DEFAULT_ASSAY
    ) -> SlideSettings:
        """Return the settings of the simulated slide with this ID.

        An ID always gives the same slide, unless the rig file fixes the seed and this is a single
        scan.
        """
        slide = self.bench.settings.slide.model_dump(exclude_unset=True)
        if one_of_many or "seed" not in slide:
            slide["seed"] = slide.get("seed", 0) + zlib.crc32(slide_id.encode())
        slide.setdefault("smear", assay_named(assay).simulated_smear)
        if sample:
            slide |= {"smear": "sputum", "afb_per_field": 0, "folder": None} | _describe(sample)
        return validate(SlideSettings, slide, Path(sample.place if sample else "simulator.slide"))

    def load_slide(self, slot: int | None, slide_id: str, slide: SlideSettings) -> None:
        """Put a simulated slide on the stage or in the loader, as a person would."""
        bench = self.bench
        wrong = slot is not None and slot == bench.settings.faults.wrong_label_in_slot
        specimen = Specimen(f"not {slide_id}" if wrong else slide_id, slide)
        if slot and bench.rig.devices.loader:
            bench.tray.cassette[slot] = specimen
        else:
            bench.place(slot or 1, specimen)


def load_simulated_hardware(name: str, folder: Path) -> RigFile:
    """Return the simulated rig that `name` stands for: `PRACTICE`, or a file from `folder`."""
    path = shipped(PRACTICE) if name == PRACTICE else folder / name
    file = load_rig(str(path), folder, calibrated=False)
    if not isinstance(file.simulator, dict) or "built_from" in file.simulator:
        raise InputError(f"{path}: this rig file does not describe a simulated microscope.")
    return file


def assay_for_sample(sample: str) -> str:
    """Return the assay that a named sample slide is made for."""
    smear = SAMPLES.get(sample.lower(), {}).get("smear", "sputum")
    return next(name for name, each in scannable_assays().items() if each.simulated_smear == smear)


def keyboard_stage(slide_id: str, sample: str) -> KeyboardStage:
    """Return a microscope without motors, on which a named sample slide can be read by hand."""
    if sample.lower() not in SAMPLES:
        raise InputError(f"A simulated sample is one of {', '.join(SAMPLES)}.")
    described = SAMPLES[sample.lower()] | {"seed": zlib.crc32(slide_id.encode())}
    settings = SlideSettings.model_validate(described)
    camera = HandCamera(GeneratedSlide(settings), _KEYBOARD_FRAME_PX, FINEST_UM)
    return KeyboardStage(camera, good_start_um(camera))


def generated_fields(count: int, seed: int) -> Iterator[PracticeField]:
    """Generate labelled sputum fields for training."""
    return practice_fields(count, seed)


def generated_cells(count: int, seed: int) -> Iterator[PracticeCell]:
    """Generate labelled blood cells for training."""
    return practice_cells(count, seed)


def _describe(sample: Sample) -> dict[str, object]:
    if sample.source.lower() in SAMPLES:
        return SAMPLES[sample.source.lower()]
    if not Path(sample.source).is_dir():
        raise InputError(
            f"{sample.place} {sample.source}: not a folder, nor one of {', '.join(SAMPLES)}"
        )
    if sample.um_per_px is None:
        raise InputError("--sample-um-per-px: give the pixel size of the images in the folder")
    return {"folder": Path(sample.source), "folder_um_per_px": sample.um_per_px}
