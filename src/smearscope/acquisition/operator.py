"""The person at the microscope, as a scan sees them."""

from typing import Protocol

from smearscope.drivers.manual_steps import Prompt
from smearscope.errors import SmearscopeError

ROUTINE: tuple[Prompt, ...] = ("oil", "wipe")  # safe to confirm in advance


class CancelledError(SmearscopeError):
    """The operator stopped the scan."""


class Operator(Protocol):
    def begin(self, slide_id: str) -> None:
        """The microscope turns to this slide."""

    def progress(self, step: str, done: float, total: float | None, note: str = "") -> None: ...

    def confirm(self, prompt: Prompt, message: str) -> None:
        """Return once the operator has done it, or raise `CancelledError`."""

    def check(self) -> None:
        """Raise `CancelledError` if asked to stop. Called only where stopping is safe."""
