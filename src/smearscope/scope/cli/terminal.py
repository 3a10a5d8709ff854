"""Progress, prompts and Ctrl-C. All of it goes to standard error."""

import signal
import sys
import threading
from types import FrameType
from typing import Any, Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from smearscope.scope.acquisition.operator import CancelledError, Prompt

_STOPPED = "Stopped by the operator."


def complain(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)


class Steps:
    """A bar for each step on a terminal, and a line for each quarter of it in a log."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bars = Progress(
            TextColumn("{task.description:22}"),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            console=console,
            disable=not console.is_terminal,
            redirect_stdout=False,
        )
        self._tasks: dict[str, TaskID] = {}
        self._logged: tuple[str, int] | None = None

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None:
        count = f"{min(done, total):.0f}/{total:.0f} {note}" if total else note
        if step not in self._tasks:
            for task in self._bars.tasks:
                self._bars.update(task.id, total=1, completed=1)
            self._tasks[step] = self._bars.add_task(step, total=total, count=count)
        self._bars.update(self._tasks[step], completed=done, total=total, count=count)
        quarter = step, int(4 * done / total) if total else 0
        if self._bars.disable and quarter != self._logged:
            self._logged = quarter
            print(f"{step} {count}".rstrip(), file=sys.stderr)


class TerminalOperator(Steps):
    """Turns Ctrl-C and SIGTERM into a request that the scan honours at its next safe point."""

    def __init__(self, always_yes: bool) -> None:
        super().__init__()
        self._always_yes = always_yes
        self._stop = threading.Event()
        self._asking = False
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._handlers[number] = signal.signal(number, self._on_signal)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self._stop.is_set():
            raise CancelledError(_STOPPED)

    def confirm(self, prompt: Prompt, message: str) -> None:
        if self._always_yes:
            print(f"{message} (confirmed by --yes)", file=sys.stderr)
            return
        super().__exit__()
        for task in self._tasks.values():
            self._bars.update(task, visible=False)
        try:
            self._asking = True
            self.check()
            print(f"\n{message} Then press Enter. ", end="", file=sys.stderr, flush=True)
            if not sys.stdin.readline():
                raise CancelledError(f"Nobody answered the {prompt} prompt; --yes confirms it.")
        finally:
            self._asking = False
            self._bars.start()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stop.set()
        if self._asking:
            self.check()
