"""The routes that list, join and end consultations. All else goes over the WebSocket."""

import asyncio
import json
from contextlib import suppress
from datetime import UTC
from functools import partial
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
from smearscope.lab import accounts, chat
from smearscope.lab.atlas import samples, search
from smearscope.lab.review.case import Case
from smearscope.lab.session import UserSession
from smearscope.scans.slides import SlideId, same_id
from smearscope.station.consultation import messages
from smearscope.station.consultation.room import Room, Viewer
from smearscope.station.consultation.shared_slides import LiveSlide, SharedSlide, StoredSlide
from smearscope.station.context import CurrentStation, Station, Technician
from smearscope.station.middleware import token_of
from smearscope.text import Words

router = APIRouter(prefix="/api/consultations")
_MOST_ROOMS, _MESSAGES_PER_S, _RECHECK_S = 50, 100, 5
_OVER = "That consultation is over."


class Place(Frozen):
    """What a consultation shares: a stored scan, or else a microscope and the slide on it."""

    scan_id: Words | None = None
    instrument: Words = ""
    slide_id: SlideId | None = None
    slot: PositiveInt | None = None
    oiled: bool = False
    join_only: bool = False  # refuse to open a new consultation, if there is none to join

    @property
    def key(self) -> tuple[str | None, str]:
        return self.scan_id, "" if self.scan_id else self.instrument


class SimilarQuery(Place):
    """A search of the atlas for the object in the middle of a consultation's view."""

    kind: samples.Kind = "cell"
    by: Similarity = "embedding"


@router.get("")
def listing(session: Technician, station: CurrentStation) -> list[dict[str, Any]]:
    """List the consultations that are under way."""
    return [
        {"scan_id": scan_id, "instrument": instrument, "slide_id": room.slide.slide_id}
        | {"people": [each.session.user.full_name for each in room.viewers]}
        | {"may_end": room.may_end(session.user)}
        for (scan_id, instrument), room in station.rooms.copy().items()
    ]


@router.delete("", status_code=204)
async def end(
    session: Technician, station: CurrentStation, place: Annotated[Place, Query()]
) -> None:
    """End a consultation for everyone in it. This is for its host, or an administrator."""
    if (room := station.rooms.get(place.key)) is None:
        raise NotFoundError(_OVER)
    if not room.may_end(session.user):
        raise ForbiddenError("Only its host or an administrator can end a consultation.")
    room.ended.set()
    slide_id = room.slide.slide_id
    await run_sync(partial(session.audit, "consultation ended", room.scan_id, slide_id=slide_id))


@router.get("/chat")
def history(session: Technician, slide_id: Annotated[SlideId, Query()]) -> list[dict[str, Any]]:
    """Return the latest 500 chat messages about a slide, oldest first."""
    with session.transaction() as tx:
        return [
            line | {"at": line["at"].replace(tzinfo=UTC)} for line in chat.lines_about(tx, slide_id)
        ]


@router.get("/similar")
def similar(
    session: Technician, station: CurrentStation, asked: Annotated[SimilarQuery, Query()]
) -> search.SimilarObjects:
    """Return objects like the one in the middle of a consultation's view."""
    if (room := station.rooms.get(asked.key)) is None:
        raise NotFoundError(_OVER)
    with session.transaction() as tx:
        chat.lines_about(tx, slide_id := room.slide.slide_id)
        patient_id = Case(tx, room.scan_id).specimen.patient_id if room.scan_id else ""
    pixels, um_per_px = room.slide.full_resolution()
    if um_per_px > COARSEST_UM_PER_PX:
        raise RefusedError("Centre the object at high power first.")
    side_px = round(samples.CROP_UM[asked.kind] / um_per_px)
    crop = overlay.crop(pixels, pixels.shape[1] / 2, pixels.shape[0] / 2, side_px)
    with session.transaction() as tx:
        sample = samples.of_crop(asked.kind, crop, um_per_px)
        return search.similar(
            tx, station.atlas_indexes[asked.kind], sample, asked.by, slide_id, patient_id
        )


@router.websocket("/socket")
async def take_part(
    socket: WebSocket, station: CurrentStation, place: Annotated[Place, Query()]
) -> None:
    """Join a consultation, or open it, and stay in it until the socket closes."""

    async def send(message: dict[str, Any] | bytes) -> None:
        if isinstance(message, bytes):
            return await socket.send_bytes(message)
        return await socket.send_text(json.dumps(message, default=lambda at: f"{at.isoformat()}Z"))

    session = UserSession(station.archive, socket.state.user)
    await socket.accept()
    try:
        slide, lines = await run_sync(_prepare, session, station, place)
        if place.join_only and place.key not in station.rooms:
            raise RefusedError(_OVER)
        if place.key not in station.rooms and len(station.rooms) < _MOST_ROOMS:
            station.rooms[place.key] = Room(slide, session, lines, place.scan_id)
        room = station.rooms.get(place.key)
        if room is None or not same_id(room.slide.slide_id, slide.slide_id):
            raise RefusedError(
                "This microscope is showing another slide, or there are too many consultations."
            )
        viewer = room.join(session)
    except SmearscopeError as error:
        await send({"refused": str(error)})
        return await socket.close()
    if len(room.viewers) == 1:
        room.receive(viewer, messages.Simple(do="ask"))
    jobs = (
        room.send_updates(viewer, send),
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


def _prepare(
    session: UserSession, station: Station, place: Place
) -> tuple[SharedSlide, list[dict[str, Any]]]:
    with session.transaction() as tx:
        slide: SharedSlide
        if place.scan_id:
            slide = StoredSlide(Case(tx, place.scan_id))
        elif place.slide_id:
            slide = LiveSlide(
                station.link_to(place.instrument), place.slide_id, place.slot, place.oiled
            )
        else:
            raise InputError("Say which slide is on the microscope.")
        lines = chat.lines_about(tx, slide.slide_id)
    session.audit("consultation joined", place.scan_id, slide_id=slide.slide_id)
    return slide, lines


async def _listen(socket: WebSocket, room: Room, viewer: Viewer) -> None:
    async for text in socket.iter_text():
        if len(text) > messages.MAX_BYTES:
            return
        try:
            message = messages.parse(text)
            room.receive(viewer, message)
            viewer.active |= message.do != "seen"
        except ValidationError as error:
            viewer.error = error.errors()[0]["msg"][:200]
            viewer.changed.set()
        await asyncio.sleep(1 / _MESSAGES_PER_S)


async def _stay_signed_in(station: Station, socket: WebSocket, viewer: Viewer) -> None:
    """Return once this person has signed out, been disabled, or been idle too long."""
    while await run_sync(accounts.user_of_token, station.archive, token_of(socket), viewer.active):
        viewer.active = False
        await asyncio.sleep(_RECHECK_S)
