"""Carries the daemon's status, pictures and commands to and from the station on a WebSocket."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from smearscope.errors import SmearscopeError
from smearscope.scans.stain_lot import write_lot
from smearscope.scope.daemon.client import Client
from smearscope.scope.uplink.address import StationAddress
from smearscope.scope.uplink.framing import MAX_MESSAGE_BYTES, pack, unpack

COMMAND_S = 120
_REDIAL_S, _SILENCE_S, _DAEMON_SILENCE_S = 2, 30, 3
_log = logging.getLogger(__name__)


def relay(data: Path, station: StationAddress, stop: threading.Event) -> None:
    """Keep a connection to the station open, and reconnect after faults, until `stop` is set."""
    url, logged = f"ws{station.url.removeprefix('http')}/link", ""
    tls = station.tls if url.startswith("wss") else None
    while not stop.is_set():
        try:
            with connect(
                url,
                additional_headers=station.headers,
                max_size=MAX_MESSAGE_BYTES,
                ping_interval=10,
                ping_timeout=_SILENCE_S,
                ssl=tls,
            ) as socket:
                _log.info(logged := "Connected to the station")
                _StationConnection(data, socket).serve(stop)
        except (OSError, WebSocketException, SmearscopeError) as error:
            if logged != (logged := f"No link to the station: {error}"):
                _log.warning(logged)
        stop.wait(_REDIAL_S)


class _StationConnection:
    def __init__(self, data: Path, socket: ClientConnection) -> None:
        self._data, self._socket = data, socket
        self._latest: dict[bytes, list[bytes]] = {}  # pictures not yet sent, by kind
        self._lock, self._free = threading.Lock(), True

    def serve(self, stop: threading.Event) -> None:
        threading.Thread(target=self._dispatch, daemon=True).start()
        with Client(self._data, _DAEMON_SILENCE_S) as client:
            for message in client.raw_messages():
                if stop.is_set():
                    return
                if message[0] == b"status":
                    self._socket.send(pack(message))
                elif message[0] != b"result":
                    self._offer(message)

    def _offer(self, picture: list[bytes] | None) -> None:
        """Send a picture if none is on its way, so that a slow link drops them and delays nothing.

        None stands for the station's receipt for the last picture.
        """
        with self._lock:
            self._free |= picture is None
            self._latest |= {picture[0]: picture} if picture else {}
            if self._free and self._latest:
                self._free = False
                self._socket.send(pack(self._latest.pop(next(iter(self._latest)))))

    def _dispatch(self) -> None:
        with suppress(WebSocketException), ThreadPoolExecutor(8) as pool:
            for message in self._socket:
                topic, *rest = unpack(message if isinstance(message, bytes) else b"")
                if topic == b"seen":
                    self._offer(None)
                elif topic == b"lot":
                    write_lot(self._data, rest[0].decode() or None)
                else:
                    pool.submit(self._answer, *rest)

    def _answer(self, number: bytes, command: bytes) -> None:
        with Client(self._data, COMMAND_S) as client:
            self._socket.send(pack([b"reply", number, *client.exchange(json.loads(command))]))
