"""Defines how a scan talks to the person at the microscope."""

from typing import Protocol

from smearscope.drivers.manual_steps import Prompt
from smearscope.errors import SmearscopeError

ROUTINE: tuple[Prompt, ...] = ("oil", "wipe")  # safe to confirm in advance


class CancelledError(SmearscopeError):
    """The operator stopped the scan."""


class Operator(Protocol):
    """Shows a scan's progress and prompts to a person, and lets them stop it."""

    def begin(self, slide_id: str) -> None:
        """Say that work on this slide begins."""

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None:
        """Report how far a step has come. `total` is None if it is not known."""

    def confirm(self, prompt: Prompt, message: str) -> None:
        """Ask for a manual step. Return once it is done, or raise `CancelledError`."""

    def check(self) -> None:
        """Raise `CancelledError` if asked to stop. Called only where stopping is safe."""
