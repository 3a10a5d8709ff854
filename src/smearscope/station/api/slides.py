"""The register, review and signing. Each change names the `version` that it was made on."""

from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse

from smearscope.assays.rules import EyeReading, Outcome, ReviewedObject, Verdict
from smearscope.frozen import Frozen
from smearscope.lab import audit_trail, register, settings
from smearscope.lab.atlas import entries
from smearscope.lab.messages import fhir, hl7, outbox
from smearscope.lab.quality import rechecks
from smearscope.lab.records import Signature, Specimen
from smearscope.lab.reports import pdf
from smearscope.lab.review import details, judging, pictures, signing
from smearscope.lab.review.case import OPEN, Case
from smearscope.scans.manifest import Control, Status
from smearscope.station.context import Before, Reviewer, Technician
from smearscope.station.languages import ChosenTranslator
from smearscope.text import Reason, Words

_ARRIVING = "Some images are still arriving from the microscope. Reload the page to see them."
router = APIRouter()


class Change(Frozen):
    version: int


class Judgement(Change):
    verdict: Verdict | None = None
    label: Words | None = None  # one of the slide's `classes`


class Addition(Change):
    field: int
    x_px: float
    y_px: float


class Details(details.DetailsChange, Change):
    """Whatever is not given stays as it is, within the specimen too."""


class Signing(signing.Signing, Change):
    """In an amendment, `unfit` and `comment` stay as last signed unless they are given."""


class Amendment(Change):
    reason: Reason


class ReviewState(Outcome, Change):
    """The result as signed or, while the slide is open, as a signature would now have it."""

    unfit: bool
    otherwise: Outcome | None  # of an open slide, if it were signed with the opposite `unfit`
    number: int | None = None  # of the object just judged or added


class Slide(ReviewState):
    """All that is known of one scan, apart from its objects and images."""

    scan_id: str
    slide_id: str
    assay: str
    state: register.State
    status: Status
    started_at: datetime
    machine_grade: str | None
    machine_headline: str | None  # where the assay gives no grade
    classes: tuple[str, ...]  # that a reviewer may give an object
    reason: str | None
    flags: tuple[str, ...]
    advice: tuple[str, ...]
    simulated: bool
    specimen: Specimen  # this and the next two are as an open amendment has them
    lot: str | None
    control: Control | None
    reading: EyeReading | None  # if it was read by eye
    specimen_id: str | None
    held: bool
    amendment: str | None
    amended_by: str | None
    recheck_grade: str | None  # if a recheck has shown the result in force to be false
    messages: list[dict[str, Any]]  # to laboratory systems, oldest first
    signatures: list[Signature]  # the last is in force


@router.get("/slides")
def slides(session: Technician, page: Annotated[register.Page, Query()]) -> list[dict[str, Any]]:
    """List the slides that match, newest first."""
    with session.transaction() as tx:
        return register.search(tx, page)


@router.get("/register.csv", response_class=Response)
def export(session: Technician, wanted: Annotated[register.Filter, Query()]) -> Response:
    """Return all the slides that match as a CSV file."""

    def pieces() -> Iterator[str]:
        with session.transaction() as tx:
            yield from register.export(tx, wanted)

    session.audit("register exported", **wanted.model_dump(mode="json", exclude_defaults=True))
    headers = {"Content-Disposition": 'attachment; filename="register.csv"'}
    return StreamingResponse(pieces(), headers=headers, media_type="text/csv")


@router.get("/slides/{scan_id}")
def slide(session: Technician, scan_id: str) -> Slide:
    """Return one scan with its result, details and signatures."""
    with session.transaction() as tx:
        return describe(Case(tx, scan_id))


@router.get("/slides/{scan_id}/objects")
def objects(session: Technician, scan_id: str) -> Response:
    """List a scan's objects: added ones first, then by score, and dismissed ones last."""
    with session.transaction() as tx:
        items = Case(tx, scan_id).items()
    items.sort(key=lambda each: (each.machine == "rejected", -(each.score or 2)))
    names = [each.name for each in fields(ReviewedObject)]
    rows = [{name: getattr(each, name) for name in names} for each in items]
    return JSONResponse([row | {"bacilli": row["count"]} for row in rows])


@router.put("/slides/{scan_id}/objects/{number}")
def judge(session: Reviewer, scan_id: str, number: int, given: Judgement) -> ReviewState:
    """Accept or reject an object. A null verdict takes one back."""
    with session.transaction(writing=True) as tx:
        case = Case(tx, scan_id)
        judging.judge(case, given.version, number, given.verdict, given.label)
        return _review_state(case, number)


@router.post("/slides/{scan_id}/objects", status_code=201)
def add(session: Reviewer, scan_id: str, given: Addition) -> ReviewState:
    """Add a bacillus that the machine missed."""
    with session.transaction(writing=True) as tx:
        case = Case(tx, scan_id)
        return _review_state(
            case, judging.add(case, given.version, given.field, given.x_px, given.y_px)
        )


