"""Stands for an operator who is reached through the daemon's sockets, and may be absent."""

import logging
import threading
import time
import uuid
from typing import Any

from smearscope.acquisition.operator import ROUTINE, CancelledError
from smearscope.drivers.manual_steps import Prompt
from smearscope.errors import RefusedError
from smearscope.scope.daemon.messages import Question, Status

_PACE_AFTER_S = 2
_log = logging.getLogger(__name__)


class RemoteOperator:
    """Holds the daemon's status. A scan may wait here; the sockets' thread never does."""

    def __init__(self, always_yes: bool) -> None:
        self.status = Status()
        self._always_yes = always_yes
        self._changed = threading.Condition()
        self._busy = self._paused = False
        self._cancelled: str | None = None
        self._pace_from: tuple[str, float, float] | None = None  # a step, a time, and what was done

    def reset(self, status: Status) -> None:
        """Replace the status and forget any cancellation, before another microscope is served."""
        with self._changed:
            self.status, self._cancelled = status, None

    def update(self, **changes: Any) -> None:
        """Change fields of the status."""
        with self._changed:
            asking = changes.get("prompt", self.status.prompt)
            working = "waiting" if asking else "paused" if self._paused else "busy"
            changes["state"] = working if self._busy else "idle"
            self.status = self.status.model_copy(update=changes)
            self._changed.notify_all()

    def claim(self) -> None:
        """Mark the microscope as busy, or refuse if it already is."""
        with self._changed:
            if self._busy:
                raise RefusedError("The microscope is busy.")
            self._busy, self._paused, self._cancelled = True, False, None
            self.update()

    def release(self) -> None:
        """Mark the microscope as idle."""
        with self._changed:
            self._busy = False
            self.progress("", 0, None)

    def pause(self, paused: bool) -> None:
        """Pause or resume the running scan."""
        with self._changed:
            if not self._busy:
                raise RefusedError("No scan is running.")
            self._paused, self._pace_from = paused, None
            self.update()

    def cancel(self, reason: str) -> None:
        """Make the running scan stop at its next check."""
        with self._changed:
            self._cancelled, self._paused = reason, False
            self.update()

    def answer(self, prompt_id: str) -> None:
        """Confirm the prompt with this ID, so that a late click cannot confirm the next one."""
        with self._changed:
            if not self.status.prompt or self.status.prompt.prompt_id != prompt_id:
                raise RefusedError("That prompt is no longer open.")
            self.update(prompt=None)

    def begin(self, slide_id: str) -> None:
        self.update(slide_id=slide_id)
        self.progress("Loading", 0, None)

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None:
        now_s, left_s, since = time.monotonic(), None, self._pace_from
        if since is None or since[0] != step:
            self._pace_from = step, now_s, done
        elif total and done > since[2] + total / 20 and now_s > since[1] + _PACE_AFTER_S:
            left_s = max(total - done, 0) * (now_s - since[1]) / (done - since[2])
        self.update(step=step, done=done, total=total, note=note, left_s=left_s)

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
