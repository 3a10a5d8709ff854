"""Reading a slide by hand, and setting up the microscopes for it."""

import time
import uuid
from collections.abc import Generator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, Request, WebSocket, WebSocketDisconnect
from pydantic import Field, ValidationError

from smearscope.analysis.images import read_rgb
from smearscope.analysis.video import Video, is_video
from smearscope.assays.catalogue import DEFAULT_ASSAY, rules_of
from smearscope.atomic_files import private_folder
from smearscope.errors import InputError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab import accounts, hand_microscopes
from smearscope.lab.filing import file_scan
from smearscope.lab.hand_microscopes import HandMicroscope, StationCamera
from smearscope.lab.quality import lots
from smearscope.lab.review.case import Case
from smearscope.scans.folder import check_room
from smearscope.scans.manifest import Control, Order
from smearscope.scans.slides import SlideId
from smearscope.scope.protocol import load_protocol
from smearscope.scope.simulation import keyboard_stage
from smearscope.station.context import Administrator, CurrentStation, Station, Technician
from smearscope.station.hand_readings import OpenReading
from smearscope.station.middleware import token_of
from smearscope.text import Words

router = APIRouter(prefix="/by-hand")
socket_router = APIRouter(prefix="/api/by-hand")
FileName = Annotated[str, Query(min_length=1, max_length=255, description="The file's name")]
LineSpacing = Annotated[float, Query(ge=1, le=100, description="Between its finest lines")]
_RECHECK_S = 5
_SETTLING_FRAMES = 15  # a camera's first frames are often dark


class NewReading(Frozen):
    slide_id: SlideId
    microscope: Words = Field(default="", description="Its name; none for a demo's simulated one")
    assay: Words = DEFAULT_ASSAY
    control: Control | None = None
    continues: str | None = Field(default=None, description="The reading by hand to add to")
    sample: Words = Field(default="2+", description="The slide on the simulated microscope")


class Nudge(Frozen):
    """What the page sends when it has no frame: a demo's arrow keys, in views."""

    x: int = Field(default=0, ge=-9, le=9)
    y: int = Field(default=0, ge=-9, le=9)


@router.post("/reading", status_code=201)
def begin(session: Technician, station: CurrentStation, new: NewReading) -> dict[str, Any]:
    """Begin to read a slide. Pictures then come from the camera, the socket or uploads."""
    from smearscope.scope.by_hand.live import LiveReading
    from smearscope.scope.by_hand.reading import HandRequest
    from smearscope.scope.by_hand.scales import Scale

    check_room(data := station.archive.data)
    is_practice = station.demo and not new.microscope
    practice = keyboard_stage(new.slide_id, new.sample) if is_practice else None
    with session.transaction(writing=True) as tx:
        microscope = (
            HandMicroscope(name="The simulated microscope", um_per_px=practice.um_per_px)
            if practice
            else hand_microscopes.find(tx.db, new.microscope)
        )
        slide_id, assay, lot = new.slide_id, new.assay, lots.in_use(tx.db, microscope.instrument)
        rejected = frozenset[int]()
        if new.continues:
            case = Case(tx, new.continues)
            if not case.can_be_added_to or case.manifest.simulated != is_practice:
                raise RefusedError("No more can be added to that scan.")
            slide_id, assay, lot = case.manifest.slide_id, case.manifest.assay, case.row["lot"]
            rejected = frozenset(
                each.number for each in case.items() if each.machine and each.verdict == "rejected"
            )
        elif new.control and not (lot and rules_of(assay).has_controls):
            raise RefusedError("A control needs a stain lot. Open one on the Quality page.")
        order = Order(
            started_by=session.user.name, control=new.control, continues=new.continues, lot=lot
        )
        request = HandRequest(
            slide_id, assay, load_protocol(station.protocol_file), order, is_practice, rejected
        )
        scale = Scale(microscope.um_per_px, microscope.frame_px, microscope.disc_um)
        live = LiveReading(request, data, scale, microscope.name)
        station.hand_readings.begin(
            session.user.name, OpenReading(live, microscope.camera, practice)
        )
        tx.audit("reading by hand started", new.continues, slide_id=slide_id, on=microscope.name)
    return live.state()


@router.get("/reading")
def look(session: Technician, station: CurrentStation) -> dict[str, Any]:
    """How far your reading has come. It has a `grade` once enough has been read."""
    return station.hand_readings.required(session.user.name).live.state()


@router.post("/reading/camera", status_code=204)
def start_camera(session: Technician, station: CurrentStation) -> None:
    """Read from the microscope's camera on the station's computer, also after it has failed."""
    reading = station.hand_readings.required(session.user.name)
    frames = reading.practice.frames() if reading.practice else _frames(reading.camera)
    reading.live.follow_camera(frames)


@router.post("/uploads/reading", status_code=202)
async def add_file(
    request: Request, session: Technician, station: CurrentStation, name: FileName
) -> dict[str, Any]:
    """Add a photo or a video, sent as the body. A video is read while `is_fed` is true."""
    live = station.hand_readings.required(session.user.name).live
    await run_sync(live.add_file, await _receive(request, station, name), name)
    return live.state()


@router.post("/reading/finish")
def finish(session: Technician, station: CurrentStation) -> dict[str, Any]:
    """Store your reading as a scan, and return what `smearscope scan --json` would print."""
    result = station.hand_readings.take(session.user.name).live.finish()
    file_scan(station.archive, result.folder)
    return result.summary()


@router.delete("/reading", status_code=204)
def discard(session: Technician, station: CurrentStation) -> None:
    """Give up your reading, and store nothing."""
    live = station.hand_readings.take(session.user.name).live
    seen = {key: live.state()[key] for key in ("slide_id", "standard_fields", "accepted")}
    live.abandon()
    with session.transaction(writing=True) as tx:
        tx.audit("reading by hand discarded", **seen)


