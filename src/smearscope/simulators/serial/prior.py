"""Emulates a Prior ProScan III with a stage, a focus drive and one filter wheel."""

import re

from smearscope.simulators.serial.emulator import Emulator

_UM_PER_UNIT = {"x": 1, "y": 1, "z": 0.1}
_WHEEL_SLOTS = 10


class PriorEmulator(Emulator):
    """Answers the ProScan's commands."""

    BAUD = 9600
    COMMAND_ENDS = "\r"
    REPLY_END = "\r"
    _wheel = 1

    def handle_line(self, line: str) -> None:
        fitted, corrected = self.quirks.stage_fitted, int(self.quirks.corrects_backlash)
        match [word for word in re.split("[, \t;:]", line) if word] or ["P"]:
            case ["?"]:
                stage = "H101A" if fitted else "NONE"
                self.reply("PROSCAN INFORMATION", f"STAGE = {stage}", "FOCUS = NORMAL", "END")
            case ["VERSION"]:
                self.reply("103")
            case ["ERROR" | "COMP" | "H", _] | ["J"]:
                self.reply("0")
            case ["RES", "S" | "Z" as drive]:
                self.reply("0.1" if drive == "Z" else str(int(fitted)))
            case ["BLSH" | "BLZH"]:
                self.reply(f"{corrected},250")
            case ["P"]:
                units = self.position_um() / list(_UM_PER_UNIT.values())
                self.reply(",".join(str(round(each)) for each in units))
            case ["$"]:
                self.reply(str(3 * self.bench.xy.busy() + 4 * self.bench.z.busy()))
            case ["G", x, y]:
                self._move({"x": x, "y": y})
            case ["GZ", z]:
                self._move({"z": z})
            case ["I" | "K"]:
                self.clear_queues()
                self.bench.halt()
                self.reply("R")
            case ["FILTER", wheel]:
                self.reply(f"FILTER_{wheel} = {'HF110-10' if wheel == '1' else 'NONE'}", "END")
            case ["FPW", "1"]:
                self.reply(str(_WHEEL_SLOTS))
            case ["7", "1", "F"]:
                self.reply(str(self._wheel))
            case ["7", "1", slot] if slot.isdigit():
                self._wheel = int(slot)
                self.reply("R")
            case _:
                self.reply("E,5")

    def _move(self, units: dict[str, str]) -> None:
        if not all(re.fullmatch(r"-?\d+", each) for each in units.values()):
            return self.reply("E,4")
        self.move_to({axis: int(each) * _UM_PER_UNIT[axis] for axis, each in units.items()})
        if self.quirks.late_r:
            return self.when_still(lambda: self.acknowledge("R"))
        return self.acknowledge("R")
