"""Provides a client for the daemon. Use each client from one thread only."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import zmq

from smearscope.analysis.images import decode
from smearscope.errors import DeviceError, InputError, QuestionError, RefusedError, SmearscopeError
from smearscope.scope.batch.worklist import Entry, read_worklist
from smearscope.scope.daemon.access import public_key, read_client_config
from smearscope.scope.daemon.messages import FrameHeader, Question, Reply, Status

_ERRORS = {"input": InputError, "refused": RefusedError, "device": DeviceError}
_POLL_S = 0.05


class Commands:
    """The daemon's commands as methods. A subclass supplies the connection."""

    def exchange(self, command: dict[str, Any]) -> list[bytes]:
        """Send a command, and return the parts of its reply."""
        raise NotImplementedError

    def status(self) -> Status:
        """Return the daemon's status."""
        return self.ask("status")[0]

    def start(self, slide_id: str, **options: Any) -> Status:
        """Start a scan. The options are `assay`, `fields`, `oiled`, `slot` and `sample`."""
        return self.ask("start", slide_id=slide_id, **options)[0]

    def batch(self, worklist: Path | str, **options: Any) -> Status:
        """Start a worklist. The options are `assay`, `fields`, `oiled`, `resume` and `rescan`."""
        path = Path(worklist)
        return self.batch_of(str(path.resolve()), read_worklist(path), **options)

    def batch_of(self, name: str, entries: Iterable[Entry], **options: Any) -> Status:
        """Start a batch of slides that have already been read from a worklist."""
        slides = [entry.model_dump() for entry in entries]
        return self.ask("batch", name=name, slides=slides, **options)[0]

    def pause(self) -> Status:
        """Pause the scan at its next frame."""
        return self.ask("pause")[0]

    def resume(self) -> Status:
        """Go on with a paused scan."""
        return self.ask("resume")[0]

    def cancel(self) -> Status:
        """Stop the scan or batch. What has been read is stored."""
        return self.ask("cancel")[0]

    def answer(self, prompt: Question) -> Status:
        """Confirm that a prompt has been carried out."""
        return self.ask("answer", prompt_id=prompt.prompt_id)[0]

    def move(self, x_um: float, y_um: float) -> Status:
        """Move the stage, and return on arrival."""
        return self.ask("move", x_um=x_um, y_um=y_um)[0]

    def focus(self, z_um: float) -> Status:
        """Move the focus, and return on arrival."""
        return self.ask("focus", z_um=z_um)[0]

    def snap(self) -> tuple[FrameHeader, np.ndarray]:
        """Take a frame, and return its header and its RGB pixels."""
        return _picture(*self.ask("snap")[1])

    def visit(self, scan_id: str, field: int, x_px: float, y_px: float) -> np.ndarray:
        """Centre a point of a stored field, if its slide is still loaded."""
        _, parts = self.ask("visit", scan_id=scan_id, field=field, x_px=x_px, y_px=y_px)
        return _picture(*parts)[1]

    def park(self) -> Status:
        """Retract the objective, and switch the lamp off."""
        return self.ask("park")[0]

    def wait(self, on_prompt: Callable[[Question], object] | None = None) -> Status:
        """Wait until the daemon is idle, and return its status.

        A prompt is confirmed once `on_prompt` returns. Without `on_prompt`, a prompt ends the wait.
        """
        while (status := self.status()).state != "idle":
            if status.prompt and on_prompt is None:
                break
            if status.prompt and on_prompt:
                on_prompt(status.prompt)
                self.answer(status.prompt)
            time.sleep(_POLL_S)
        return status

    def latest(self) -> tuple[FrameHeader, np.ndarray]:
        """Return the last frame taken, at full size, without disturbing the microscope."""
        return _picture(*self.ask("latest")[1])

    def release(self) -> Status:
        """End a consultation's hold on the microscope."""
        return self.ask("release")[0]

    def ask(self, command: str, **arguments: Any) -> tuple[Status, list[bytes]]:
        """Send any command. Return the status and the reply's other parts, or raise its error."""
        text, *rest = self.exchange({"command": command, **arguments})
        reply = Reply.model_validate_json(text)
        if reply.question:
            raise QuestionError(str(reply.error), reply.question)
        if reply.kind:
            raise _ERRORS[reply.kind](reply.error)
        return reply.status, rest


class Client(Commands):
    """A connection to a daemon on this computer. Use it in a `with` statement."""

    def __init__(self, data: Path | str, timeout_s: float = 60) -> None:
        """Connect to the daemon whose data folder is `data`."""
        self._client_config, self._timeout_s = read_client_config(Path(data)), timeout_s
        self._context = zmq.Context()
        self._commands = self._connect(zmq.REQ, self._client_config.commands)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy(linger=0)

    def events(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the topic and body of each `status` and `result` event from now on."""
        messages = self._subscribe(self._client_config.events)
        return ((topic.decode(), json.loads(body)) for topic, body in messages)

    def frames(self) -> Iterator[tuple[FrameHeader, np.ndarray]]:
        """Yield reduced RGB previews from now on."""
        messages = self._subscribe(self._client_config.frames, b"frame")
        return (_picture(header, image) for _, header, image in messages)

    def raw_messages(self) -> Iterator[list[bytes]]:
        """Yield the undecoded messages of both the event and the frame socket."""
        socket = self._connect(zmq.SUB, self._client_config.events)
        socket.connect(self._client_config.frames)
        socket.subscribe(b"")
        return iter(lambda: self._receive(socket), None)

    def exchange(self, command: dict[str, Any]) -> list[bytes]:
        self._commands.send_json(command)
        try:
            return self._receive(self._commands)
        except BaseException:
            # Left in the queue, the command would move the stage whenever a daemon next starts.
            self._commands.close(linger=0)
            self._commands = self._connect(zmq.REQ, self._client_config.commands)
            raise

    def _subscribe(self, endpoint: str, topic: bytes = b"") -> Iterator[list[bytes]]:
        socket = self._connect(zmq.SUB, endpoint)
        socket.subscribe(topic)
        return iter(lambda: self._receive(socket), None)

    def _receive(self, socket: zmq.Socket) -> list[bytes]:
        if not socket.poll(round(1000 * self._timeout_s)):
            raise SmearscopeError(f"Nothing came from the daemon within {self._timeout_s:g} s.")
        return socket.recv_multipart()

    def _connect(self, kind: int, endpoint: str) -> zmq.Socket:
        socket, secret = self._context.socket(kind), self._client_config.client_secret
        socket.curve_secretkey, socket.curve_publickey = secret.encode(), public_key(secret)
        socket.curve_serverkey = self._client_config.server_public.encode()
        socket.rcvhwm = 2 if endpoint == self._client_config.frames else 500
        socket.connect(endpoint)
        return socket


def _picture(header: bytes, image: bytes) -> tuple[FrameHeader, np.ndarray]:
    return FrameHeader.model_validate_json(header), decode(image)
