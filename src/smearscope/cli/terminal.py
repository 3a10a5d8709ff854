"""Show progress, ask for confirmations and handle Ctrl-C, all on standard error."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self, TypeVar

from smearscope.acquisition.operator import CancelledError
from smearscope.api.console import STOPPED, ConsoleOperator
from smearscope.drivers.manual_steps import Prompt
from smearscope.errors import InputError

Choice = TypeVar("Choice", bound=str)


def print_error(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)


class ProgressBars:
    """Shows a bar for each step on a terminal, or a line for each quarter of it in a log."""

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


class TerminalOperator(ProgressBars, ConsoleOperator):
    """The operator of a command, who sees progress bars. SIGTERM stops a scan as Ctrl-C does."""

    stop_signals = signal.SIGINT, signal.SIGTERM
    yes_option = "--yes"

    def __init__(self, always_yes: bool, unattended: bool = False) -> None:
        """Only a simulated rig, which changes its own slides, can be `unattended`."""
        ProgressBars.__init__(self)
        ConsoleOperator.__init__(self, always_yes)
        self._unattended = unattended
        self._slide_id: str | None = None

    def __enter__(self) -> Self:
        ConsoleOperator.__enter__(self)
        return ProgressBars.__enter__(self)

    def __exit__(self, *_: object) -> None:
        ProgressBars.__exit__(self)
        ConsoleOperator.__exit__(self)

    def begin(self, slide_id: str) -> None:
        if slide_id != self._slide_id:
            self._slide_id, self._logged = slide_id, None
            self._clear()
            self.tell(f"Slide {slide_id}")

    def say(self, line: str) -> None:
        """Print a line to standard output, clear of the bars."""
        with self._paused():
            print(line, flush=True)
            self._clear()

    def tell(self, line: str) -> None:
        self._bars.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def confirm(self, prompt: Prompt, message: str) -> None:
        if self._unattended:
            self.check()
            self.tell(f"{message} (simulated)")
        else:
            super().confirm(prompt, message)

    def choose(self, question: str, choices: Sequence[Choice]) -> Choice:
        """Ask a person to type one of the choices, each of which is also a command's option."""
        if not sys.stdin.isatty():
            options = " or ".join(f"--{choice}" for choice in choices)
            raise InputError(f"{question} Run it again with {options}.")
        self.tell(question)
        while (typed := self.read_line(f"Type {' or '.join(choices)}:")) is not None:
            for choice in choices:
                if typed.strip().lower() == choice:
                    return choice
        raise CancelledError(STOPPED)

    def read_line(self, request: str) -> str | None:
        with self._paused():
            for task in self._tasks.values():
                self._bars.update(task, visible=False)
            return super().read_line(request)

    @contextmanager
    def _paused(self) -> Iterator[None]:
        ProgressBars.__exit__(self)
        try:
            yield
        finally:
            self._bars.start()

    def _clear(self) -> None:
        while self._tasks:
            self._bars.remove_task(self._tasks.popitem()[1])
