"""The routes that start, watch, pause and cancel scans."""

import shutil
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Response
from pydantic import Field, PositiveInt

from smearscope.analysis.images import encode
from smearscope.assays.catalogue import DEFAULT_ASSAY, rules_of
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab.quality import lots, rechecks
from smearscope.lab.review.case import Case
from smearscope.lab.session import UserSession
from smearscope.lab.specimens import worklists
from smearscope.lab.specimens.registration import NewSpecimen
from smearscope.scans.folder import check_room
from smearscope.scans.manifest import Control, Order
from smearscope.scans.slides import SlideId
from smearscope.scope.batch.worklist import Entry, read_worklist
from smearscope.scope.daemon.messages import FieldCount, Status
from smearscope.scope.simulation import SAMPLE_NAMES
from smearscope.station.context import ChosenLink, CurrentStation, Reviewer, Technician
from smearscope.station.link import Link
from smearscope.station.uploads import Upload, uploaded
from smearscope.text import Words, identifier_key

router = APIRouter()
_LOW_DISK_BYTES = 5 * 10**9


class MicroscopeState(Frozen):
    """All that the Scan page shows."""

    status: Status | None
    trouble: str | None  # why there is no status
    notices: list[str]
    pictures: dict[str, int]  # a number that changes with each


class NewJob(Frozen):
    """The options that a scan and a batch share."""

    assay: Words | None = None  # by default, the protocol file's
    control: Control | None = None
    oiled: bool = Field(default=False, description="False leaves it to the record of oiled slides")
    dry: bool = Field(default=False, description="The smear is new or cleaned, whatever the record")
    ask_about_oil: bool = Field(default=False, description="Refuse if only the record says oiled")

    def for_daemon(self) -> dict[str, Any]:
        if self.oiled and self.dry:
            raise InputError("A slide cannot be both oiled and dry.")
        oiled = self.oiled or (False if self.dry else None)
        return self.model_dump(exclude={"control", "dry", "name", "slide_id"}) | {"oiled": oiled}


class NewScan(NewJob):
    slide_id: SlideId
    slot: PositiveInt | None = None
    fields: FieldCount | None = None
    sample: str | None = None  # on a simulated rig


class NewBatch(NewJob):
    name: str = Field(max_length=255, description="The worklist's file name")
    resume: bool = Field(default=False, description="Keep an earlier batch's results for its IDs")
    rescan: bool = Field(default=False, description="Read every slide, even one read before")


class MoreFields(Frozen):
    slot: PositiveInt | None = Field(default=None, description="By default, that of the first read")


@router.get("/microscope")
def microscope_state(session: Technician, link: ChosenLink) -> MicroscopeState:
    """Say what the microscope is doing. `status.result` is the latest provisional result."""
    free = shutil.disk_usage(link.data).free
    low = f"Only {free / 1e9:.1f} GB of disk is left. Tell the administrator."
    stamps = {name: stamp for name, (stamp, _) in link.pictures.copy().items()}
    status = link.status
    return MicroscopeState(
        status=status and _blinded(session, status),
        trouble=None if status else link.offline_reason,
        notices=[each for each in (*link.notices, free < _LOW_DISK_BYTES and low) if each],
        pictures={} if _shows_hidden_slide(session, link) else stamps,
    )


@router.get("/microscope/{name}.jpg", response_class=Response)
def picture(session: Technician, link: ChosenLink, name: Literal["frame", "map"]) -> Response:
    """Return the latest field, or the map so far."""
    if (latest := link.pictures.get(name)) is None or _shows_hidden_slide(session, link):
        raise NotFoundError("There is no picture yet.")
    return Response(latest[1], media_type="image/jpeg")


@router.post("/microscope/scan", status_code=202)
def scan(session: Technician, link: ChosenLink, new: NewScan) -> Status:
    """Start the scan of one slide."""
    _check_sample(new.sample)
    assay = new.assay or (link.status.assay if link.status else DEFAULT_ASSAY)
    if new.control and not rules_of(assay).has_controls:
        raise InputError("This assay has no controls.")
    if (order := _order(session, link, control=new.control)).control and not order.lot:
        raise RefusedError("A control needs a stain lot. Open one on the Quality page.")
    return _start(session, link, new.slide_id, order, **new.for_daemon())


@router.post("/microscope/batch", status_code=202)
def batch(
    session: Technician,
    link: ChosenLink,
    new: Annotated[NewBatch, Depends()],
    worklist: Upload = b"",
) -> Status:
    """Start on a CSV or xlsx worklist. One that stopped part-way a short while ago resumes."""
    if new.control:
        raise InputError("A worklist is for patients' slides. Scan each control by itself.")
    assay = new.assay or (link.status.assay if link.status else DEFAULT_ASSAY)
    entries, specimens, notes = _read_upload(worklist, new.name, assay)
    check_room(link.data)
    with link.commanding() as client:
        with session.transaction(writing=True) as tx:  # before any of its scans can be filed
            worklists.register_all(tx, specimens)
        order = _order(session, link).model_dump()
        status = client.batch_of(new.name, entries, order=order, **new.for_daemon())
        link.begin_job(notes)
    session.audit("batch started", name=new.name, slides=len(entries), notes=notes or None)
    return _blinded(session, status)


