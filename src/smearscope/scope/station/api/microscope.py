"""Starting, watching and steering scans."""

import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Response
from pydantic import PositiveInt

from smearscope.analysis.images import encode
from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.frozen import Frozen
from smearscope.scope.archive.intake import lot_in_use, now
from smearscope.scope.assays import ScannedAssay
from smearscope.scope.batch.worklist import read_worklist
from smearscope.scope.daemon.messages import FieldCount, Status
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import Desk
from smearscope.scope.simulation import SAMPLE_NAMES
from smearscope.scope.station.context import Chosen, Here, Reviewer, Technician
from smearscope.scope.station.link import Link
from smearscope.scope.storage.folder import check_room
from smearscope.scope.storage.manifest import Control, Order
from smearscope.scope.storage.slides import SlideId

router = APIRouter()
_LOW_DISK_BYTES = 5 * 10**9


class Scene(Frozen):
    status: Status | None
    trouble: str | None  # why there is no status
    notices: list[str]
    pictures: dict[str, int]  # a number that changes with each


class NewScan(Frozen):
    slide_id: SlideId
    assay: ScannedAssay | None = None  # by default, the protocol file's
    oiled: bool = False  # false leaves it to the record
    slot: PositiveInt | None = None
    fields: FieldCount | None = None
    control: Control | None = None
    sample: str | None = None  # on a simulated rig


@router.get("/microscope")
async def look(desk: Technician, link: Chosen) -> Scene:
    """What the microscope is doing. `status.result` is the latest slide's provisional result."""
    free = shutil.disk_usage(link.data).free
    low = f"Only {free / 1e9:.1f} GB of disk is left. Tell the administrator."
    return Scene(
        status=link.status,
        trouble=None if link.status else link.trouble,
        notices=[each for each in (link.notice, free < _LOW_DISK_BYTES and low) if each],
        pictures={name: stamp for name, (stamp, _) in link.pictures.copy().items()},
    )


@router.get("/microscope/{name}.jpg", response_class=Response)
async def picture(desk: Technician, link: Chosen, name: Literal["frame", "map"]) -> Response:
    """The live field, or the map so far."""
    if (latest := link.pictures.get(name)) is None:
        raise NotFoundError("There is no picture yet.")
    return Response(latest[1], media_type="image/jpeg")


@router.post("/microscope/scan", status_code=202)
def scan(desk: Technician, link: Chosen, new: NewScan) -> Status:
    """Start on one slide."""
    _check_sample(new.sample)
    if new.control and (new.assay or getattr(link.status, "assay", "afb")) != "afb":
        raise InputError("Controls are for sputum smears.")
    with desk() as work:
        if new.control and not lot_in_use(work.db, now()):
            raise RefusedError("A control needs a stain lot. Open one on the Quality page.")
    order = Order(started_by=desk.user.name, control=new.control)
    options = new.model_dump(include={"assay", "slot", "fields", "sample"})
    return _start(desk, link, new.slide_id, order, oiled=new.oiled or None, **options)


@router.post("/microscope/batch", status_code=202)
def batch(
    desk: Technician,
    link: Chosen,
    worklist: Annotated[bytes, Body(media_type="application/octet-stream")],
    name: Annotated[str, Query(max_length=255, description="The worklist's file name")],
    rescan: bool = False,
    assay: ScannedAssay | None = None,
) -> Status:
    """Start on a CSV or xlsx worklist. The same one again resumes."""
    suffix = Path(name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"worklist{suffix if suffix[1:5].isalnum() else ''}"[:13]
        file.write_bytes(worklist)
        try:
            entries = read_worklist(file)
        except InputError as error:
            raise InputError(str(error).replace(str(file), name)) from error
    entries = [e.model_copy(update={"place": e.place.replace(str(file), name)}) for e in entries]
    for entry in entries:
        _check_sample(entry.sample)
    check_room(link.data)
    with link.commanding() as client:
        order = Order(started_by=desk.user.name).model_dump()
        status = client.batch_of(name, entries, assay=assay, rescan=rescan, order=order)
        link.forget_last_job()
    _note(desk, "batch started", name=name, slides=len(entries))
    return status


@router.post("/microscope/answer")
def answer(desk: Technician, link: Chosen, prompt_id: Annotated[str, Body(embed=True)]) -> Status:
    """Confirm that what `status.prompt` asks has been done."""
    with link.commanding() as client:
        prompt = client.status().prompt
        if prompt is None or prompt.prompt_id != prompt_id:
            raise RefusedError("That prompt is no longer open.")
        status = client.answer(prompt)
    _note(desk, "prompt confirmed", prompt=prompt.kind, slide_id=status.slide_id)
    return status


@router.post("/microscope/{command}")
def steer(
    desk: Technician, link: Chosen, command: Literal["pause", "resume", "cancel", "park"]
) -> Status:
    with link.commanding() as client:
        status = getattr(client, command)()
    _note(desk, f"microscope: {command}", slide_id=status.slide_id)
    return status


@router.post("/slides/{scan_id}/more-fields", status_code=202)
def read_more(
    desk: Reviewer,
    station: Here,
    scan_id: str,
    slot: Annotated[PositiveInt | None, Body(embed=True)] = None,
) -> Status:
    """Read the slide in full, when its review leaves too little area for a grade."""
    with desk() as work:
        case = Case(work, scan_id)
        manifest, fields = case.manifest, case.standing().fields_needed
    if case.row["state"] != "to review" or not fields:
        raise RefusedError("This scan needs no more fields.")
    order = Order(started_by=desk.user.name, continues=scan_id)
    return _start(
        desk,
        station.link_to(case.instrument),
        manifest.slide_id,
        order,
        assay="afb",
        fields=fields,
        slot=slot,
    )


@router.post("/slides/{scan_id}/objects/{number}/visit", status_code=204)
def visit(desk: Reviewer, station: Here, scan_id: str, number: int) -> None:
    """Drive the microscope to an object, if its slide is still loaded."""
    with desk() as work:
        item = (case := Case(work, scan_id)).item(number)
    link = station.link_to(case.instrument)
    _note(desk, "object visited", scan_id, number=number)
    with link.commanding() as client:
        pixels = client.visit(scan_id, item.field, item.x_px, item.y_px)
    link.show("frame", encode(pixels, ".jpg"))


def _start(desk: Desk, link: Link, slide_id: str, order: Order, **options: object) -> Status:
    check_room(link.data)
    with link.commanding() as client:
        status = client.start(slide_id, order=order.model_dump(), **options)
        link.forget_last_job()
    _note(desk, "scan started", order.continues, slide_id=slide_id, **options)
    return status


def _check_sample(sample: str | None) -> None:
    """The daemon would also take a folder, which is not for people at a browser to choose."""
    if sample and sample.lower() not in SAMPLE_NAMES:
        raise InputError(f"A simulated sample is one of {', '.join(SAMPLE_NAMES)}.")


def _note(desk: Desk, action: str, scan_id: str | None = None, **detail: object) -> None:
    with desk(writing=True) as work:
        work.note(action, scan_id, **detail)
