"""One scan under review: its objects, a person's verdicts, and its specimen's details."""

import math
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import delete, select, update

from smearscope.errors import ForbiddenError, InputError, NotFoundError, RefusedError
from smearscope.scope.archive.intake import search_key
from smearscope.scope.archive.tables import audit, cases, holdings, marks, scans, signatures
from smearscope.scope.assays import review
from smearscope.scope.assays.afb.rules import control_state
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.laboratory import lots, rechecks
from smearscope.scope.laboratory.desk import Work
from smearscope.scope.laboratory.records import Signature, Specimen
from smearscope.scope.storage.folder import read_manifest
from smearscope.scope.storage.manifest import Control, FieldRecord, Manifest

_SAME_OBJECT_UM = 0.7
_MOST_ADDED = 1000
_CLOSED = {
    "signed": "This result is signed. A reviewer can amend it.",
    "superseded": "A later read of this slide has taken this one's place.",
    "no result": "This scan gave nothing to review. Scan the slide again.",
    "re-analysis": "A re-analysis is only to look at. Change or amend the scan that it is of.",
    "pruned": "This scan's images have been pruned.",
}


@lru_cache(maxsize=8)
def _scan(folder: Path) -> tuple[Manifest, list[review.Item]]:
    manifest = read_manifest(folder)
    return manifest, review.machine_items(manifest)


