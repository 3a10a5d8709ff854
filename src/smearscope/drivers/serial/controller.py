"""Defines what every driver of a serial stage controller provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from smearscope.drivers.rig import Rig
from smearscope.drivers.serial.link import Link
from smearscope.drivers.wiring import SerialSettings

NUMBER = r"(-?\d+(?:\.\d*)?)"
Target = Mapping[str, float]  # um, for "x" and "y", or for "z"


class Controller(ABC):
    """The base class of serial drivers. Axes are named by the letters x, y and z."""

    BAUD: ClassVar[int]
    COMMAND_END: ClassVar[str]
    KEEPS_ZERO: ClassVar[bool] = False  # its driver finds the zero again after a power cut
    NEGATIVE_IS_NEARER: ClassVar[bool] = False  # by its maker's convention

    def __init__(self, settings: SerialSettings, rig: Rig, state_file: Path) -> None:
        """Open the port. `state_file` keeps what the controller forgets when it is off."""
        self.settings, self.state_file = settings, state_file
        self.corrected_axes = ""  # those whose backlash the controller takes up itself
        self.travel_um: dict[str, tuple[float, float]] = {}  # of each axis, where it is known
        self._rig = rig
        self._targets_um: dict[str, float] = {}
        self._travel_s = self.move_timeout_s = 0.0
        baud, reply_s = settings.baud or self.BAUD, settings.reply_ms / 1000
        self.link = Link(settings.port, baud, self.COMMAND_END, reply_s, self._filter_line)

    @abstractmethod
    def connect(self) -> None:
        """Check the controller's settings, and make it ready to move."""

    @abstractmethod
    def position_um(self, axes: str) -> list[float]:
        """Return the position of each of the axes."""

    @abstractmethod
    def moving(self, axes: str) -> bool:
        """Say whether any of the axes is still moving."""

    @abstractmethod
    def stop(self) -> None:
        """Stop all motion."""

    def start(self, target_um: Target) -> None:
        """Begin a move, and work out how long it may take."""
        axes = "".join(target_um)
        if not target_um.keys() <= self._targets_um.keys():
            self._targets_um |= zip(axes, self.position_um(axes), strict=True)
        far_um = max(abs(to - self._targets_um[axis]) for axis, to in target_um.items())
        drive = self._rig.focus if axes == "z" else self._rig.stage
        # The move before this one may still be under way.
        own_s, before_s = far_um / drive.slowest_um_s, self._travel_s
        self._travel_s, self.move_timeout_s = own_s, own_s + before_s + self._rig.timing.timeout_s
        self._targets_um |= target_um
        self._start(target_um)

    def close(self) -> None:
        """Close the port."""
        self.link.close()

    @abstractmethod
    def _start(self, target_um: Target) -> None:
        """Send the move command. This may wait for up to `move_timeout_s`."""

    @abstractmethod
    def _filter_line(self, line: str) -> bool:
        """Raise if a received line reports an error, and return True if it is no reply."""
