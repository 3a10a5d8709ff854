"""Serves the daemon's sockets. Nothing here waits for a client or for the microscope."""

import json
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

import cv2
import zmq
from pydantic import TypeAdapter, ValidationError
from zmq.auth.thread import ThreadAuthenticator

from smearscope.analysis.images import encode
from smearscope.drivers.microscope import Frame
from smearscope.errors import InputError, QuestionError, RefusedError, SmearscopeError
from smearscope.scope.daemon import access, messages
from smearscope.scope.daemon.control import Control
from smearscope.scope.daemon.messages import (
    Answer,
    FrameHeader,
    Grant,
    Reply,
    SimpleCommand,
    Status,
)
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.daemon.setup_worker import SetupWorker
from smearscope.scope.daemon.worker import Worker

AnyWorker = Worker | SetupWorker
_TICK_MS = 10
_PUBLISH_S, _MAP_S, _HEARTBEAT_S = 0.2, 0.5, 1.0
_PREVIEW_PX, _PREVIEW_QUALITY = 960, 80


class Server:
    """Receives commands, and publishes the status, results and previews."""

    def __init__(self, data: Path, port: int, operator: RemoteOperator) -> None:
        """Listen on `port` and the two after it, or on any free ports if it is 0."""
        self._operator, self._control = operator, Control()
        self._parser: TypeAdapter[messages.Command] = TypeAdapter(messages.Command)
        self._outbox: SimpleQueue[Callable[[], object]] = SimpleQueue()  # sockets have one thread
        self._context = zmq.Context()
        self._keys = keys = access.load_keys(data)
        self._authenticator = ThreadAuthenticator(self._context)
        self._authenticator.configure_curve_callback(credentials_provider=keys)
        self._authenticator.start()  # before any socket listens, or all comers are let in
        # A client that falls further behind than this loses messages, and delays nobody.
        self._commands = self._listen(zmq.ROUTER, port, most_queued=16)
        self._events = self._listen(zmq.PUB, port and port + 1, most_queued=500)
        self._frames = self._listen(zmq.XPUB, port and port + 2, most_queued=4)
        self._frames.xpub_verbose = True
        self._topics: set[bytes] = set()
        self._map_shown = 0
        self._shown: Frame | None = None
        self._status_sent: Status | None = None
        self._published_s = self._status_sent_s = self._mapped_s = 0.0
        self.client_config = access.ClientConfig(
            commands=self._commands.get_string(zmq.LAST_ENDPOINT),
            events=self._events.get_string(zmq.LAST_ENDPOINT),
            frames=self._frames.get_string(zmq.LAST_ENDPOINT),
            server_public=access.public_key(keys.server_secret).decode(),
            client_secret=keys.client_secret,
        )

    def publish_result(self, summary: dict[str, Any]) -> None:
        """Send a scan's summary to subscribers. Any thread may call this."""
        parts = [b"result", json.dumps(summary).encode()]
        self._outbox.put(partial(self._events.send_multipart, parts))

    def serve(self, worker: AnyWorker, stop: Callable[[], bool]) -> None:
        """Serve until `stop` says so. Then cancel any scan, and tell clients how it ended."""
        poller = zmq.Poller()
        for socket in (self._commands, self._frames):
            poller.register(socket, zmq.POLLIN)
        with closing(worker):
            while not stop():
                ready = dict(poller.poll(_TICK_MS))
                if self._frames in ready:
                    self._note_viewer(self._frames.recv_multipart()[0])
                if self._commands in ready:
                    *address, text = self._commands.recv_multipart()
                    self._dispatch(worker, text, partial(self._respond, worker, address))
                if self._control.lapsed:
                    self._release(worker)
                self._flush()
                self._publish(worker)
                if ready:
                    time.sleep(1 / messages.MAX_COMMANDS_PER_S)
        self._flush()

    def close(self) -> None:
        """Close the sockets."""
        self._authenticator.stop()
        self._context.destroy(linger=300)

    def _listen(self, kind: int, port: int, most_queued: int) -> zmq.Socket:
        socket = self._context.socket(kind)
        socket.curve_secretkey, socket.curve_server = self._keys.server_secret.encode(), True
        socket.maxmsgsize, socket.sndhwm, socket.rcvhwm = messages.MAX_COMMAND_BYTES, most_queued, 8
        try:
            socket.bind(f"tcp://127.0.0.1:{port or '*'}")
        except zmq.ZMQError as error:
            self.close()
            raise SmearscopeError(f"Port {port}: {error.strerror}. Choose another.") from error
        return socket

    def _note_viewer(self, message: bytes) -> None:
        """Record that a topic has gained a subscriber, or lost its last one."""
        if message[:1] == b"\x01":
            self._topics.add(message[1:])
            self._shown, self._map_shown = None, 0
        else:
            self._topics.discard(message[1:])

    def _dispatch(self, worker: AnyWorker, text: bytes, respond: Callable[..., None]) -> None:
        try:
            command = self._parse(text)
            if command.command not in ("status", "latest", "release"):
                self._control.check(command.token)
            if isinstance(command, Answer):
                self._operator.answer(command.prompt_id)
            elif isinstance(command, Grant):
                self._grant(worker, command)
            elif not isinstance(command, SimpleCommand) or command.command in ("snap", "park"):
                return worker.submit(command, respond)
            elif command.command == "latest":
                return respond(
                    worker.latest_frame or RefusedError("There is no picture yet."), ".jpg"
                )
            elif command.command == "release":
                if command.token is not None:  # without one, it is the person at this computer
                    self._control.check(command.token)
                self._release(worker)
            elif command.job_id not in (None, self._operator.status.job_id):
                raise RefusedError("That scan is over, and another has begun since.")
            elif command.command == "cancel":
                self._operator.cancel("Stopped by the operator.")
            elif command.command != "status":
                self._operator.pause(command.command == "pause")
        except SmearscopeError as error:
            return respond(error)
        return respond(None)

    def _grant(self, worker: AnyWorker, grant: Grant) -> None:
        """Give control to a token at once. The first grant is refused during a scan."""
        if self._control.grant is None:
            worker.submit(grant, lambda error: self._operator.update(error=error and str(error)))
        elif grant.new_token != grant.token and self._operator.status.prompt:
            self._operator.cancel("Control has changed hands.")  # which is how a host says no
        self._control.give(grant)
        self._operator.update(controller=grant.holder)

    def _release(self, worker: AnyWorker) -> None:
        if self._control.grant:
            self._control.grant = None
            self._operator.update(controller=None)
            worker.end_consultation()

    def _parse(self, text: bytes) -> messages.Command:
        try:
            return self._parser.validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))[:200] or "command"
            cause = first["msg"].removeprefix("Value error, ")[:300]
            raise InputError(f"{where.replace('slide_id', 'slide ID')}: {cause}") from error

    def _respond(
        self,
        worker: AnyWorker,
        address: list[bytes],
        outcome: Exception | Frame | None,
        suffix: str = ".png",
    ) -> None:
        reply, picture = Reply(status=self._operator.status), []
        if isinstance(outcome, Exception):
            topic = outcome.topic if isinstance(outcome, QuestionError) else None
            reply = Reply(
                status=reply.status, error=str(outcome), kind=_kind(outcome), question=topic
            )
        elif outcome:
            picture = [_header(outcome, worker), encode(outcome.pixels, suffix)]
        parts = [*address, reply.model_dump_json().encode(), *picture]
        self._outbox.put(partial(self._commands.send_multipart, parts))

    def _flush(self) -> None:
        while not self._outbox.empty():
            self._outbox.get()()

    def _publish(self, worker: AnyWorker) -> None:
        frame, live_map = worker.latest_frame, worker.live_map
        now_s, status = time.monotonic(), self._operator.status
        is_live = status.controller is not None or status.setup is not None
        steered = is_live and status.state == "idle" and frame is not self._shown
        if now_s < self._published_s + _PUBLISH_S * (not steered):
            return
        self._published_s = now_s
        if status is not self._status_sent or now_s > self._status_sent_s + _HEARTBEAT_S:
            self._status_sent, self._status_sent_s = status, now_s
            self._events.send_multipart([b"status", status.model_dump_json().encode()])
        if self._topics and frame and frame is not self._shown:
            self._shown, scale = frame, min(_PREVIEW_PX / max(frame.pixels.shape), 1)
            small = cv2.resize(frame.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            jpeg = encode(small, ".jpg", _PREVIEW_QUALITY)
            self._frames.send_multipart([b"frame", _header(frame, worker), jpeg])
        elif live_map.changes == self._map_shown:
            return
        if self._topics and now_s > self._mapped_s + _MAP_S:
            self._map_shown, self._mapped_s = live_map.changes, now_s
            self._frames.send_multipart([b"map", encode(live_map.pixels, ".jpg", _PREVIEW_QUALITY)])


def _header(frame: Frame, worker: AnyWorker) -> bytes:
    place = {key: getattr(frame, key) for key in ("number", "x_um", "y_um", "z_um", "time_s")}
    return (
        FrameHeader(**place, um_per_px=worker.um_per_px, frame_px=frame.pixels.shape[1::-1])
        .model_dump_json()
        .encode()
    )


def _kind(error: Exception) -> Literal["input", "refused", "device"]:
    if isinstance(error, InputError):
        return "input"
    return "refused" if isinstance(error, RefusedError) else "device"
