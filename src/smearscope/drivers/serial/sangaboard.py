"""Drives the OpenFlexure Sangaboard, which makes only relative moves and forgets its position."""

import time
from contextlib import suppress

from pydantic import ValidationError

from smearscope.atomic_files import replacing
from smearscope.drivers.serial.controller import Controller, Target
from smearscope.drivers.serial.link import NoReplyError
from smearscope.errors import DeviceError
from smearscope.frozen import Frozen

_BANNERS = "Sangaboard Firmware", "OpenFlexure Motor Board"
_Steps = tuple[int, int, int]


class _SavedPosition(Frozen):
    steps: _Steps  # where the stage is, or is going
    counted: _Steps  # the same by the board's own count
    arrived: bool


class Sangaboard(Controller):
    """A Sangaboard, whose position is kept in a file on this computer."""

    BAUD = 115200
    COMMAND_END = "\n"
    KEEPS_ZERO = True
    _connected = _restarted = False

    def connect(self) -> None:
        """Restore the saved position, which still holds because the motors stay put when off."""
        version = self.link.ask("version", f"(?:{'|'.join(_BANNERS)}) v(\\d+)\\.[ -~]*", tries=5)
        self.link.drain(0.1)  # the same line comes unasked at boot
        self._blocks = version[1] == "0"
        if not self._blocks:
            self.link.ask("blocking_moves false", r"done\.")
        self._connected, self.move_timeout_s = True, self._rig.timing.timeout_s
        counted = self._counted_at_rest()
        self._known = _SavedPosition(steps=counted, counted=counted, arrived=True)
        if self.state_file.exists():
            with suppress(ValidationError):
                known = _SavedPosition.model_validate_json(self.state_file.read_bytes())
                if known.arrived or known.counted == counted:
                    return self._save_position(known.steps, counted, arrived=True)
            raise DeviceError(
                "The Sangaboard lost power during a move, so its position is not known. Turn the "
                f"focus well clear of the slide, delete {self.state_file}, and measure the rig "
                "file's heights and search area again."
            )
        return None

    def position_um(self, axes: str) -> list[float]:
        steps = self._steps(self._counted())
        return [steps[index] * self._um_per_step(index) for index in map("xyz".index, axes)]

    def moving(self, axes: str) -> bool:
        if self._known.arrived:
            return False
        if self._is_turning():
            return True
        counted = self._counted_at_rest()
        self._save_position(self._steps(counted), counted, arrived=True)
        return False

    def stop(self) -> None:
        if not self._blocks:
            self.link.ask("stop", "Move aborted")

    def _start(self, target_um: Target) -> None:
        counted = self._counted_at_rest()  # a move sent during another would replace it
        here, by = self._steps(counted), [0, 0, 0]
        for axis, to_um in target_um.items():
            index = "xyz".index(axis)
            by[index] = round(to_um / self._um_per_step(index)) - here[index]
        self._save_position(_plus(here, by), _plus(counted, by), arrived=False)
        # Sent twice, it would move twice. If the reply is lost, the position tells what happened.
        with suppress(NoReplyError):
            travel_s = self.move_timeout_s if self._blocks else 0
            self.link.ask("mr {} {} {}".format(*by), r"done\.", travel_s, tries=1)

    def _is_turning(self) -> bool:
        return not self._blocks and self.link.ask("moving?", "true|false")[0] == "true"

    def _counted_at_rest(self) -> _Steps:
        """Read until two readings agree: one wrong digit would become a move."""
        deadline_s = time.monotonic() + self.move_timeout_s
        while self._is_turning() or (counted := self._counted()) != self._counted():
            if time.monotonic() > deadline_s:
                raise DeviceError("The Sangaboard did not finish its move.")
        return counted

    def _counted(self) -> _Steps:
        self._filter_line("")
        x, y, z = map(int, self.link.ask("p?", r"(-?\d+) (-?\d+) (-?\d+)").groups())
        return x, y, z

    def _steps(self, counted: _Steps) -> _Steps:
        moved = [now - then for now, then in zip(counted, self._known.counted, strict=True)]
        return _plus(self._known.steps, moved)

    def _um_per_step(self, index: int) -> float:
        assert self.settings.um_per_step
        return self.settings.um_per_step[index]

    def _save_position(self, steps: _Steps, counted: _Steps, arrived: bool) -> None:
        self._known = _SavedPosition(steps=steps, counted=counted, arrived=arrived)
        with replacing(self.state_file) as draft:  # at every move, so it does not wait for the disk
            draft.write_text(self._known.model_dump_json(), "ascii")

    def _filter_line(self, line: str) -> bool:
        self._restarted |= self._connected and line.startswith(_BANNERS)
        if self._restarted:
            raise DeviceError("The Sangaboard restarted. Check its power supply.")
        return line == "stopped"


def _plus(steps: _Steps, by: list[int]) -> _Steps:
    return steps[0] + by[0], steps[1] + by[1], steps[2] + by[2]
