"""What a daemon on another computer calls, with its instrument's key and no person's token."""

import asyncio
import math
import threading
import time
from collections import defaultdict
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Body, Path, Query, Request, WebSocket, WebSocketDisconnect
from starlette.concurrency import run_in_threadpool

from smearscope.lab import instruments
from smearscope.lab.archive.store import Archive
from smearscope.lab.quality import lots
from smearscope.scans.transfer import FileName, Offer, Wanted
from smearscope.scope.uplink.framing import PREFIX, pack, unpack
from smearscope.station.context import Here
from smearscope.station.link import Line
from smearscope.station.middleware import token_of

router = APIRouter(prefix=PREFIX)
ScanId = Annotated[str, Path(pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
_RECHECK_S = 5
_turns: defaultdict[str, threading.Lock] = defaultdict(
    threading.Lock
)  # a retry may overtake its original


@router.post("/scans/{scan_id}")
def offer(request: Request, station: Here, scan_id: ScanId, given: Offer) -> Wanted:
    """Name a finished scan's files. It is filed once none is wanting."""
    with _turns[name := request.state.instrument]:
        return instruments.consider(station.archive, name, scan_id, given)


@router.put("/scans/{scan_id}", status_code=204)
def chunk(
    request: Request,
    station: Here,
    scan_id: ScanId,
    name: Annotated[FileName, Query()],
    offset: Annotated[int, Query(ge=0)],
    content: Annotated[bytes, Body(media_type="application/octet-stream")] = b"",
) -> None:
    with _turns[instrument := request.state.instrument]:
        instruments.receive(station.archive.data, instrument, scan_id, name, offset, content)


@router.websocket("/link")
async def link(socket: WebSocket, station: Here) -> None:
    """A new connection takes the place of an old one, which may not have noticed its own end."""
    remote, loop = station.remote(socket.state.instrument), asyncio.get_running_loop()
    await socket.accept()
    remote.line = line = Line(
        lambda message: asyncio.run_coroutine_threadsafe(socket.send_bytes(message), loop)
    )
    checked_s = -math.inf
    try:
        with suppress(WebSocketDisconnect, ValueError, LookupError):  # or it speaks nonsense
            while remote.line is line:
                topic, *parts = unpack(await socket.receive_bytes())
                if topic == b"reply":
                    line.answered(parts[0], parts[1:])
                    continue
                remote.hear(topic, *parts)
                if topic != b"status":
                    await socket.send_bytes(pack([b"seen"]))
                if time.monotonic() > checked_s + _RECHECK_S:
                    holder = run_in_threadpool(
                        instruments.holder, station.archive, token_of(socket)
                    )
                    if not await holder:
                        break
                    lot = await run_in_threadpool(_lot_in_use, station.archive)
                    await socket.send_bytes(pack([b"lot", lot.encode()]))
                    checked_s = time.monotonic()
    finally:
        line.hang_up()
        if remote.line is line:
            remote.line = remote.status = None


def _lot_in_use(archive: Archive) -> str:
    """Return the lot for the scans that are started at a microscope's own computer."""
    with archive.transaction() as db:
        return lots.in_use(db) or ""
