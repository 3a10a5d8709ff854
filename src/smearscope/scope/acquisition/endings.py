"""The ways in which a scan ends early."""

import logging
from dataclasses import dataclass

from smearscope.errors import SmearscopeError
from smearscope.scope.acquisition.operator import CancelledError
from smearscope.scope.storage.manifest import Status

_NO_SMEAR = (
    "No smear could be brought into focus. Check that the slide is loaded with the smear "
    "upward, and that the smear lies in the search area."
)


class NoSmearError(SmearscopeError):
    def __init__(self) -> None:
        super().__init__(_NO_SMEAR)


class HeldError(SmearscopeError):
    """A person must look at this slide before it is read."""


@dataclass(frozen=True)
class Ending:
    status: Status
    reason: str
    held: bool = False
    rig_fault: bool = False  # the next slide would fare no better


def explain(error: Exception) -> Ending:
    if isinstance(error, CancelledError):
        return Ending("cancelled", str(error))
    if isinstance(error, NoSmearError):
        return Ending("inadequate", str(error))
    if isinstance(error, HeldError):
        return Ending("failed", f"Held, and not read. {error}", held=True)
    if isinstance(error, SmearscopeError):
        return Ending("failed", str(error), rig_fault=True)
    if isinstance(error, OSError):
        return Ending("failed", f"The scan could not be stored: {error.strerror}.", rig_fault=True)
    logging.getLogger(__name__).error("A defect stopped the scan", exc_info=error)
    return Ending("failed", f"A defect in Smearscope stopped the scan: {error!r}")
