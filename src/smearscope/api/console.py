"""Lets a person answer a scan's prompts at the keyboard, and stop the scan with Ctrl-C."""

import signal
import sys
import threading
from types import FrameType
from typing import Any, ClassVar, Self

from smearscope.acquisition.operator import ROUTINE, CancelledError
from smearscope.drivers.manual_steps import Prompt
from smearscope.progress import Progress

STOPPED = "Stopped by the operator."


class ConsoleOperator:
    """An `Operator` at the terminal. Inside `with`, Ctrl-C stops a scan at its next safe point."""

    stop_signals: ClassVar[tuple[signal.Signals, ...]] = (signal.SIGINT,)
    yes_option: ClassVar[str] = "yes=True"

    def __init__(self, always_yes: bool, on_progress: Progress | None = None) -> None:
        self._always_yes, self._on_progress = always_yes, on_progress
        self.was_stopped = self._is_asking = False
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in self.stop_signals:
                self._handlers[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def begin(self, slide_id: str) -> None:
        """Do nothing when a slide is started. A subclass may show its ID."""

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None:
        """Pass a step's progress to the callback, if one was given."""
        if self._on_progress:
            self._on_progress(step, done, total or 0)

    def tell(self, line: str) -> None:
        """Do nothing with a line that needs no answer. A subclass may print it."""

    def check(self) -> None:
        """Raise `CancelledError` if the person has asked to stop."""
        if self.was_stopped:
            raise CancelledError(STOPPED)

    def confirm(self, prompt: Prompt, message: str) -> None:
        """Wait for Enter, unless the prompt is routine and such prompts are pre-confirmed."""
        self.check()
        if self._always_yes and prompt in ROUTINE:
            self.tell(f"{message} (confirmed by {self.yes_option})")
        elif self.read_line(f"{message} Then press Enter.") is None:
            remedy = f"; {self.yes_option} confirms it" if prompt in ROUTINE else ""
            raise CancelledError(f"Nobody answered the {prompt} prompt{remedy}.")

    def read_line(self, request: str) -> str | None:
        """Return what a person types, or None if there is no keyboard."""
        try:
            self._is_asking = True
            self.check()
            print(f"\n{request} ", end="", file=sys.stderr, flush=True)
            return input()
        except EOFError:
            return None
        finally:
            self._is_asking = False

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self.was_stopped = True
        if self._is_asking:
            self.check()
