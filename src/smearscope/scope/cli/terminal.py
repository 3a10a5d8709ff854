"""Progress, prompts and Ctrl-C. All of it goes to standard error."""

import signal
import sys
import threading
from collections.abc import Sequence
from types import FrameType
from typing import Any, Self, TypeVar

from smearscope.drivers.hands import Prompt
from smearscope.errors import InputError
from smearscope.scope.acquisition.operator import ROUTINE, CancelledError

Choice = TypeVar("Choice", bound=str)
_STOPPED = "Stopped by the operator."


def complain(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)


class Steps:
    """A bar for each step on a terminal, and a line for each quarter of it in a log."""

    def __init__(self) -> None:
        from rich.console import Console  # not for --help
        from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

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

    def __init__(self, always_yes: bool, unattended: bool = False) -> None:
        """Only a simulated rig, which changes its own slides, can be `unattended`."""
        super().__init__()
        self._always_yes, self._unattended = always_yes, unattended
        self._stop = threading.Event()
        self._asking = False
        self._slide_id: str | None = None
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self._handlers[number] = signal.signal(number, self._on_signal)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def begin(self, slide_id: str) -> None:
        if slide_id != self._slide_id:
            self._slide_id, self._logged = slide_id, None
            while self._tasks:
                self._bars.remove_task(self._tasks.popitem()[1])
            self.tell(f"Slide {slide_id}")

    def say(self, line: str) -> None:
        """To standard output, clear of the bars."""
        super().__exit__()
        print(line, flush=True)
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])
        self._bars.start()

    def tell(self, line: str) -> None:
        self._bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def check(self) -> None:
        if self._stop.is_set():
            raise CancelledError(_STOPPED)

    def confirm(self, prompt: Prompt, message: str) -> None:
        self.check()
        if self._unattended:
            self.tell(f"{message} (simulated)")
            return
        if self._always_yes and prompt in ROUTINE:
            self.tell(f"{message} (confirmed by --yes)")
            return
        if not self._read_line(f"{message} Then press Enter."):
            remedy = "; --yes confirms it" if prompt in ROUTINE else ""
            raise CancelledError(f"Nobody answered the {prompt} prompt{remedy}.")

    def choose(self, question: str, choices: Sequence[Choice]) -> Choice:
        """Ask a person to type one of the choices, each of which is also a command's option."""
        if not sys.stdin.isatty():
            options = " or ".join(f"--{choice}" for choice in choices)
            raise InputError(f"{question} Run it again with {options}.")
        self.tell(question)
        while True:
            typed = self._read_line(f"Type {' or '.join(choices)}:")
            if not typed:
                raise CancelledError(_STOPPED)
            for choice in choices:
                if typed.strip().lower() == choice:
                    return choice

    def _read_line(self, request: str) -> str:
        super().__exit__()
        for task in self._tasks.values():
            self._bars.update(task, visible=False)
        try:
            self._asking = True
            self.check()
            print(f"\n{request} ", end="", file=sys.stderr, flush=True)
            return sys.stdin.readline()
        finally:
            self._asking = False
            self._bars.start()

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        self._stop.set()
        if self._asking:
            self.check()
