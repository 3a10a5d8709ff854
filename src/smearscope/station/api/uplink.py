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
from smearscope.station.context import CurrentStation
from smearscope.station.link import RemoteConnection
from smearscope.station.middleware import token_of

router = APIRouter(prefix=PREFIX)
ScanId = Annotated[str, Path(pattern="^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")]
_RECHECK_S = 5
_locks: defaultdict[str, threading.Lock] = defaultdict(
    threading.Lock
)  # a retry may overtake its original


@router.post("/scans/{scan_id}")
def offer(request: Request, station: CurrentStation, scan_id: ScanId, given: Offer) -> Wanted:
    """Take the list of a finished scan's files, and answer with those that are still wanted."""
    with _locks[name := request.state.instrument]:
        return instruments.check_offer(station.archive, name, scan_id, given)


@router.put("/scans/{scan_id}", status_code=204)
def chunk(
    request: Request,
    station: CurrentStation,
    scan_id: ScanId,
    name: Annotated[FileName, Query()],
    offset: Annotated[int, Query(ge=0)],
    content: Annotated[bytes, Body(media_type="application/octet-stream")] = b"",
) -> None:
    """Take one piece of a file of an offered scan."""
    with _locks[instrument := request.state.instrument]:
        instruments.receive_chunk(station.archive.data, instrument, scan_id, name, offset, content)


@router.websocket("/link")
async def link(socket: WebSocket, station: CurrentStation) -> None:
    """Relay a microscope's status and commands.

    A new connection takes the place of an old one, which may not have noticed its own end.
    """
    remote, loop = station.remote(socket.state.instrument), asyncio.get_running_loop()
    await socket.accept()
    remote.remote_connection = remote_connection = RemoteConnection(
        lambda message: asyncio.run_coroutine_threadsafe(socket.send_bytes(message), loop)
    )
    checked_s = -math.inf
    try:
        with suppress(WebSocketDisconnect, ValueError, LookupError):  # or a malformed message
            while remote.remote_connection is remote_connection:
                topic, *parts = unpack(await socket.receive_bytes())
                if topic == b"reply":
                    remote_connection.answered(parts[0], parts[1:])
                    continue
                remote.receive(topic, *parts)
                if topic != b"status":
                    await socket.send_bytes(pack([b"seen"]))
                if time.monotonic() > checked_s + _RECHECK_S:
                    name = run_in_threadpool(
                        instruments.name_of_key, station.archive, token_of(socket)
                    )
                    if not await name:
                        break
                    lot = await run_in_threadpool(_lot_in_use, station.archive, remote.name)
                    await socket.send_bytes(pack([b"lot", lot.encode()]))
                    checked_s = time.monotonic()
    finally:
        remote_connection.close()
        if remote.remote_connection is remote_connection:
            remote.remote_connection = remote.status = None


def _lot_in_use(archive: Archive, instrument: str) -> str:
    """Return the lot for the scans that are started at a microscope's own computer."""
    with archive.transaction() as db:
        return lots.in_use(db, instrument) or ""
