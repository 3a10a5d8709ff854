"""Connect the station to the daemons of its microscopes. One subscription serves every browser."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import Any

from smearscope.errors import DeviceError, SmearscopeError
from smearscope.scope.daemon import access
from smearscope.scope.daemon.client import Client, Commands
from smearscope.scope.daemon.messages import FrameHeader, Status
from smearscope.scope.uplink.framing import pack
from smearscope.scope.uplink.relay import COMMAND_S

_SILENCE_S = 3  # the daemon speaks every second
NO_RIG = "No microscope is connected."
_LINK_DOWN = (
    "The link to this microscope is down. It goes on scanning, and delivers its results later."
)


class Link:
    """The connection to the daemon that shares the station's data folder."""

    name = ""  # of the microscope; that of this computer has none

    def __init__(self, data: Path) -> None:
        self.data = data
        self.offline_reason = NO_RIG  # why the daemon is not there, while it is not
        self.notices: Sequence[str] = ()  # these stay until the next job
        self.pictures: dict[str, tuple[int, bytes]] = {}  # the latest JPEG of each kind, stamped
        self.header: FrameHeader | None = None  # of the latest frame
        self.status: Status | None = None
        # These are called at each change, from any thread.
        self.watchers: set[Callable[[], object]] = set()

    def listen(self, stop: threading.Event) -> None:
        """Receive the daemon's messages until it falls silent. A new one may have other ports."""
        if not access.is_running(self.data, "daemon"):
            return
        with suppress(SmearscopeError), Client(self.data, _SILENCE_S) as client:
            for message in client.raw_messages():
                self.receive(*message)
                if stop.is_set():
                    break
        self.status = None

    def receive(self, topic: bytes, *parts: bytes) -> None:
        """Store a status or a picture from the daemon, and tell the watchers."""
        if topic == b"status":
            self.status = Status.model_validate_json(parts[0])
        elif topic in (b"frame", b"map"):
            self.header = FrameHeader.model_validate_json(parts[0]) if parts[1:] else self.header
            self.store_picture(topic.decode(), parts[-1])
        for watcher in self.watchers.copy():
            watcher()

    @contextmanager
    def commanding(self) -> Iterator[Commands]:
        """Give a client for commands, and fetch the status that they leave."""
        with self.connection() as client:
            yield client
            self.status = client.status()  # so that the next request already shows the change

    def connection(self) -> AbstractContextManager[Commands]:
        if self.status is None or not access.is_running(self.data, "daemon"):
            raise DeviceError(self.offline_reason)
        return Client(self.data, COMMAND_S)

    def store_picture(self, kind: str, jpeg: bytes) -> None:
        last = self.pictures.get(kind, (0,))[0]
        self.pictures[kind] = max(time.monotonic_ns() // 10**6, last + 1), jpeg

    def begin_job(self, notices: Sequence[str] = ()) -> None:
        self.notices = notices
        self.pictures.clear()


class RemoteConnection(Commands):
    """One connection from a daemon on another computer.

    A command that cannot be delivered fails, and is never kept for a later connection.
    """

    def __init__(self, send: Callable[[bytes], object]) -> None:
        self._send, self._numbers = send, count()
        self._waiting: dict[bytes, Future[list[bytes] | None]] = {}

    def exchange(self, command: dict[str, Any]) -> list[bytes]:
        number = str(next(self._numbers)).encode()
        self._waiting[number] = answer = Future[list[bytes] | None]()
        try:
            self._send(pack([b"command", number, json.dumps(command).encode()]))
            with suppress(TimeoutError):
                if parts := answer.result(COMMAND_S):
                    return parts
            raise DeviceError(
                "The microscope did not answer. Look at its state before you try again."
            )
        finally:
            self._waiting.pop(number, None)

    def answered(self, number: bytes, parts: list[bytes] | None) -> None:
        if answer := self._waiting.pop(number, None):
            answer.set_result(parts)

    def close(self) -> None:
        for number in list(self._waiting):
            self.answered(number, None)


class RemoteLink(Link):
    """The link to a daemon on another computer, which lasts through its reconnections."""

    def __init__(self, data: Path, name: str) -> None:
        super().__init__(data)
        self.name = name
        self.offline_reason = _LINK_DOWN
        self.remote_connection: RemoteConnection | None = None

    def connection(self) -> AbstractContextManager[Commands]:
        if (remote_connection := self.remote_connection) is None:
            raise DeviceError(self.offline_reason)
        return nullcontext(remote_connection)
