"""One scan as the laboratory works on it: its objects, its details, and the result they give."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from smearscope.assays.catalogue import rules_of
from smearscope.assays.rules import (
    Assessment,
    EarlierRead,
    Mark,
    Outcome,
    Review,
    ReviewedObject,
    machine_objects,
    with_verdicts,
)
from smearscope.errors import ForbiddenError, NotFoundError, RefusedError
from smearscope.lab import settings
from smearscope.lab.archive.tables import cases, holdings, marks, scans, signatures
from smearscope.lab.quality import lots, rechecks
from smearscope.lab.records import Details, Signature, Specimen
from smearscope.lab.session import Transaction
from smearscope.lab.specimens import links
from smearscope.scans.checksums import read_checksums
from smearscope.scans.folder import read_manifest
from smearscope.scans.manifest import FieldRecord, Manifest
from smearscope.scans.transfer import is_arriving

OPEN = "to review", "amending"
RULES_VERSION = 1  # raise it when a rule changes, and unsigned results are decided again
_CLOSED = {
    "signed": "This result is signed. A reviewer can amend it.",
    "superseded": "A later read of this slide has taken this one's place.",
    "no result": "This scan gave nothing to review. Scan the slide again.",
    "re-analysis": "A re-analysis cannot be changed or signed. Open the original scan.",
    "pruned": "This scan's images have been deleted to make room.",
}


@lru_cache(maxsize=8)
def _scan(folder: Path) -> tuple[Manifest, list[ReviewedObject]]:
    manifest = read_manifest(folder)
    return manifest, machine_objects(manifest)


class Case:
    """A filed scan, read within one transaction. Every change to its review goes through this."""

    def __init__(self, tx: Transaction, scan_id: str) -> None:
        self.tx, self.scan_id = tx, scan_id
        query = select(
            cases, scans.c.folder, scans.c.slide_id, scans.c.reanalysis_of, holdings.c.instrument
        ).select_from(cases.join(scans).outerjoin(holdings, holdings.c.scan_id == cases.c.scan_id))
        row = tx.db.execute(query.where(cases.c.scan_id == scan_id)).mappings().first()
        if row is None:
            raise NotFoundError("There is no such scan.")
        if row["slide_key"] in rechecks.hidden_from(tx):
            raise ForbiddenError(
                "You are to recheck this slide, so its result is hidden until you have."
            )
        self.row: dict[str, Any] = dict(row)
        self.folder: Path = tx.data / row["folder"]
        self.images = self.folder.with_name(row["reanalysis_of"] or self.folder.name)
        self.instrument: str = row["instrument"] or ""
        self.rules = rules_of(row["assay"])

    @property
    def manifest(self) -> Manifest:
        return _scan(self.folder)[0]

    @property
    def is_arriving(self) -> bool:
        """Whether its microscope has yet to deliver some of its images."""
        return is_arriving(self.tx.data, self.scan_id)

    @property
    def in_force(self) -> Details:
        """The details as last signed, or as entered on a slide that has never been signed."""
        return Details.from_stored({name: self.row[name] for name in Details.model_fields})

    @property
    def specimen(self) -> Specimen:
        return self.in_force.specimen

    @property
    def details(self) -> Details:
        """The details that the next signature would have."""
        return Details.from_stored(self.row["draft"]) if self.row["draft"] else self.in_force

    @cached_property
    def marks(self) -> dict[int, Mark]:
        """The verdicts that people have given, by the object's number."""
        rows = self.tx.db.execute(select(marks).filter_by(scan_id=self.scan_id)).mappings()
        return {r["number"]: Mark(**{k: r[k] for k in Mark.model_fields}) for r in rows}

    def items(self) -> list[ReviewedObject]:
        """Return the scan's objects with their verdicts, and any that a person has added."""
        return with_verdicts(*_scan(self.folder), self.marks)

    def item(self, number: int) -> ReviewedObject:
        if not 0 <= number < len(items := self.items()):
            raise NotFoundError(f"This scan has no object {number}.")
        return items[number]

    def field(self, number: int) -> FieldRecord:
        for field in self.manifest.findings.fields:
            if field.number == number:
                return field
        raise NotFoundError(f"This scan has no field {number}.")

    def signatures(self) -> list[Signature]:
        """Return every signature of this scan, oldest first."""
        query = select(signatures.c.record).filter_by(scan_id=self.scan_id)
        records = self.tx.db.scalars(query.order_by(signatures.c.revision))
        return list(map(Signature.from_stored, records))

    def signature(self, revision: int | None = None) -> Signature:
        """Return a signature: by default, the one in force."""
        query = select(signatures.c.record).filter_by(scan_id=self.scan_id)
        query = query if revision is None else query.filter_by(revision=revision)
        if record := self.tx.db.scalar(query.order_by(signatures.c.revision.desc()).limit(1)):
            return Signature.from_stored(record)
        raise NotFoundError("There is no such signed result.")

    def earlier_reads(self) -> Iterator["Case"]:
        """Yield the read that this one continues, then the one before that, and so on."""
        case = self
        while case.row["continues"]:
            yield (case := Case(self.tx, case.row["continues"]))

    def later_reads(self) -> Iterator["Case"]:
        """Yield the reads that continue this one, and those that continue them."""
        later = select(cases.c.scan_id).filter_by(continues=self.scan_id)
        for scan_id in self.tx.db.scalars(later).all():
            yield (case := Case(self.tx, scan_id))
            yield from case.later_reads()

    def scans_with_same_id(self) -> list[dict[str, Any]]:
        """Return the latest other scans with this slide ID."""
        others = select(cases).filter_by(slide_key=self.row["slide_key"])
        others = others.where(cases.c.scan_id != self.scan_id).order_by(cases.c.started_at.desc())
        return [dict(row) for row in self.tx.db.execute(others.limit(5)).mappings()]

    @property
    def was_signed_unfit(self) -> bool:
        """Whether the last signer chose to give no grade."""
        if not self.row["revision"]:
            return False
        if (signed := self.signature()).unfit is not None:
            return signed.unfit
        # An older release did not store the choice, but it shows in what was signed.
        items = with_verdicts(*_scan(self.folder), signed.marks)
        could_be_graded = self.rules.is_conclusive(self.rules.assess(self.manifest, Review(items)))
        return could_be_graded and not signed.is_conclusive

    @property
    def is_held(self) -> bool:
        """Whether a failed control holds the stain lot of the result in force."""
        return lots.is_result_held(self.tx.db, self.in_force)

    @property
    def can_be_added_to(self) -> bool:
        """Whether it is an unsigned reading by hand, to which a later one can add fields."""
        is_whole = self.manifest.status in ("complete", "inadequate")
        return self.manifest.by_hand and is_whole and self.row["state"] == "to review"

    def includes(self, earlier: "Case") -> bool:
        """Whether this read holds an earlier one's own fields and objects, and its verdicts."""
        order = self.manifest.order
        is_next = order is not None and order.continues == earlier.scan_id == self.row["continues"]
        return is_next and self.manifest.by_hand and self.manifest.status != "failed"

    @property
    def is_included_later(self) -> bool:
        return any(each.includes(self) for each in self.later_reads())

    def as_reviewed(self, unfit: bool = False) -> Review:
        """Return the verdicts, with those of earlier reads, as the assay's rules take them."""
        counted = confirmed = unjudged = 0
        for case in (each for each in self.earlier_reads() if not each.is_included_later):
            review = Review(case.items(), unfit=case.was_signed_unfit)
            counted, confirmed = max(counted, review.total()), max(confirmed, review.confirmed())
            if not case.row["revision"]:
                unjudged += sum(not e.verdict and e.machine != "rejected" for e in review.objects)
        earlier = EarlierRead(counted=counted, confirmed=confirmed, unjudged=unjudged)
        return Review(self.items(), earlier, unfit, self.details.reading)

    def outcome(self, unfit: bool) -> Outcome:
        """Decide the result that a signature would have now. Nothing else decides one."""
        assessment = self.rules.assess(self.manifest, self.as_reviewed(unfit))
        if obstacle := self._laboratory_obstacle(assessment):
            assessment = assessment.model_copy(update={"obstacle": obstacle})
        return self.rules.outcome(assessment, settings.load(self.tx.db).scale)

    def begin_change(self, version: int, *states: str) -> None:
        """Begin a change, which must name the version that its author saw."""
        if version != self.row["version"]:
            who = self.row["changed_by"] or "someone"
            raise RefusedError(f"This slide was changed by {who} since you opened it. Reload it.")
        if self.row["state"] not in (states or OPEN):
            raise RefusedError(
                _CLOSED.get(self.row["state"], f"This slide is {self.row['state']}.")
            )
        self.increment_version()

    def increment_version(self) -> None:
        """Count a change, so that pages opened before it can no longer make theirs."""
        self.change(version=self.row["version"] + 1, changed_by=self.tx.user.name)

    def change(self, **values: Any) -> None:
        """Store new values in this case's row."""
        self.row |= values
        self.tx.db.execute(update(cases).filter_by(scan_id=self.scan_id).values(values))

    def put_in_force(self, details: Details) -> None:
        """Make these the details that the register shows, and drop any draft."""
        self.change(
            specimen=details.specimen.stored(),
            lot=details.lot,
            control=details.control,
            reading=details.reading and details.reading.model_dump(),
            search=details.specimen.search_text(self.row["slide_id"]),
            draft=None,
        )
        self.row["specimen_id"] = links.follow_slide(self.tx, self.row)

    def refresh_result(self) -> None:
        """Bring the register's provisional result up to date, here and in the later reads."""
        for case in (self, *self.later_reads()):
            if case is not self and case.row["state"] in OPEN:
                case.increment_version()
            if case.row["result"] and not case.row["revision"]:
                result = case.rules.assess(case.manifest, case.as_reviewed()).result
                case.change(result=result, rules_version=RULES_VERSION)

    def _laboratory_obstacle(self, assessment: Assessment) -> str | None:
        if not self.rules.is_conclusive(assessment):
            return None
        if assessment.result in self.rules.negative_results and self.manifest.status != "complete":
            return (
                "The slide was not read in full, so it cannot be negative."  # by any assay's rules
            )
        if lots.is_result_held(self.tx.db, details := self.details):
            return f"A control of stain lot {details.lot} failed, so its results are held."
        if assessment.result not in self.rules.positive_results and (
            lost := self._lost_field_images()
        ):
            if self.is_arriving:
                return "This result can be signed once the images of its fields have arrived."
            return (
                f"This result cannot be checked, because images of its fields are missing or "
                f"damaged: {lost}. Restore them from a backup, or scan the slide again."
            )
        return None

    def _lost_field_images(self) -> int:
        if self.row["fields_deleted"]:  # by the retention rule, after they were seen and signed
            return 0
        checksums, lost = read_checksums(self.images), 0
        for name in {each.image for each in self.manifest.findings.fields if each.standard_fields}:
            size_bytes = file.stat().st_size if (file := self.images / name).exists() else 0
            lost += not size_bytes or (
                name in checksums and size_bytes != checksums[name].size_bytes
            )
        return lost
