"""Finds the fields and objects in a whole slide or in image files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.jobs import Examined, Examiner
from smearscope.analysis.bacilli.plausibility import DARK_FIELD, NO_RED
from smearscope.analysis.bacilli.quality import Fault
from smearscope.analysis.images import loaded, turned_to
from smearscope.analysis.sections.layout import Layout
from smearscope.analysis.sections.section import Section, read_section
from smearscope.analysis.workers import Workers
from smearscope.assays.field_log import FieldLog, object_record
from smearscope.progress import Progress
from smearscope.scans.folder import ScanFolder, field_image
from smearscope.scans.manifest import FieldRecord, ObjectRecord

_CONTAMINANT = {
    "state": "doubtful",
    "graded": False,
    "note": "Outside the tissue: likely a contaminant.",
}
_DARK_FIELD = {"fault": "dark field", "standard_fields": 0}
_AMONG_DARK_FIELDS = {
    "state": "doubtful",
    "graded": False,
    "note": "Most of these images are not in bright-field light.",
}


@dataclass(frozen=True)
class AnalysisJob:
    """What an analysis needs, whatever its images come from."""

    examiner: Examiner
    workers: Workers
    progress: Progress
    folder: ScanFolder
    standard_field_mm2: float

    def save_field(self, number: int, examined: Examined) -> None:
        """Store a field's image, if the analysis returned one."""
        if examined.jpeg:
            self.folder.save(field_image(number), examined.jpeg)


@dataclass(frozen=True)
class AnalysedFields:
    """The fields and objects that an analysis found."""

    fields: list[FieldRecord]
    objects: list[ObjectRecord]
    areas_mm2: dict[Fault | None, float] = field(default_factory=dict)  # by fault


def read_tiles(job: AnalysisJob, file: Path, layout: Layout) -> tuple[AnalysedFields, Section]:
    """Analyse a whole slide. Each tile becomes a field, numbered from 1."""
    section = read_section(
        file, layout, job.examiner, job.workers, job.progress, lambda n, e: job.save_field(n + 1, e)
    )
    fields, objects, frame_px = [], [], (layout.side_px,) * 2
    for number, tile in enumerate(layout.tiles, 1):
        areas = section.areas_mm2(tile)
        x_um, y_um = (
            np.add((tile.x_px, tile.y_px), layout.side_px / 2) * layout.um_per_px
        ).tolist()
        fields.append(
            FieldRecord(
                number=number,
                x_um=x_um,
                y_um=y_um,
                z_um=0,
                image=field_image(number),
                standard_fields=areas[None] / job.standard_field_mm2,
                fault=max(areas, key=areas.__getitem__) if any(areas.values()) else "empty",
            )
        )
    for each in section.found:
        tile, found = layout.tiles[each.tile], each.detection
        column, row = ((found.x_px, found.y_px) // layout.cell_px).astype(int)
        in_tile, readable = found.moved(-tile.x_px, -tile.y_px), not section.faults[row, column]
        record = object_record(in_tile, fields[each.tile], frame_px, layout.um_per_px, readable)
        objects.append(record.model_copy(update=_CONTAMINANT) if each.contaminant else record)
    return AnalysedFields(fields, objects, section.areas_mm2()), section


def read_images(
    job: AnalysisJob,
    files: Sequence[Path],
    places: Sequence[FieldRecord],
    frame_px: tuple[int, int],
    um_per_px: float,
    stage_moved: bool,
) -> AnalysedFields:
    """Analyse image files as fields.

    An object that recurs at one place in the frame is taken for dust only if `stage_moved`.
    """
    field_log = FieldLog(frame_px, um_per_px, job.standard_field_mm2, job.examiner.weakest)
    examine = partial(_examine, job.examiner, frame_px, um_per_px)
    areas: dict = Counter()
    foreign = 0
    for place, examined in zip(
        places, job.workers.map(examine, map(Path.resolve, files)), strict=True
    ):
        job.save_field(place.number, examined)
        field_log.add(place, examined.found, examined.quality)
        foreign += examined.quality.foreign in (DARK_FIELD, NO_RED)
        for fault, share in examined.quality.shares().items():
            areas[fault] += share * np.prod(frame_px) * um_per_px**2 / 1e6
        if stage_moved and len(field_log.fields) % 25 == 0:
            field_log.reject_dust()
        job.progress("Reading fields", len(field_log.fields), len(files))
    if stage_moved:
        field_log.reject_dust()
    if 2 * foreign > len(files):  # the few that passed, such as those lost in glare, are no better
        return AnalysedFields(
            [
                each if each.fault else each.model_copy(update=_DARK_FIELD)
                for each in field_log.fields
            ],
            [each.model_copy(update=_AMONG_DARK_FIELDS) for each in field_log.objects],
            {"dark field": sum(areas.values())},
        )
    return AnalysedFields(field_log.fields, field_log.objects, areas)


def _examine(
    examiner: Examiner, frame_px: tuple[int, int], um_per_px: float, file: Path
) -> Examined:
    with loaded(file) as pixels:
        return examiner(turned_to(pixels, frame_px), um_per_px)
