"""The station's end of the daemon's sockets. One subscription serves every browser."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from smearscope.errors import DeviceError, SmearscopeError
from smearscope.scope.daemon import access
from smearscope.scope.daemon.client import Client
from smearscope.scope.daemon.messages import Status

_SILENCE_S = 3  # the daemon speaks every second
_COMMAND_S = 120
_NO_RIG = "No microscope is connected. Start the station with --rig."


class Link:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.trouble = _NO_RIG  # why the daemon is not there, while it is not
        self.notice: str | None = None  # stays until the next job
        self.pictures: dict[str, tuple[int, bytes]] = {}  # the latest JPEG of each kind, stamped
        self.status: Status | None = None

    def listen(self, stop: threading.Event) -> None:
        """Returns when the daemon falls silent. A new one may have other ports."""
        if not access.is_running(self.data, "daemon"):
            return
        with suppress(SmearscopeError), Client(self.data, _SILENCE_S) as client:
            for topic, *parts in client.everything():
                if topic == b"status":
                    self.status = Status.model_validate_json(parts[0])
                elif topic != b"result":
                    self.show(topic.decode(), parts[-1])
                if stop.is_set():
                    break
        self.status = None

    @contextmanager
    def commanding(self) -> Iterator[Client]:
        if self.status is None or not access.is_running(self.data, "daemon"):
            raise DeviceError(self.trouble)
        with Client(self.data, _COMMAND_S) as client:
            yield client
            self.status = client.status()  # so that the next look already shows the change

    def show(self, kind: str, jpeg: bytes) -> None:
        self.pictures[kind] = time.monotonic_ns() // 10**6, jpeg

    def forget_last_job(self) -> None:
        self.notice = None
        self.pictures.clear()
