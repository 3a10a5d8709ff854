"""Emulates an ASI MS-2000 with X, Y and Z axes."""

import re

from smearscope.simulators.bench import Bench
from smearscope.simulators.serial.emulator import Emulator

_UM_PER_UNIT = 0.1
_AXES = "X", "Y", "Z"


class AsiEmulator(Emulator):
    """Answers the MS-2000's commands."""

    BAUD = 9600
    COMMAND_ENDS = "\r"
    REPLY_END = "\r\n"

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self.reply_end += "\x03" * self.quirks.ends_with_etx
        assert bench.rig.serial
        if bench.settings.larger_is_nearer is None and "z" in bench.rig.serial.axes:
            bench.toward_slide = -1  # as it leaves the factory, whatever the rig file says

    def handle_line(self, line: str) -> None:
        command, *words = line.upper().split() or [""]
        axes = [word[0] for word in words]
        here = dict(zip(_AXES, self.position_um() / _UM_PER_UNIT, strict=True))
        if not set(axes) <= set(_AXES):
            return self.reply(":N-2")
        match command, words:
            case "M" | "MOVE" | "R" | "MOVREL", [_, *_]:
                if not all(re.fullmatch(r".=-?\d+(\.\d*)?", word) for word in words):
                    return self.reply(":N-3")
                relative = command in ("R", "MOVREL")
                units = {word[0]: float(word[2:]) + relative * here[word[0]] for word in words}
                self.move_to({axis.lower(): each * _UM_PER_UNIT for axis, each in units.items()})
                self.acknowledge(":A ")
            case "W" | "WHERE", [_, *_]:
                self.reply(":A " + "".join(f"{here[axis]:.1f} " for axis in _AXES if axis in axes))
            case "/" | "STATUS", []:
                self.reply("B" if self.is_moving() else "N")
            case "RS" | "RDSTAT", [axis]:
                drive = self.bench.z if axis == "Z" else self.bench.xy
                self.reply(f":A {2 + drive.busy()}")
            case "HALT", []:
                was_moving = self.is_moving()
                self.bench.halt()
                self.reply(":N-21" if was_moving else ":A ")
            case "B", [word] if word.endswith("?"):
                self.reply(f":{word[0]}={0.04 * self.quirks.corrects_backlash:f} A")
            case "S" | "SPEED", [word]:
                speed = f"{word[0]}={self.bench.settings.xy_speed_mm_s:f}"
                self.reply(f":A {speed if word.endswith('?') else ''}")
            case "INFO", [axis]:
                self.reply(f"Axis Name ChX:{axis:>7}")
            case _:
                self.reply(":N-1")
        return None
