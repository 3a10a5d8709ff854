"""Uploads finished scans to the station, oldest first. An interrupted upload is resumed."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

import httpx

from smearscope.atomic_files import write_whole
from smearscope.errors import RefusedError
from smearscope.scans.checksums import Checksum, scan_files
from smearscope.scans.folder import MANIFEST
from smearscope.scans.transfer import Offer, Wanted
from smearscope.scope.uplink.address import StationAddress
from smearscope.scope.uplink.framing import CHUNK_BYTES

_IDLE_S, _LONGEST_WAIT_S, _TIMEOUT_S = 0.5, 30, 120
_MOST_ROUNDS = 3  # of offering one scan; the second should find nothing wanting
_SUFFIXES = ".json", ".html", ".jpg", ".png", ".tif"
_log = logging.getLogger(__name__)


def deliver(
    data: Path, station: StationAddress, stop: threading.Event, on_waiting: Callable[[int], None]
) -> None:
    """Upload scans until `stop` is set, and keep the daemon's own copies.

    `on_waiting` is told how many scans have yet to be delivered.
    """
    receipts, failures = data / "delivered", 0
    done = {file.name for file in receipts.glob("*")}
    with httpx.Client(
        base_url=station.url, headers=station.headers, verify=station.tls, timeout=_TIMEOUT_S
    ) as http:
        while not stop.wait(min(_IDLE_S * 2 ** min(failures, 9), _LONGEST_WAIT_S)):
            failures += 1
            try:
                folders = (
                    each
                    for each in data.glob("scans/*")
                    if each.name not in done and not each.suffix
                )
                waiting = [each for each in folders if (each / MANIFEST).exists()]
                on_waiting(left := len(waiting))
                for folder in sorted(waiting, key=lambda each: (each / MANIFEST).stat().st_mtime):
                    try:
                        _send(http, folder, stop)
                    except RefusedError as error:  # which must not hold up the scans behind it
                        _log.warning("Scan %s was not delivered: %s", folder.name, error)
                        continue
                    write_whole(receipts / folder.name, b"")
                    done.add(folder.name)
                    on_waiting(left := left - 1)
                failures *= left > 0
            except (httpx.HTTPError, OSError, ValueError) as error:
                _log.warning("The station cannot be reached: %r", error)


def _send(http: httpx.Client, folder: Path, stop: threading.Event) -> None:
    # What an operating system leaves in a folder is no part of the scan.
    files = {name: file for name, file in scan_files(folder).items() if file.suffix in _SUFFIXES}
    offer = Offer.model_construct(files={name: Checksum.of_file(files[name]) for name in files})
    for _ in range(_MOST_ROUNDS):
        reply = _checked(http.post(f"/scans/{folder.name}", json=offer.model_dump()))
        if not (offsets := Wanted.model_validate_json(reply.content).offsets):
            return
        for name in files.keys() & offsets:
            with files[name].open("rb") as stream:
                for offset in range(
                    offsets[name], max(offer.files[name].size_bytes, 1), CHUNK_BYTES
                ):
                    if stop.is_set():
                        raise InterruptedError
                    stream.seek(offset)
                    place, kind = (
                        {"name": name, "offset": str(offset)},
                        {"Content-Type": "application/octet-stream"},
                    )
                    _checked(
                        http.put(
                            f"/scans/{folder.name}",
                            params=place,
                            content=stream.read(CHUNK_BYTES),
                            headers=kind,
                        )
                    )
    raise RefusedError("its files arrive damaged")


def _checked(reply: httpx.Response) -> httpx.Response:
    if reply.status_code in (409, 413, 422):
        raise RefusedError(reply.text[:300])
    return reply.raise_for_status()
