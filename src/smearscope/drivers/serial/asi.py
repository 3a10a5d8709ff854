"""Drives an ASI MS-2000 controller."""

import re

from smearscope.drivers.serial.controller import NUMBER, Controller, Target
from smearscope.errors import DeviceError

_UM_PER_UNIT = 0.1
_HALTED = ":N-21"
_ERRORS = {1: "unknown command", 2: "no such axis", 4: "out of range", 5: "the operation failed"}


class Asi(Controller):
    """An MS-2000, which counts in tenths of a micrometre."""

    BAUD = 9600
    COMMAND_END = "\r"
    NEGATIVE_IS_NEARER = True

    def connect(self) -> None:
        for axis in self.settings.axes.upper():
            if float(self.link.ask(f"B {axis}?", rf":(?:A )?{axis}={NUMBER}(?: A)?")[1]):
                self.corrected_axes += axis.lower()

    def position_um(self, axes: str) -> list[float]:
        reply = self.link.ask(" ".join("W" + axes.upper()), ":A" + f" +{NUMBER}" * len(axes))
        return [float(units) * _UM_PER_UNIT for units in reply.groups()]

    def moving(self, axes: str) -> bool:
        return self.link.ask("/", "[BN]")[0] == "B"

    def stop(self) -> None:
        self.link.ask("HALT", f":A|{_HALTED}")

    def _start(self, target_um: Target) -> None:
        words = (f"{axis.upper()}={to / _UM_PER_UNIT:.1f}" for axis, to in target_um.items())
        self.link.ask(f"M {' '.join(words)}", ":A")

    def _filter_line(self, line: str) -> bool:
        if line != _HALTED and (error := re.fullmatch(r":N-(\d+)", line)):
            cause = _ERRORS.get(int(error[1]), "see its manual")
            raise DeviceError(f"The MS-2000 reported error {error[1]}: {cause}.")
        return False
