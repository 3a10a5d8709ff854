"""Uploads finished scans to the station. An interrupted upload is resumed.

What a review needs to begin is sent for every scan first. The rest follows, oldest scan first.
"""

import logging
import threading
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import httpx

from smearscope.atomic_files import write_whole
from smearscope.errors import InputError, RefusedError
from smearscope.scans.checksums import Checksum, scan_files
from smearscope.scans.folder import MANIFEST, read_manifest
from smearscope.scans.transfer import Offer, Wanted, in_sending_order, needed_to_begin_review
from smearscope.scope.uplink.address import StationAddress
from smearscope.scope.uplink.framing import CHUNK_BYTES

_IDLE_S, _LONGEST_WAIT_S, _TIMEOUT_S = 0.5, 30, 120
_MOST_RESENDS = 2  # of a file that arrives damaged
_BYTES_BETWEEN_OFFERS = 4_000_000  # the station shows a file only after the next offer
_SUFFIXES = ".json", ".html", ".jpg", ".png", ".tif"
_log = logging.getLogger(__name__)


def deliver(
    data: Path, station: StationAddress, stop: threading.Event, on_waiting: Callable[[int], None]
) -> None:
    """Upload scans until `stop` is set, and keep the daemon's own copies.

    `on_waiting` is told how many scans have yet to be delivered.
    """
    failures = 0
    with httpx.Client(
        base_url=station.url, headers=station.headers, verify=station.tls, timeout=_TIMEOUT_S
    ) as http:
        outbox = Outbox(data, http, stop)
        while not stop.wait(min(_IDLE_S * 2 ** min(failures, 9), _LONGEST_WAIT_S)):
            failures += 1
            try:
                failures *= not outbox.send_all(on_waiting)
            except (httpx.HTTPError, OSError, ValueError) as error:
                _log.warning("The station cannot be reached: %r", error)


class Outbox:
    """The scans of a data folder that the station does not have yet."""

    def __init__(self, data: Path, http: httpx.Client, stop: threading.Event) -> None:
        self._data, self._http, self._stop = data, http, stop
        self._receipts = data / "delivered"
        self._done = {file.name for file in self._receipts.glob("*")}

    def send_all(self, on_waiting: Callable[[int], None]) -> bool:
        """Send scans until none is left to try, and say whether the station has them all."""
        begun, refused = dict[Path, Iterator[None]](), set[Path]()
        while True:
            on_waiting(len(waiting := self._waiting()))
            if not (sendable := [each for each in waiting if each not in refused]):
                return not waiting
            folder = next((each for each in sendable if each not in begun), sendable[0])
            try:
                next(begun.setdefault(folder, self._upload(folder)))
            except StopIteration:
                write_whole(self._receipts / folder.name, b"")
                self._done.add(folder.name)
            except RefusedError as error:  # which must not hold up the scans behind it
                _log.warning("Scan %s was not delivered: %s", folder.name, error)
                refused.add(folder)

    def _waiting(self) -> list[Path]:
        """Return the finished scans that have no receipt, oldest first."""
        folders = (each for each in self._data.glob("scans/*") if each.name not in self._done)
        waiting = [each for each in folders if not each.suffix and (each / MANIFEST).exists()]
        return sorted(waiting, key=lambda each: (each / MANIFEST).stat().st_mtime)

    def _upload(self, folder: Path) -> Iterator[None]:
        """Send one scan. Pause once its review can begin, and then after each chunk's worth."""
        # What an operating system leaves in a folder is no part of the scan.
        names = [name for name, file in scan_files(folder).items() if file.suffix in _SUFFIXES]
        first = {MANIFEST}
        with suppress(InputError):  # the station will say what is wrong with it
            manifest = read_manifest(folder)
            names, first = in_sending_order(manifest, names), {*needed_to_begin_review(manifest)}
        files = {name: Checksum.of_file(folder / name) for name in names}
        offer, sent = Offer.model_construct(files=files), Counter[str]()
        while offsets := self._offer(folder, offer):
            wanted, unpaused_bytes = [name for name in names if name in offsets], 0
            if not (urgent := [name for name in wanted if name in first]):
                yield
            sent.update(batch := urgent or _next_batch(wanted, offer))
            if max(sent.values()) > 1 + _MOST_RESENDS:
                raise RefusedError("its files arrive damaged")
            for name in batch:
                for offset in range(offsets[name], max(files[name].size_bytes, 1), CHUNK_BYTES):
                    unpaused_bytes += self._send_chunk(folder, name, offset)
                    if unpaused_bytes >= CHUNK_BYTES and not urgent:
                        unpaused_bytes = 0
                        yield

    def _offer(self, folder: Path, offer: Offer) -> dict[str, int]:
        reply = _checked(self._http.post(f"/scans/{folder.name}", json=offer.model_dump()))
        return Wanted.model_validate_json(reply.content).offsets

    def _send_chunk(self, folder: Path, name: str, offset: int) -> int:
        """Send one piece of a file, and return its length."""
        if self._stop.is_set():
            raise InterruptedError
        with (folder / name).open("rb") as stream:
            stream.seek(offset)
            chunk = stream.read(CHUNK_BYTES)
        _checked(
            self._http.put(
                f"/scans/{folder.name}",
                params={"name": name, "offset": str(offset)},
                content=chunk,
                headers={"Content-Type": "application/octet-stream"},
            )
        )
        return len(chunk)


def _next_batch(wanted: list[str], offer: Offer) -> list[str]:
    """Return the first of the wanted files: as many as are sent between two offers."""
    ends = list(accumulate(offer.files[name].size_bytes for name in wanted))
    return wanted[: max(bisect(ends, _BYTES_BETWEEN_OFFERS), 1)]


def _checked(reply: httpx.Response) -> httpx.Response:
    if reply.status_code in (409, 413, 422):
        raise RefusedError(reply.text[:300])
    return reply.raise_for_status()