@router.post("/microscope/answer")
def answer(
    session: Technician, link: ChosenLink, prompt_id: Annotated[str, Body(embed=True)]
) -> Status:
    """Confirm that what `status.prompt` asks has been done."""
    _guard_set_up(session, link)
    with link.commanding() as client:
        prompt = client.status().prompt
        if prompt is None or prompt.prompt_id != prompt_id:
            raise RefusedError("That prompt is no longer open.")
        status = client.answer(prompt)
    session.audit("prompt confirmed", prompt=prompt.kind, slide_id=status.slide_id)
    return _blinded(session, status)


@router.post("/microscope/{command}")
def control_job(
    session: Technician,
    link: ChosenLink,
    command: Literal["pause", "resume", "cancel", "park"],
    job_id: Annotated[str | None, Body(embed=True, max_length=100)] = None,
) -> Status:
    """Pause, resume or cancel the job, or park the microscope.

    With `job_id`, the command is refused if another scan or batch has begun since.
    """
    _guard_set_up(session, link)
    with link.commanding() as client:
        status, _ = client.ask(command, job_id=job_id)
    session.audit(f"microscope: {command}", slide_id=status.slide_id)
    return _blinded(session, status)


@router.post("/slides/{scan_id}/more-fields", status_code=202)
def read_more(
    session: Reviewer, station: CurrentStation, scan_id: str, given: MoreFields | None = None
) -> Status:
    """Read the slide in full, when its review leaves too little area for a grade.

    The microscope checks that it still has the slide in view, or else asks for it.
    """
    with session.transaction() as tx:
        case = Case(tx, scan_id)
        manifest, fields = case.manifest, case.outcome(unfit=False).assessment.fields_needed
    if case.row["state"] != "to review" or not fields:
        raise RefusedError("This scan needs no more fields.")
    if manifest.by_hand:
        raise RefusedError("This slide was read by hand. Add more fields on the By hand page.")
    slot = given.slot if given and "slot" in given.model_fields_set else manifest.slot
    order = Order(started_by=session.user.name, continues=scan_id, lot=case.row["lot"])
    link, options = station.link_to(case.instrument), {"fields": fields, "slot": slot}
    return _start(session, link, manifest.slide_id, order, assay=manifest.assay, **options)


@router.post("/slides/{scan_id}/objects/{number}/visit", status_code=204)
def visit(session: Reviewer, station: CurrentStation, scan_id: str, number: int) -> None:
    """Drive the microscope to an object, if its slide is still loaded."""
    with session.transaction() as tx:
        item = (case := Case(tx, scan_id)).item(number)
    link = station.link_to(case.instrument)
    session.audit("object visited", scan_id, number=number)
    with link.commanding() as client:
        pixels = client.visit(scan_id, item.field, item.x_px, item.y_px)
    link.store_picture("frame", encode(pixels, ".jpg"))


def _start(
    session: UserSession, link: Link, slide_id: str, order: Order, **options: object
) -> Status:
    check_room(link.data)
    with link.commanding() as client:
        status = client.start(slide_id, order=order.model_dump(), **options)
        link.begin_job()
    options.pop("ask_about_oil", None)
    session.audit("scan started", order.continues, slide_id=slide_id, **options)
    return _blinded(session, status)


def _order(session: UserSession, link: Link, control: Control | None = None) -> Order:
    with session.transaction() as tx:
        return Order(
            started_by=session.user.name, control=control, lot=lots.in_use(tx.db, link.name)
        )


def _read_upload(
    worklist: bytes, name: str, assay: str
) -> tuple[list[Entry], list[NewSpecimen], list[str]]:
    """Return a worklist's slides and specimens, and a note for whatever was left out of it."""
    notes: list[str] = []
    with uploaded(worklist, name, notes) as (file, note):
        entries = read_worklist(file, note)
        specimens = worklists.read_specimens(file, assay, note)
    for entry in entries:
        _check_sample(entry.sample)
    places = (each.place.replace(str(file), name) for each in entries)
    entries = [e.model_copy(update={"place": p}) for e, p in zip(entries, places, strict=True)]
    return entries, specimens, notes


def _hidden(session: UserSession) -> set[str]:
    with session.transaction() as tx:
        return rechecks.hidden_from(tx)


def _shows_hidden_slide(session: UserSession, link: Link) -> bool:
    return bool(
        (status := link.status) and identifier_key(status.slide_id or "") in _hidden(session)
    )


def _blinded(session: UserSession, status: Status) -> Status:
    """Return the status without what it says of slides that this person is to recheck."""
    if not (hidden := _hidden(session)):
        return status
    concealed = {"status": "to recheck", "grade": None}
    changes: dict[str, Any] = {
        "slides": tuple(
            line.model_copy(update=concealed) if identifier_key(line.slide_id) in hidden else line
            for line in status.slides
        )
    }
    if status.result and identifier_key(status.result["slide_id"]) in hidden:
        changes["result"] = None
    if identifier_key(status.slide_id or "") in hidden:
        changes |= {"note": "", "wipe_owed": False}
    return status.model_copy(update=changes)


def _guard_set_up(session: UserSession, link: Link) -> None:
    """Leave a set-up's prompts and moves to administrators."""
    if link.status and link.status.setup:
        session.user.require("administrator")


def _check_sample(sample: str | None) -> None:
    """Refuse anything but a named sample. The daemon would also take any folder's path."""
    if sample and sample.lower() not in SAMPLE_NAMES:
        raise InputError(f"A simulated sample is one of {', '.join(SAMPLE_NAMES)}.")