@router.put("/slides/{scan_id}/details")
def set_details(session: Technician, scan_id: str, given: Details) -> Slide:
    """Change the specimen's details, the stain lot, or whether the slide is a control."""
    with session.transaction(writing=True) as tx:
        details.edit(case := Case(tx, scan_id), given.version, given)
        return describe(case)


@router.post("/slides/{scan_id}/signature", status_code=201)
def sign(session: Reviewer, scan_id: str, given: Signing, later: BackgroundTasks) -> Slide:
    """Sign as the caller. `unfit` forgoes a grade, and needs a comment.

    Give the `wording` that was shown, and the signature is refused if the result is another.
    """
    with session.transaction(writing=True) as tx:
        signing.sign(case := Case(tx, scan_id), given.version, given)
        later.add_task(entries.add_signed_bacilli, session, scan_id)
        return describe(case)


@router.post("/slides/{scan_id}/amendment", status_code=201)
def amend(session: Reviewer, scan_id: str, given: Amendment) -> Slide:
    """Reopen a signed result, which stands until the next signature."""
    with session.transaction(writing=True) as tx:
        signing.begin_amendment(case := Case(tx, scan_id), given.version, given.reason)
        return describe(case)


@router.delete("/slides/{scan_id}/amendment")
def drop_amendment(session: Reviewer, scan_id: str, version: int) -> Slide:
    """Drop an unsigned amendment, and put everything back as it was signed."""
    with session.transaction(writing=True) as tx:
        signing.drop_amendment(case := Case(tx, scan_id), version)
        return describe(case)


@router.get("/slides/{scan_id}/report.pdf", response_class=Response)
def report(
    session: Technician, translate: ChosenTranslator, scan_id: str, revision: int | None = None
) -> Response:
    """Return a signed result as a PDF."""
    with session.transaction() as tx:
        signed = (case := Case(tx, scan_id)).signature(revision)
        crops = pictures.confirmed_crops(case, signed, pdf.MOST_CROPS)
        warnings = ["Held: a control of this stain lot has failed."] * case.is_held
        warnings += ["Replaced by a later amendment."] * (signed.revision < case.row["revision"])
    session.audit("report printed", scan_id, revision=signed.revision)
    headers = {
        "Content-Disposition": f'inline; filename="{signed.assay}-{hl7.control_id(signed)}.pdf"'
    }
    return Response(pdf.render(signed, crops, warnings, translate), 200, headers, "application/pdf")


@router.get("/slides/{scan_id}/report.hl7", response_class=Response)
def as_hl7(session: Technician, scan_id: str, revision: int | None = None) -> Response:
    """Return a signed result as an HL7 message."""
    with session.transaction() as tx:
        text = hl7.message(
            signing.result_to_send(Case(tx, scan_id), revision), settings.load(tx.db)
        )
    return Response(text, media_type="text/plain")


@router.get("/slides/{scan_id}/report.fhir")
def as_fhir(session: Technician, scan_id: str, revision: int | None = None) -> Response:
    """Return a signed result as a FHIR DiagnosticReport."""
    with session.transaction() as tx:
        signed, lab = (
            signing.result_to_send(Case(tx, scan_id), revision),
            settings.for_sending(tx.db),
        )
    return JSONResponse(fhir.report(signed, lab.fhir_patient_system), media_type=fhir.MEDIA_TYPE)


@router.get("/slides/{scan_id}/history")
def history(session: Technician, scan_id: str, before: Before = None) -> list[dict[str, Any]]:
    """List a scan's entries in the audit trail, newest first, 200 at a time."""
    with session.transaction() as tx:
        return audit_trail.entries(tx, Case(tx, scan_id).scan_id, before, 200)


def describe(case: Case) -> Slide:
    """Gather what the API and the review page show of a case."""
    manifest, findings = case.manifest, case.manifest.findings
    return Slide(
        **dict(_review_state(case)),
        **dict(case.details),
        **{
            key: case.row[key]
            for key in ("scan_id", "assay", "state", "amendment", "amended_by", "specimen_id")
        },
        **manifest.model_dump(include={"slide_id", "status", "started_at", "simulated"}),
        flags=manifest.flags + case.is_arriving * (_ARRIVING,),
        machine_grade=findings.grade,
        machine_headline=findings.headline,
        classes=findings.classes,
        reason=findings.reason,
        advice=findings.advice,
        held=case.is_held,
        recheck_grade=rechecks.overturned(case.tx.db).get(case.scan_id),
        messages=outbox.listing(case.tx.db, case.scan_id),
        signatures=case.signatures(),
    )


def _review_state(case: Case, number: int | None = None) -> ReviewState:
    state, unfit = case.row["state"], case.was_signed_unfit
    return ReviewState(
        **dict(case.signature().outcome if state == "signed" else case.outcome(unfit)),
        version=case.row["version"],
        unfit=unfit,
        otherwise=case.outcome(not unfit) if state in OPEN else None,
        number=number,
    )
