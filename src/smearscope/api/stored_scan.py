"""Gives Python a stored scan's result, its fields, and its objects with their verdicts."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from smearscope.assays.rules import Mark, Verdict, machine_objects, with_verdicts
from smearscope.errors import InputError, NotFoundError
from smearscope.scans.folder import MANIFEST, read_manifest
from smearscope.scans.manifest import Manifest, State, Status
from smearscope.scope.result import Result


@dataclass(frozen=True)
class StoredField:
    """One image at high power. Its position is that of its centre."""

    number: int
    x_um: float
    y_um: float
    z_um: float
    standard_fields: float  # the area that it adds to the area read
    fault: str | None  # why it adds none
    source: str | None  # the name of the file that it was imported from
    file: Path

    @property
    def image(self) -> np.ndarray:
        """The RGB pixels, which are read from the file each time."""
        from smearscope.analysis.images import read_rgb

        return read_rgb(self.file)


@dataclass(frozen=True)
class FoundObject:
    """One row of a scan's table of objects."""

    number: int
    field: int
    source: str | None  # the name of the file that its field was imported from
    x_px: float  # in its field's image
    y_px: float
    x_um: float  # on the slide
    y_um: float
    kind: str | None
    count: int  # over 1 for a clump
    score: float | None
    machine: State | None  # None for an object that a reviewer added
    verdict: Verdict | None  # a reviewer's
    label: str | None  # the class that a reviewer gave it
    accepted: bool  # by the reviewer's verdict, or else by the machine


class StoredScan:
    """A finished scan, opened from its folder. Its review is read once, when first needed."""

    def __init__(self, folder: Path, manifest: Manifest, with_review: bool = True) -> None:
        self.folder, self.manifest, self._with_review = folder, manifest, with_review
        self.scan_id: str = manifest.scan_id
        self.slide_id: str = manifest.slide_id
        self.status: Status = manifest.status
        self.grade: str | None = manifest.findings.grade  # the machine's, and so provisional
        self.reason: str | None = manifest.findings.reason  # why there is no grade
        self.um_per_px: float = manifest.um_per_px

    def __repr__(self) -> str:
        return f"<StoredScan of {self.slide_id}: {self.status}, grade {self.grade}>"

    def summary(self) -> dict[str, Any]:
        """Return what `smearscope scan --json` prints."""
        return Result(self.manifest, self.folder).summary()

    @cached_property
    def fields(self) -> list[StoredField]:
        """The fields that were stored, including those that added no area."""
        images = self.folder.with_name(self.manifest.reanalysis_of or self.folder.name)
        keys = set(StoredField.__annotations__)
        return [
            StoredField(file=images / each.image, **each.model_dump(include=keys))
            for each in self.manifest.findings.fields
        ]

    @cached_property
    def objects(self) -> list[FoundObject]:
        """Every object that was listed, accepted or not. `pandas.DataFrame` takes this list."""
        manifest, rows = self.manifest, []
        fields = {each.number: each for each in manifest.findings.fields}
        for each in with_verdicts(manifest, machine_objects(manifest), self._review[0]):
            field = fields[each.field]
            x_um, y_um = field.place_um(each.x_px, each.y_px, manifest.frame_px, self.um_per_px)
            rows.append(
                FoundObject(
                    *(each.number, each.field, field.source, each.x_px, each.y_px, x_um, y_um),
                    *(each.kind, each.count, each.score, each.machine, each.verdict, each.label),
                    accepted=each.counts,
                )
            )
        return rows

    @property
    def signed_result(self) -> str | None:
        """The result that a person has signed, which may differ from `grade`."""
        return self._review[1]

    @cached_property
    def _review(self) -> tuple[dict[int, Mark], str | None]:
        from smearscope.lab.archive.identity import has_had_archive, is_backup
        from smearscope.lab.archive.store import open_archive
        from smearscope.lab.review.case import Case
        from smearscope.lab.session import command_line_session

        data = self.folder.parent.parent
        if self._with_review and is_backup(data):
            raise InputError(
                f"{data} is a backup. Restore it to read its reviews, or give with_review=False."
            )
        if self._with_review and has_had_archive(data):
            with (
                open_archive(data) as archive,
                command_line_session(archive).transaction() as tx,
                suppress(NotFoundError),  # it has not been filed yet
            ):
                case = Case(tx, self.scan_id)
                return case.marks, case.signature().symbol if case.row["revision"] else None
        return {}, None


def open_scan(folder: Path | str, with_review: bool = True) -> StoredScan:
    """Open a scan's folder. Reviewers' verdicts come from the data folder that it lies in."""
    if not (folder := Path(folder).resolve()).joinpath(MANIFEST).is_file():
        raise InputError(f"{folder} is not the folder of a scan, because it has no {MANIFEST}.")
    return StoredScan(folder, read_manifest(folder), with_review)
