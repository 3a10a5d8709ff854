"""Joining a consultation. All that happens in one goes over its WebSocket."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC
from typing import Annotated, Any

from anyio import CancelScope
from anyio.to_thread import run_sync
from fastapi import APIRouter, Query, WebSocket, WebSocketDisconnect
from pydantic import PositiveInt, ValidationError

from smearscope.analysis import overlay
from smearscope.analysis.bacilli.files import COARSEST_UM_PER_PX
from smearscope.analysis.cells.methods import Similarity
from smearscope.errors import (
    ForbiddenError,
    InputError,
    NotFoundError,
    RefusedError,
    SmearscopeError,
)
from smearscope.frozen import Frozen
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.atlas import samples, search
from smearscope.scope.laboratory import accounts, chat
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import Desk
from smearscope.scope.station.consultation import messages
from smearscope.scope.station.consultation.room import Room, Viewer
from smearscope.scope.station.consultation.subjects import Live, Stored, Subject
from smearscope.scope.station.context import Here, Station, Technician
from smearscope.scope.station.guard import token_of
from smearscope.scope.storage.slides import SlideId, same_id
from smearscope.text import Words

router = APIRouter(prefix="/api/consultations")
_MOST_ROOMS, _MESSAGES_PER_S, _RECHECK_S = 50, 100, 5
_OVER = "That consultation is over."


class Place(Frozen):
    """A stored scan, or else a microscope and the slide that is on it."""

    scan_id: Words | None = None
    instrument: Words = ""
    slide_id: SlideId | None = None
    slot: PositiveInt | None = None
    oiled: bool = False
    join_only: bool = False  # refuse to open a new consultation, if there is none to join

    @property
    def key(self) -> tuple[str | None, str]:
        return self.scan_id, "" if self.scan_id else self.instrument


class Likeness(Place):
    kind: samples.Kind = "cell"
    by: Similarity = "embedding"


@router.get("")
def listing(desk: Technician, station: Here) -> list[dict[str, Any]]:
    """Those under way."""
    return [
        {"scan_id": scan_id, "instrument": instrument, "slide_id": room.subject.slide_id}
        | {"people": [each.desk.user.full_name for each in room.viewers]}
        | {"may_end": room.may_end(desk.user)}
        for (scan_id, instrument), room in station.rooms.copy().items()
    ]


@router.delete("", status_code=204)
async def end(desk: Technician, station: Here, place: Annotated[Place, Query()]) -> None:
    """End a consultation for everyone in it. This is for its host, or an administrator."""
    if (room := station.rooms.get(place.key)) is None:
        raise NotFoundError(_OVER)
    if not room.may_end(desk.user):
        raise ForbiddenError("Only its host or an administrator can end a consultation.")
    room.ended.set()
    await run_sync(_note, desk, "consultation ended", room.scan_id, room.subject.slide_id)


@router.get("/chat")
def history(desk: Technician, slide_id: Annotated[SlideId, Query()]) -> list[dict[str, Any]]:
    """The latest 500 lines about a slide, oldest first."""
    with desk() as work:
        return [line | {"at": line["at"].replace(tzinfo=UTC)} for line in chat.said(work, slide_id)]


@router.get("/similar")
def similar(
    desk: Technician, station: Here, asked: Annotated[Likeness, Query()]
) -> search.Likeness:
    """Objects like the one in the middle of a consultation's view."""
    if (room := station.rooms.get(asked.key)) is None:
        raise NotFoundError(_OVER)
    with desk() as work:
        chat.said(work, slide_id := room.subject.slide_id)
        patient_id = Case(work, room.scan_id).specimen.patient_id if room.scan_id else ""
    pixels, um_per_px = room.subject.in_full()
    if um_per_px > COARSEST_UM_PER_PX:
        raise RefusedError("Centre the object at high power first.")
    side_px = round(rules_of("leukocytes" if asked.kind == "cell" else "afb").crop_um / um_per_px)
    crop = overlay.crop(pixels, pixels.shape[1] / 2, pixels.shape[0] / 2, side_px)
    with desk() as work:
        sample = samples.of_crop(asked.kind, crop, um_per_px)
        return search.similar(
            work, station.shelves[asked.kind], sample, asked.by, slide_id, patient_id
        )


@router.websocket("/socket")
async def attend(socket: WebSocket, station: Here, place: Annotated[Place, Query()]) -> None:
    async def send(message: dict[str, Any] | bytes) -> None:
        if isinstance(message, bytes):
            return await socket.send_bytes(message)
        return await socket.send_text(json.dumps(message, default=lambda at: f"{at.isoformat()}Z"))

    desk = Desk(station.archive, socket.state.user)
    await socket.accept()
    try:
        subject, lines = await run_sync(_prepare, desk, station, place)
        if place.join_only and place.key not in station.rooms:
            raise RefusedError(_OVER)
        if place.key not in station.rooms and len(station.rooms) < _MOST_ROOMS:
            station.rooms[place.key] = Room(subject, desk, lines, place.scan_id)
        room = station.rooms.get(place.key)
        if room is None or not same_id(room.subject.slide_id, subject.slide_id):
            raise RefusedError(
                "This microscope is showing another slide, or there are too many consultations."
            )
        viewer = room.join(desk)
    except SmearscopeError as error:
        await send({"refused": str(error)})
        return await socket.close()
    if len(room.viewers) == 1:
        room.hear(viewer, messages.Simple(do="ask"))
    jobs = (
        room.feed(viewer, send),
        _listen(socket, room, viewer),
        _stay_signed_in(station, socket, viewer),
        room.ended.wait(),
    )
    tasks = [asyncio.create_task(each) for each in jobs]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        if len(room.viewers) == 1:
            del station.rooms[place.key]
        with CancelScope(shield=True):
            await room.leave(viewer)
            await asyncio.gather(*tasks, return_exceptions=True)
    with suppress(RuntimeError, WebSocketDisconnect):  # the viewer has closed it
        if room.ended.is_set():
            await send({"refused": _OVER})
        await socket.close()
    return None


def _prepare(desk: Desk, station: Station, place: Place) -> tuple[Subject, list[dict[str, Any]]]:
    with desk() as work:
        subject: Subject
        if place.scan_id:
            subject = Stored(Case(work, place.scan_id))
        elif place.slide_id:
            subject = Live(
                station.link_to(place.instrument), place.slide_id, place.slot, place.oiled
            )
        else:
            raise InputError("Say which slide is on the microscope.")
        lines = chat.said(work, subject.slide_id)
    _note(desk, "consultation joined", place.scan_id, subject.slide_id)
    return subject, lines


def _note(desk: Desk, action: str, scan_id: str | None, slide_id: str) -> None:
    with desk(writing=True) as work:
        work.note(action, scan_id, slide_id=slide_id)


async def _listen(socket: WebSocket, room: Room, viewer: Viewer) -> None:
    async for text in socket.iter_text():
        if len(text) > messages.MAX_BYTES:
            return
        try:
            message = messages.parse(text)
            room.hear(viewer, message)
            viewer.active |= message.do != "seen"
        except ValidationError as error:
            viewer.error = error.errors()[0]["msg"][:200]
            viewer.changed.set()
        await asyncio.sleep(1 / _MESSAGES_PER_S)


async def _stay_signed_in(station: Station, socket: WebSocket, viewer: Viewer) -> None:
    """Returns once this person has signed out, or been disabled or idle."""
    while await run_sync(accounts.holder, station.archive, token_of(socket), viewer.active):
        viewer.active = False
        await asyncio.sleep(_RECHECK_S)
