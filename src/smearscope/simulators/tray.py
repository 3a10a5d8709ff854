"""Keeps track of the simulated slides: where each lies, and which carry oil."""

import json
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from smearscope.drivers.rig import SlideArea
from smearscope.errors import InputError
from smearscope.simulators.blood import BloodSlide
from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.settings import SlideSettings


@dataclass(frozen=True)
class Specimen:
    """A labelled slide."""

    label: str | None
    settings: SlideSettings

    @cached_property
    def slide(self) -> GeneratedSlide | BloodSlide | PavedSlide:
        """Make the slide that the settings describe, once."""
        settings = self.settings
        if settings.folder is None:
            return _generate(settings)
        if settings.folder_um_per_px is None:
            raise InputError("simulator.slide.folder_um_per_px: a paved slide needs its pixel size")
        return PavedSlide(settings, settings.folder, settings.folder_um_per_px)


@lru_cache(3)
def _generate(settings: SlideSettings) -> GeneratedSlide | BloodSlide:
    """Generate a slide. The last few are kept, because a slide is often loaded again."""
    return (BloodSlide if settings.smear == "blood" else GeneratedSlide)(settings)


class Tray:
    """The slides on the stage and in the loader, and the record of oil and collisions."""

    def __init__(self, area: SlideArea, first: SlideSettings, journal: Path | None) -> None:
        self.collisions: list[str] = []
        self.cassette: dict[int, Specimen] = {}  # a loader's slots
        self._area, self._journal = area, journal
        self._bare = Specimen(None, SlideSettings(thickness=0, artefacts_per_field=0))
        self._on_stage: dict[int, Specimen] = {}
        lines = journal.read_text("utf-8").splitlines() if journal and journal.exists() else []
        self._oiled = {entry["oiled"] for entry in map(json.loads, lines) if "oiled" in entry}
        self.place(1, Specimen(None, first))

    def place(self, slot: int, specimen: Specimen | None) -> None:
        """Put a slide in a slot of the stage, with its smear in that slot's search area."""
        specimen = specimen or self._bare
        (x_um, y_um), (x0, y0, x1, y1) = specimen.settings.centre_um, self._area.search_area_um
        if "centre_um" not in specimen.settings.model_fields_set and not (
            x0 <= x_um <= x1 and y0 <= y_um <= y1
        ):
            x_um, y_um = self._area.middle_um
        dx, dy = self._area.slots_um[slot - 1]
        moved = specimen.settings.model_copy(update={"centre_um": (x_um + dx, y_um + dy)})
        self._on_stage[slot] = Specimen(specimen.label, moved)

    def at(self, x_um: float, y_um: float) -> Specimen:
        """Return the specimen at a position of the stage."""
        return self._on_stage.get(self._area.slot_at(x_um, y_um), self._bare)

    def is_oiled(self, specimen: Specimen) -> bool:
        """Say whether a specimen carries oil."""
        return specimen.label in self._oiled

    def oil(self, specimen: Specimen) -> None:
        """Record that a specimen carries oil."""
        self._oiled.add(specimen.label)
        self._write({"oiled": specimen.label})

    def collide(self, what: str) -> None:
        """Record something that would have damaged a real slide or objective."""
        self.collisions.append(what)
        self._write({"collision": what})

    def _write(self, entry: dict[str, str | None]) -> None:
        if self._journal:
            with self._journal.open("a", encoding="utf-8") as file:
                file.write(json.dumps(entry) + "\n")
