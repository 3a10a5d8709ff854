"""Drives a Prior ProScan II or III controller."""

import re
from contextlib import suppress

from smearscope.drivers.serial.controller import NUMBER, Controller, Target
from smearscope.drivers.serial.link import NoReplyError
from smearscope.errors import DeviceError

_MOVING_BITS = {"x": 1, "y": 2, "z": 4}
_ERRORS = {
    1: "no stage is fitted",
    2: "an axis is moving",
    7: "no focus drive is fitted",
    8: "a value is out of range",
    18: "its queue of moves is full",
    44: "the stage was never indexed",
    48: "the focus was never indexed",
}


class Prior(Controller):
    """A ProScan in its standard mode. Its joystick is off while it is connected."""

    BAUD = 9600
    COMMAND_END = "\r"

    def connect(self) -> None:
        try:
            self.link.ask("ERROR,0", "0")
        except NoReplyError:  # a changed rate may not outlast a power cycle
            self.link.set_baud(self.BAUD)
            self.link.ask("ERROR,0", "0")
        self.link.ask("COMP,0", "0")
        self._um_per_unit: dict[str, float] = {}
        for axes, drive, resolution, backlash in (
            ("xy", "stage", "RES,S", "BLSH"),
            ("z", "focus drive", "RES,Z", "BLZH"),
        ):
            if axes in self.settings.axes:
                if not (unit_um := float(self.link.ask(resolution, NUMBER)[1])):
                    raise DeviceError(
                        f"The ProScan has no {drive}. Plug it in, then restart the controller."
                    )
                self._um_per_unit |= dict.fromkeys(axes, unit_um)
                if self.link.ask(backlash, r"([01]),\d+")[1] == "1":
                    self.corrected_axes += axes
        self.link.ask("H,1", "0")  # a nudge of the joystick would move the slide under a scan

    def position_um(self, axes: str) -> list[float]:
        units = self.link.ask("P", r"(?P<x>-?\d+),(?P<y>-?\d+),(?P<z>-?\d+)")
        return [int(units[axis]) * self._um_per_unit[axis] for axis in axes]

    def moving(self, axes: str) -> bool:
        mask = int(self.link.ask("$", r"\d+")[0])
        return any(mask & _MOVING_BITS[axis] for axis in axes)

    def stop(self) -> None:
        self.link.ask("I", "R", self.move_timeout_s)

    def close(self) -> None:
        with suppress(DeviceError):
            self.link.ask("J", "0", tries=1)
        super().close()

    def _start(self, target_um: Target) -> None:
        units = [str(round(to_um / self._um_per_unit[axis])) for axis, to_um in target_um.items()]
        # Some firmware answers at once, and some when the move is over.
        self.link.ask(
            ",".join(["GZ" if "z" in target_um else "G", *units]), "R", self.move_timeout_s
        )

    def _filter_line(self, line: str) -> bool:
        if error := re.fullmatch(r"E,?(\d+)", line):
            cause = _ERRORS.get(int(error[1]), "see its manual")
            raise DeviceError(f"The ProScan reported error {error[1]}: {cause}.")
        return False
