"""Run the station: take its lock, open its socket, and start its background work."""

import logging
import shutil
import signal
import socket
import ssl
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import uvicorn
from filelock import Timeout

from smearscope.errors import InputError, SmearscopeError
from smearscope.lab import accounts, settings
from smearscope.lab.archive.store import open_archive
from smearscope.lab.atlas.older_entries import store_new_embeddings
from smearscope.lab.cell_model.adoption import write_adopted_file
from smearscope.lab.filing import Filer
from smearscope.lab.messages.delivery import deliver
from smearscope.network import is_loopback
from smearscope.scope.daemon import access
from smearscope.scope.daemon.client import Client
from smearscope.scope.recovery import recover
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.uplink.framing import MAX_MESSAGE_BYTES
from smearscope.station.app import make_app
from smearscope.station.connections import ACCEPTED_AT_ONCE, LimitedConnection
from smearscope.station.context import Station
from smearscope.station.link import Link
from smearscope.station.supervisor import Supervisor

_TICK_S = 0.25
_RELIST_TICKS = 120  # a folder's time may be too coarse to show a change


@dataclass(frozen=True)
class Address:
    """Where the station listens, and its TLS certificate if it has one."""

    host: str = "127.0.0.1"
    port: int = 0
    certificate: Path | None = None
    key: Path | None = None

    def check(self) -> None:
        """Refuse a faulty certificate, and any network address that has none."""
        if self.certificate:
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                    self.certificate, self.key, ""
                )
            except OSError as error:
                raise InputError(
                    f"{self.certificate}: not a PEM certificate with its key"
                ) from error
        elif self.key or not is_loopback(self.host):
            raise InputError(
                f"--host {self.host} needs --tls-certificate and --tls-key, or passwords and "
                "results would cross the network in the clear."
            )

    def listen(self) -> tuple[socket.socket, str]:
        """Open the socket, and return it with its URL."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise SmearscopeError(f"{error.strerror}. Choose another --host or --port.") from error
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener, self.url(listener.getsockname()[1])

    def url(self, port: int) -> str:
        """Return the address at which a browser finds the station."""
        name = f"[{self.host}]" if ":" in self.host else self.host
        name = socket.gethostname() if self.host in ("0.0.0.0", "::") else name
        return f"http{'s' * bool(self.certificate)}://{name}:{port}"


def run_station(
    data: Path,
    address: Address,
    rig: str | None,
    protocol: Path | None,
    demo: bool,
    open_browser: bool,
) -> None:
    """Serve until interrupted, and keep a daemon running for `rig` or else the connected one."""
    address.check()
    stop = threading.Event()
    with ExitStack() as stack:
        try:
            stack.enter_context(access.lock(data, "station"))
        except Timeout as error:
            if open_browser and address.port:  # the shortcut was used a second time
                webbrowser.open(address.url(address.port))
            raise SmearscopeError(f"Another station is using the data folder {data}.") from error
        listener, url = address.listen()
        station = Station(stack.enter_context(open_archive(data)), Link(data), demo)
        station.rig_folder = None if rig else RigFolder(data)
        station.protocol_file = protocol
        recover(data)
        with station.archive.transaction() as db:
            write_adopted_file(db, data)
        threading.Thread(target=store_new_embeddings, args=(station.archive,), daemon=True).start()
        shutil.rmtree(station.uploads, ignore_errors=True)
        stack.callback(station.hand_readings.store_idle, idle_s=0)
        if demo:
            stack.callback(_cancel, station.link)
        stack.callback(stop.set)
        jobs: list[Callable[[], object]] = [
            partial(station.link.listen, stop),
            _FolderWatcher(station),
            station.upkeep,
            station.hand_readings.store_idle,
        ]
        jobs += [partial(deliver, station.archive, each) for each in get_args(settings.Channel)]
        jobs.append(Supervisor(station.link, rig, protocol).check)
        for job in jobs:
            threading.Thread(target=_repeat, args=(job, stop), daemon=True).start()
        config = uvicorn.Config(
            make_app(station),
            http=LimitedConnection,
            backlog=ACCEPTED_AT_ONCE,
            ssl_certfile=address.certificate,
            ssl_keyfile=address.key,
            log_level="warning",
            proxy_headers=False,
            lifespan="off",
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_ping_interval=5,
            ws_per_message_deflate=False,  # nearly all of it is JPEG
            timeout_graceful_shutdown=3,
        )
        # uvicorn raises the signal again once it has shut down.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        url = _print_address(station, url)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _print_address(station: Station, url: str) -> str:
    """Say where the station is, and return the address to open first."""
    with station.archive.transaction() as db:
        ready = accounts.is_set_up(db)
    line = f"The station is at {url}"
    if station.demo:
        url += f"/enter?code={station.code.text}"
        line = f"The demo is at {url} until Ctrl-C"
    elif not ready:
        url += f"/set-up?code={station.code.text}"
        line += f"\nTo make its first administrator, open {url}"
    print(line, file=sys.stderr, flush=True)
    return url


def _repeat(job: Callable[[], object], stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            job()
        except Exception as error:
            is_defect = not isinstance(error, SmearscopeError)
            logging.getLogger(__name__).error("Will be retried: %s", error, exc_info=is_defect)
            stop.wait(10)
        stop.wait(_TICK_S)


class _FolderWatcher:
    """Files new scan folders, whichever process wrote them."""

    def __init__(self, station: Station) -> None:
        self._station, self._ticks = station, 0
        self._filer = Filer(station.archive)
        self._seen: tuple[int, int] | None = None

    def __call__(self) -> None:
        home, self._ticks = self._station.archive.data / "scans", self._ticks + 1
        stamp = home.stat().st_mtime_ns if home.exists() else 0, self._ticks // _RELIST_TICKS
        if stamp != self._seen:
            self._station.unfiled, self._seen = self._filer.file_new_scans(), stamp


def _cancel(link: Link) -> None:
    """Cancel a demo's scan, since nobody will come back to answer its prompts."""
    with suppress(SmearscopeError), Client(link.data, timeout_s=2) as client:
        client.cancel()
