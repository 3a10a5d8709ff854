"""The register, review and signing. Each change names the `version` that it was made on."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, BackgroundTasks, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse

from smearscope.frozen import Frozen
from smearscope.scope.assays import review
from smearscope.scope.atlas import entries
from smearscope.scope.exchange import fhir, hl7
from smearscope.scope.laboratory import pictures, register, settings, signing, trail
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import Reason, Remark, Words
from smearscope.scope.laboratory.records import Signature, Specimen
from smearscope.scope.reports import pdf
from smearscope.scope.station.context import Before, Reviewer, Technician
from smearscope.scope.storage.manifest import Control, Status

router = APIRouter()


class Change(Frozen):
    version: int


class Judgement(Change):
    verdict: review.Verdict | None = None
    label: Words | None = None  # one of the slide's `classes`


class Addition(Change):
    field: int
    x_px: float
    y_px: float


class Details(Change):
    specimen: Specimen = Specimen()
    lot: Words | None = None  # each of these stays as it is, unless it is given
    control: Control | None = None


class Signing(Change):
    comment: Remark = ""
    unfit: bool = False


class Amendment(Change):
    reason: Reason


class Progress(Change):
    """The result as signed or, while the slide is open, as its review now stands."""

    standing: review.Standing
    wording: str
    tally: str
    number: int | None = None  # of the object just judged or added


class Slide(Progress):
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
    specimen: Specimen
    lot: str | None
    control: Control | None
    held: bool
    amendment: str | None
    signatures: list[Signature]  # the last is in force


@router.get("/slides")
def slides(desk: Technician, page: Annotated[register.Page, Query()]) -> list[dict[str, Any]]:
    """The register, newest first."""
    with desk() as work:
        return register.search(work, page)


@router.get("/register.csv", response_class=Response)
def export(desk: Technician, wanted: Annotated[register.Filter, Query()]) -> Response:
    def pieces() -> Iterator[str]:
        with desk() as work:
            yield from register.export(work, wanted)

    with desk(writing=True) as work:
        work.note("register exported", **wanted.model_dump(mode="json", exclude_defaults=True))
    headers = {"Content-Disposition": 'attachment; filename="register.csv"'}
    return StreamingResponse(pieces(), headers=headers, media_type="text/csv")


@router.get("/slides/{scan_id}")
def slide(desk: Technician, scan_id: str) -> Slide:
    with desk() as work:
        return describe(Case(work, scan_id))


@router.get("/slides/{scan_id}/objects")
def objects(desk: Technician, scan_id: str) -> Response:
    """Added objects, then by score, and last those that the machine dismissed."""
    with desk() as work:
        items = Case(work, scan_id).items()
    items.sort(key=lambda each: (each.machine == "rejected", -(each.score or 2)))
    return JSONResponse([each._asdict() for each in items])


@router.put("/slides/{scan_id}/objects/{number}")
def judge(desk: Reviewer, scan_id: str, number: int, given: Judgement) -> Progress:
    """Accept or reject an object. A null verdict takes one back."""
    with desk(writing=True) as work:
        (case := Case(work, scan_id)).judge(given.version, number, given.verdict, given.label)
        return _progress(case, number)


@router.post("/slides/{scan_id}/objects", status_code=201)
def add(desk: Reviewer, scan_id: str, given: Addition) -> Progress:
    """Add a bacillus that the machine missed."""
    with desk(writing=True) as work:
        case = Case(work, scan_id)
        return _progress(case, case.add(given.version, given.field, given.x_px, given.y_px))


@router.put("/slides/{scan_id}/details")
def set_details(desk: Technician, scan_id: str, given: Details) -> Slide:
    with desk(writing=True) as work:
        case = Case(work, scan_id)
        wanted = case.row | given.model_dump(exclude_unset=True)
        case.describe(given.version, given.specimen, wanted["lot"], wanted["control"])
        return describe(case)


@router.post("/slides/{scan_id}/signature", status_code=201)
def sign(desk: Reviewer, scan_id: str, given: Signing, later: BackgroundTasks) -> Slide:
    """Sign as the caller. `unfit` forgoes a grade, and needs a comment."""
    with desk(writing=True) as work:
        signing.sign(case := Case(work, scan_id), given.version, given.comment, given.unfit)
        later.add_task(entries.learn_bacilli, desk, scan_id)
        return describe(case)


@router.post("/slides/{scan_id}/amendment", status_code=201)
def amend(desk: Reviewer, scan_id: str, given: Amendment) -> Slide:
    """Reopen a signed result, which stands until the next signature."""
    with desk(writing=True) as work:
        signing.begin_amendment(case := Case(work, scan_id), given.version, given.reason)
        return describe(case)


@router.delete("/slides/{scan_id}/amendment")
def drop_amendment(desk: Reviewer, scan_id: str, version: int) -> Slide:
    with desk(writing=True) as work:
        signing.drop_amendment(case := Case(work, scan_id), version)
        return describe(case)


@router.get("/slides/{scan_id}/report.pdf", response_class=Response)
def report(desk: Technician, scan_id: str, revision: int | None = None) -> Response:
    with desk(writing=True) as work:
        signed = signing.signature_of(case := Case(work, scan_id), revision)
        confirmed = [number for number, mark in signed.marks.items() if mark.verdict == "accepted"]
        case.marks = signed.marks  # and not those of an amendment
        crops = [pictures.crop(case, number) for number in confirmed[: pdf.MOST_CROPS]]
        warnings = ["Held: a control of this stain lot has failed."] * case.held
        warnings += ["Replaced by a later amendment."] * (signed.revision < case.row["revision"])
        work.note("report printed", scan_id, revision=signed.revision)
    headers = {
        "Content-Disposition": f'inline; filename="{signed.assay}-{hl7.control_id(signed)}.pdf"'
    }
    return Response(pdf.render(signed, crops, warnings), 200, headers, "application/pdf")


@router.get("/slides/{scan_id}/report.hl7", response_class=Response)
def as_hl7(desk: Technician, scan_id: str, revision: int | None = None) -> Response:
    with desk() as work:
        text = hl7.message(signing.released(Case(work, scan_id), revision), settings.load(work.db))
    return Response(text, media_type="text/plain")


@router.get("/slides/{scan_id}/report.fhir")
def as_fhir(desk: Technician, scan_id: str, revision: int | None = None) -> Response:
    with desk() as work:
        signed = signing.released(Case(work, scan_id), revision)
    return JSONResponse(fhir.report(signed), media_type=fhir.MEDIA_TYPE)


@router.get("/slides/{scan_id}/history")
def history(desk: Technician, scan_id: str, before: Before = None) -> list[dict[str, Any]]:
    """Its entries in the audit trail, newest first, 200 at a time."""
    with desk() as work:
        return trail.entries(work, Case(work, scan_id).scan_id, before, 200)


def describe(case: Case) -> Slide:
    manifest, findings = case.manifest, case.manifest.findings
    return Slide(
        **dict(_progress(case)),
        **{
            key: case.row[key]
            for key in ("scan_id", "assay", "state", "lot", "control", "amendment")
        },
        **manifest.model_dump(include={"slide_id", "status", "started_at", "flags", "simulated"}),
        machine_grade=findings.grade,
        machine_headline=findings.headline,
        classes=findings.classes,
        reason=findings.reason,
        advice=findings.advice,
        specimen=case.specimen,
        held=case.held,
        signatures=case.signatures(),
    )


def _progress(case: Case, number: int | None = None) -> Progress:
    if case.row["state"] == "signed":
        signed = signing.signature_of(case)
        standing, words = signed.standing, signed.wording
    else:
        standing, cdc = case.standing(), settings.load(case.work.db).scale == "CDC"
        words = case.rules.wording(*case.rules.on_scale(standing, cdc), standing)
    tally, version = case.rules.tally_line(standing), case.row["version"]
    return Progress(version=version, standing=standing, wording=words, tally=tally, number=number)
