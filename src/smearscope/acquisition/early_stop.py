"""Turns the errors that end a scan early into a status and a reason."""

import logging
from dataclasses import dataclass

from smearscope.acquisition.operator import CancelledError
from smearscope.drivers.microscope import Microscope
from smearscope.errors import SmearscopeError
from smearscope.scans.manifest import Status

_NO_SMEAR = (
    "No smear could be brought into focus. Check that the slide is loaded with the smear "
    "upward, and that the smear lies in the search area."
)
_MOVED_ZERO = (
    " If it is, the controller may have lost its zero: the drives were not where Smearscope "
    "expected them."
)


class NoSmearError(SmearscopeError):
    """Nothing on the slide could be brought into focus."""


def no_smear(microscope: Microscope) -> SmearscopeError:
    """Return the error for a search that found no focus, which may be a device's fault."""
    if microscope.camera.grabber.frozen:
        return microscope.camera.grabber.frozen_error()
    return NoSmearError(_NO_SMEAR + (_MOVED_ZERO if microscope.zero.doubted else ""))


class HeldError(SmearscopeError):
    """The slide is left unread, because a person must check it first."""


@dataclass(frozen=True)
class EarlyStop:
    """Why a scan ended early."""

    status: Status
    reason: str
    held: bool = False
    rig_fault: bool = False  # the next slide would fare no better


def explain(error: Exception) -> EarlyStop:
    """Return the status and the reason to record for an error that stopped a scan."""
    if isinstance(error, CancelledError):
        return EarlyStop("cancelled", str(error))
    if isinstance(error, NoSmearError):
        return EarlyStop("inadequate", str(error))
    if isinstance(error, HeldError):
        return EarlyStop("failed", f"This slide was not read. {error}", held=True)
    if isinstance(error, SmearscopeError):
        return EarlyStop("failed", str(error), rig_fault=True)
    if isinstance(error, OSError):
        cause = error.strerror or "the disk refused it"
        return EarlyStop("failed", f"The scan could not be stored: {cause}.", rig_fault=True)
    logging.getLogger(__name__).error("A defect stopped the scan", exc_info=error)
    return EarlyStop("failed", "A defect in Smearscope stopped the scan. Scan the slide again.")
