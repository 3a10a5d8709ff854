"""Sends frames over ZeroMQ to worker threads, so that the stage can move on."""

import threading
from collections.abc import Callable
from types import TracebackType
from typing import Self

import numpy as np
import zmq

from smearscope.drivers.microscope import Frame
from smearscope.errors import SmearscopeError
from smearscope.frozen import Frozen

Consumer = Callable[[Frame], None]
MOST_WAITING = 8
_STALL_S = 120


class _Header(Frozen):
    shape: tuple[int, ...]
    number: int
    x_um: float
    y_um: float
    z_um: float
    time_s: float


class FrameStream:
    """Gives every frame to every consumer, in order and without copying it.

    Each consumer has its own thread. A full queue makes the sender wait, and a consumer's exception
    is raised again in the sender.
    """

    def __init__(self, **consumers: Consumer) -> None:
        self._context = zmq.Context()
        self._sent = 0
        self._done = dict.fromkeys(consumers, 0)
        self._changed = threading.Condition()
        self._error: Exception | None = None
        self._outlets: list[zmq.Socket] = []
        self._threads: list[threading.Thread] = []
        for name, consumer in consumers.items():
            outlet, inlet = self._context.socket(zmq.PUSH), self._context.socket(zmq.PULL)
            outlet.bind(f"inproc://{name}")
            inlet.connect(f"inproc://{name}")
            self._outlets.append(outlet)
            self._threads.append(
                threading.Thread(None, self._work, name, (name, inlet, consumer), daemon=True)
            )
            self._threads[-1].start()

    def send(self, frame: Frame) -> None:
        """Queue a frame for the consumers, waiting if they are too far behind."""
        self._wait_for(self._sent - MOST_WAITING + 1)
        place = {key: getattr(frame, key) for key in _Header.model_fields if key != "shape"}
        header = _Header(shape=frame.pixels.shape, **place).model_dump_json().encode()
        for outlet in self._outlets:
            outlet.send_multipart([header, np.ascontiguousarray(frame.pixels).data], copy=False)
        self._sent += 1

    def drain(self) -> None:
        """Wait until every frame sent so far has been consumed."""
        self._wait_for(self._sent)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """Stop the threads once they have consumed what was sent, even if the scan has failed."""
        for outlet, thread in zip(self._outlets, self._threads, strict=True):
            outlet.send(b"")
            thread.join(_STALL_S)
            outlet.close(linger=0)
        if not any(thread.is_alive() for thread in self._threads):
            self._context.term()
        if error is None:
            self.drain()

    def _wait_for(self, count: int) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: min(self._done.values()) >= count, _STALL_S):
                raise SmearscopeError(f"Analysis or storage has stalled for {_STALL_S} s.")
            if self._error:
                raise self._error

    def _work(self, name: str, inlet: zmq.Socket, consumer: Consumer) -> None:
        with inlet:
            while len(parts := inlet.recv_multipart(copy=False)) == 2:
                header = _Header.model_validate_json(parts[0].bytes)
                pixels = np.frombuffer(parts[1].buffer, np.uint8).reshape(header.shape)
                try:
                    consumer(Frame(pixels=pixels, **header.model_dump(exclude={"shape"})))
                except Exception as error:
                    self._error = self._error or error
                with self._changed:
                    self._done[name] += 1
                    self._changed.notify_all()
