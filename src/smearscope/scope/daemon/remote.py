"""The operator as a daemon knows them: at the far end of a socket, or not there at all."""

import logging
import threading
import uuid
from typing import Any

from smearscope.drivers.hands import Prompt
from smearscope.errors import SmearscopeError
from smearscope.scope.acquisition.operator import ROUTINE, CancelledError
from smearscope.scope.daemon.messages import Question, Status

_log = logging.getLogger(__name__)


class RefusedError(SmearscopeError):
    """The command does not fit what the daemon is doing."""


class RemoteOperator:
    """Holds the daemon's status. A scan may wait here; the sockets' thread never does."""

    def __init__(self, always_yes: bool) -> None:
        self.status = Status()
        self._always_yes = always_yes
        self._changed = threading.Condition()
        self._busy = self._paused = False
        self._cancelled: str | None = None

    def update(self, **changes: Any) -> None:
        with self._changed:
            asking = changes.get("prompt", self.status.prompt)
            working = "waiting" if asking else "paused" if self._paused else "busy"
            changes["state"] = working if self._busy else "idle"
            self.status = self.status.model_copy(update=changes)
            self._changed.notify_all()

    def claim(self) -> None:
        with self._changed:
            if self._busy:
                raise RefusedError("The microscope is busy.")
            self._busy, self._paused, self._cancelled = True, False, None
            self.update()

    def release(self) -> None:
        with self._changed:
            self._busy = False
            self.update(step="", done=0, total=None, note="")

    def pause(self, paused: bool) -> None:
        with self._changed:
            if not self._busy:
                raise RefusedError("No scan is running.")
            self._paused = paused
            self.update()

    def cancel(self, reason: str) -> None:
        with self._changed:
            self._cancelled, self._paused = reason, False
            self.update()

    def answer(self, prompt_id: str) -> None:
        """Only the prompt that was shown, so that a late click cannot confirm the next one."""
        with self._changed:
            if not self.status.prompt or self.status.prompt.prompt_id != prompt_id:
                raise RefusedError("That prompt is no longer open.")
            self.update(prompt=None)

    def begin(self, slide_id: str) -> None:
        self.update(slide_id=slide_id, step="Loading", done=0, total=None, note="")

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None:
        self.update(step=step, done=done, total=total, note=note)

    def check(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._paused)
            if self._cancelled:
                raise CancelledError(self._cancelled)

    def confirm(self, prompt: Prompt, message: str) -> None:
        _log.info("Prompt: %s", message)
        if self._always_yes and prompt in ROUTINE:
            return
        with self._changed:
            self.update(prompt=Question(prompt_id=uuid.uuid4().hex, kind=prompt, message=message))
            self._changed.wait_for(lambda: self._cancelled or not self.status.prompt)
            self.update(prompt=None)
        self.check()