class Case:
    def __init__(self, work: Work, scan_id: str) -> None:
        self.work, self.scan_id = work, scan_id
        query = select(
            cases, scans.c.folder, scans.c.slide_id, scans.c.reanalysis_of, holdings.c.instrument
        ).select_from(cases.join(scans).outerjoin(holdings, holdings.c.scan_id == cases.c.scan_id))
        row = work.db.execute(query.where(cases.c.scan_id == scan_id)).mappings().first()
        if row is None:
            raise NotFoundError("There is no such scan.")
        if row["slide_key"] in rechecks.hidden_from(work):
            raise ForbiddenError(
                "You are to recheck this slide, so its result is hidden until then."
            )
        self.row: dict[str, Any] = dict(row)
        self.folder: Path = work.data / row["folder"]
        self.images = self.folder.with_name(row["reanalysis_of"] or self.folder.name)
        self.instrument: str = row["instrument"] or ""
        self.rules = rules_of(row["assay"])

    @property
    def manifest(self) -> Manifest:
        return _scan(self.folder)[0]

    @property
    def specimen(self) -> Specimen:
        return Specimen.model_validate(self.row["specimen"])

    @cached_property
    def marks(self) -> dict[int, review.Mark]:
        rows = self.work.db.execute(select(marks).filter_by(scan_id=self.scan_id)).mappings()
        return {
            r["number"]: review.Mark(**{k: r[k] for k in review.Mark.model_fields}) for r in rows
        }

    def items(self) -> list[review.Item]:
        return review.marked(*_scan(self.folder), self.marks)

    def item(self, number: int) -> review.Item:
        if not 0 <= number < len(items := self.items()):
            raise NotFoundError(f"This scan has no object {number}.")
        return items[number]

    def field(self, number: int) -> FieldRecord:
        for field in self.manifest.findings.fields:
            if field.number == number:
                return field
        raise NotFoundError(f"This scan has no field {number}.")

    def standing(self, unfit: bool = False) -> review.Standing:
        earlier = self.row["continues"] and Case(self.work, self.row["continues"]).standing()
        standing = self.rules.assess(
            self.manifest, self.items(), earlier.confirmed if earlier else 0, unfit
        )
        if self.held and standing.conclusive:
            hold = f"A control of stain lot {self.row['lot']} failed, so its results are held."
            return standing.model_copy(update={"obstacle": hold})
        return standing

    @property
    def held(self) -> bool:
        return not self.row["control"] and self.row["lot"] in lots.held(self.work.db)

    def signatures(self) -> list[Signature]:
        query = (
            select(signatures.c.record)
            .filter_by(scan_id=self.scan_id)
            .order_by(signatures.c.revision)
        )
        return [Signature.model_validate(record) for record in self.work.db.scalars(query)]

    def namesakes(self) -> list[dict[str, Any]]:
        """The latest other scans with this slide ID."""
        query = (
            select(cases)
            .filter_by(slide_key=self.row["slide_key"])
            .order_by(cases.c.started_at.desc())
        )
        others = query.where(cases.c.scan_id != self.scan_id).limit(5)
        return [dict(row) for row in self.work.db.execute(others).mappings()]

    def claim(self, version: int, *states: str) -> None:
        """Every change starts here, and names the version that its author saw."""
        if version != self.row["version"]:
            latest = (
                select(audit.c.user).filter_by(scan_id=self.scan_id).order_by(audit.c.id.desc())
            )
            who = self.work.db.scalar(latest) or "someone"
            raise RefusedError(f"This slide was changed by {who} since you opened it. Reload it.")
        if self.row["state"] not in (states or ("to review", "amending")):
            raise RefusedError(
                _CLOSED.get(self.row["state"], f"This slide is {self.row['state']}.")
            )
        self.change(version=version + 1)

    def change(self, **values: Any) -> None:
        self.row |= values
        self.work.db.execute(update(cases).filter_by(scan_id=self.scan_id).values(values))

    def judge(
        self, version: int, number: int, verdict: review.Verdict | None, label: str | None = None
    ) -> None:
        """None takes a verdict back. An added object then stays, as rejected."""
        self.claim(version)
        item, classes = self.item(number), self.manifest.findings.classes
        if verdict == "accepted" and classes:
            if (label := label or item.label or item.kind) not in classes:
                raise InputError(f"Give it a class: {', '.join(classes)}.")
        elif label:
            raise InputError("Only an accepted cell has a class.")
        if item.machine is None:
            change = {"verdict": verdict or "rejected", "label": label}
            self._mark(number, self.marks[number].model_copy(update=change))
        else:
            self._mark(number, review.Mark(verdict=verdict, label=label) if verdict else None)
        self.work.note(f"object {verdict or 'reopened'}", self.scan_id, number=number, label=label)

    def add(self, version: int, field: int, x_px: float, y_px: float) -> int:
        """A click on an object that is listed already accepts that one. Gives its number."""
        if self.manifest.findings.classes:
            raise RefusedError("A cell that a person picks out would bias the count.")
        (width, height), items = self.manifest.frame_px, self.items()
        if not (0 <= x_px < width and 0 <= y_px < height):
            raise InputError("That point lies outside the field.")
        for each in items:
            apart_um = math.dist((each.x_px, each.y_px), (x_px, y_px)) * self.manifest.um_per_px
            if each.field == field and apart_um < _SAME_OBJECT_UM:
                self.judge(version, each.number, "accepted")
                return each.number
        if len(items) - len(self.manifest.findings.objects) >= _MOST_ADDED:
            raise InputError(f"At most {_MOST_ADDED} objects can be added to a scan.")
        self.claim(version)
        place = {"field": self.field(field).number, "x_px": x_px, "y_px": y_px}
        self._mark(len(items), review.Mark.model_validate(place | {"verdict": "accepted"}))
        self.work.note("object added", self.scan_id, number=len(items), **place)
        return len(items)

    def describe(
        self, version: int, specimen: Specimen, lot: str | None, control: Control | None
    ) -> None:
        self.claim(version, "to review", "amending", "no result")
        if (lot, control) != (self.row["lot"], self.row["control"]):
            if self.row["control_state"] == "failed":
                raise RefusedError(
                    "A failed control stays with its lot. A reviewer can release the lot."
                )
            if self.held:
                self.work.user.need("reviewer")
            if not self.rules.has_controls:
                raise InputError("Stain lots and controls are for sputum smears.")
            if control or lot:
                lots.check(self.work.db, lot)
            state = control_state(control, self.manifest, self.row["result"])
            self.change(lot=lot, control=control, control_state=state)
        self.set_specimen(specimen)
        self.work.note(
            "details changed", self.scan_id, lot=lot, control=control, **self.row["specimen"]
        )

    def set_specimen(self, specimen: Specimen) -> None:
        words = (
            self.row["slide_id"],
            specimen.patient_id,
            specimen.name,
            specimen.order_number,
            specimen.facility,
        )
        stored = specimen.model_dump(mode="json", exclude_defaults=True)
        self.change(specimen=stored, search=search_key(" ".join(words)))

    def set_marks(self, wanted: dict[int, review.Mark]) -> None:
        for number in self.marks.keys() | wanted.keys():
            if self.marks.get(number) != wanted.get(number):
                self._mark(number, wanted.get(number))

    def _mark(self, number: int, mark: review.Mark | None) -> None:
        key = {"scan_id": self.scan_id, "number": number}
        self.marks.pop(number, None)
        self.work.db.execute(delete(marks).filter_by(**key))
        if mark:
            self.marks[number] = mark
            self.work.db.execute(marks.insert().values(key | mark.model_dump()))
        if not self.row["revision"]:
            self.change(result=self.standing().result)