@router.get("/microscopes")
def microscopes(session: Technician) -> list[HandMicroscope]:
    with session.transaction() as tx:
        return hand_microscopes.all_microscopes(tx.db)


@router.put("/microscopes", status_code=204)
def save_microscope(
    session: Administrator, station: CurrentStation, microscope: HandMicroscope
) -> None:
    """Add a microscope, or replace the one of this name."""
    _check_config(station, microscope.camera)
    station.link_to(microscope.instrument)  # which refuses an unknown site
    with session.transaction(writing=True) as tx:
        hand_microscopes.save(tx, microscope)


@router.delete("/microscopes", status_code=204)
def remove_microscope(session: Administrator, name: Words) -> None:
    with session.transaction(writing=True) as tx:
        hand_microscopes.remove(tx, name)


@router.get("/cameras")
def cameras(session: Administrator, station: CurrentStation) -> list[StationCamera]:
    """The free USB cameras of the station's computer, and the .cfg files that it can find."""
    from smearscope.drivers.discovery import find_usb_cameras

    usb = [StationCamera(usb=each) for each in find_usb_cameras()]
    return usb + [StationCamera(config=each) for each in _configs(station)]


@router.post("/uploads/micrometer")
async def measure_file(
    request: Request,
    session: Administrator,
    station: CurrentStation,
    name: FileName,
    line_um: LineSpacing,
) -> dict[str, Any]:
    """Measure the pixel size in a photo or a video of a stage micrometer, sent as the body."""
    file = await _receive(request, station, name)
    try:
        if is_video(file):
            return await run_sync(lambda: _measure(_settled(Video(file, name).frames()), line_um))
        return await run_sync(lambda: _measure(read_rgb(file), line_um))
    except InputError as error:
        raise InputError(str(error).replace(str(file), name)) from error
    finally:
        file.unlink()


@router.post("/micrometer")
def measure_camera(
    session: Administrator, station: CurrentStation, camera: StationCamera, line_um: LineSpacing
) -> dict[str, Any]:
    """Measure the pixel size of a camera that is looking at a stage micrometer."""
    _check_config(station, camera)
    return _measure(_settled(_frames(camera)), line_um)


@socket_router.websocket("/socket")
async def watch(socket: WebSocket, station: CurrentStation) -> None:
    """Answer each message with the reading's state, after its latest picture if that is new.

    A message is a JPEG frame from the browser's camera, or else a `Nudge`.
    """
    user, views, frames, checked_s = socket.state.user.name, -1, 0, time.monotonic()
    checked_views = views
    await socket.accept()
    with suppress(WebSocketDisconnect, ValidationError):
        while (message := await socket.receive())["type"] == "websocket.receive":
            if time.monotonic() - checked_s > _RECHECK_S:
                checked_s, is_active, checked_views = (
                    time.monotonic(),
                    views != checked_views,
                    views,
                )
                if not await run_sync(
                    accounts.user_of_token, station.archive, token_of(socket), is_active
                ):
                    break
            if (reading := station.hand_readings.of(user)) is None:
                break
            live = reading.live
            if jpeg := message.get("bytes"):
                await run_sync(live.add_live_jpeg, jpeg)
            elif reading.practice:
                nudge = Nudge.model_validate_json(message.get("text") or "{}")
                reading.practice.nudge(complex(nudge.x, nudge.y))
            state = live.state(views)
            if live.frames != frames and (preview := await run_sync(live.preview)):
                await socket.send_bytes(preview)
            views, frames = state["views"], live.frames
            await socket.send_json(state)
    with suppress(RuntimeError, WebSocketDisconnect):  # the page has closed it
        await socket.close()


async def _receive(request: Request, station: Station, name: str) -> Path:
    """Write a request's body to a file of its own, which has the suffix of `name`."""
    check_room(station.archive.data, int(request.headers.get("content-length", 0)) // 600_000)
    suffix = Path(name).suffix.lower()[:6]
    file = (
        private_folder(station.uploads) / f"{uuid.uuid4()}{suffix if suffix[1:].isalnum() else ''}"
    )
    try:
        with file.open("wb") as stream:
            async for chunk in request.stream():
                await run_sync(stream.write, chunk)
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return file


def _frames(camera: StationCamera) -> Generator[np.ndarray, None, None]:
    from smearscope.drivers.lone_camera import micro_manager_frames, usb_frames

    if camera.usb:
        return usb_frames(camera.usb)
    if camera.config:
        return micro_manager_frames(Path(camera.config))
    raise RefusedError("This microscope has no camera on the station's computer.")


def _configs(station: Station) -> list[str]:
    from smearscope.drivers.discovery import find_configs, homes_on_loading

    return [
        str(each) for each in find_configs([station.archive.data]) if not homes_on_loading(each)
    ]


def _check_config(station: Station, camera: StationCamera) -> None:
    """Refuse a file that the station did not offer, since a .cfg file can run code."""
    if camera.config and camera.config not in _configs(station):
        raise InputError("Put the .cfg file in the data folder, and choose it from the list.")


def _settled(frames: Generator[np.ndarray, None, None]) -> np.ndarray:
    with closing(frames):
        *_, last = islice(frames, _SETTLING_FRAMES)
    return last


def _measure(pixels: np.ndarray, line_um: float) -> dict[str, Any]:
    from smearscope.analysis.tracking.scale import line_spacing_px

    um_per_px = float(f"{line_um / line_spacing_px(pixels):.4g}")
    return {"um_per_px": um_per_px, "frame_px": pixels.shape[1::-1]}
