"""Emulates GRBL 1.1h on an Arduino, with home switches at the upper end of each axis."""

import math
import re
from collections import deque

import numpy as np

from smearscope.simulators.bench import Bench, is_past
from smearscope.simulators.serial.emulator import Emulator

_WORK_OFFSET_UM = np.array([-12_000, -8000, -500])
_OFFSET_EVERY_REPORTS = 10
_DWELL_STEP_S = 0.05
_TRAVEL_MM = 200, 200, 20
_MOVE = r"(G21|G90|G53)*G0([XYZ]-?\d+\.?\d*)+"


class GrblEmulator(Emulator):
    """Answers GRBL's commands, and queues moves as its planner does."""

    BAUD = 115200
    COMMAND_ENDS = "\r\n"
    REPLY_END = "\r\n"
    BLOCKS_WHILE_MOVING = True

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        self._planned: deque[dict[str, float]] = deque()
        self._zero_um = np.zeros(3)  # where the board believes its origin to be
        self._locked = self._tripped = self._held = False
        self._reports = 0

    def boot(self) -> None:
        self._zero_um, self._locked = self.position_um(), self.quirks.homing
        self._restart()

    def cut_power(self) -> None:
        self.boot()

    def is_moving(self) -> bool:
        if self._planned and not (self._held or super().is_moving()):
            self.move_to(self._planned.popleft())
        return super().is_moving() or bool(self._planned)

    def handle_byte(self, letter: str) -> bool:
        if letter == "\x18":
            if self.is_moving() and not self._held:
                self._locked = True
                self.reply("ALARM:3")
            self._restart()
        elif letter == "!" and self.is_moving():
            self.bench.halt()
            self._held = True
        elif letter == "?" and not self._tripped:
            self.reply(self._status())
        return letter in "\x18!~?\x85"

    def handle_line(self, line: str) -> None:
        line = line.replace(" ", "").upper()
        if self._tripped:
            return
        if line == "$$":
            self.reply(*(f"${key}={value}" for key, value in self._settings().items()), "ok")
        elif line == "$H":
            self._home()
        elif not line or line == "$X":
            self._locked &= not line
            self.reply("ok")
        elif line.startswith("$"):
            self.reply("error:3")
        elif self._locked:
            self.reply("error:9")
        elif dwell := re.fullmatch(r"G4P([\d.]+)", line):
            self.when_still(lambda: self._dwell(float(dwell[1])))
        elif re.fullmatch(_MOVE, line):
            self._plan(line)
        else:
            self.reply("error:20")

    def _settings(self) -> dict[int, object]:
        quirks = self.quirks
        return {
            1: 255 if quirks.holds_motors else 25,
            10: int(not quirks.work_positions),
            13: 0,
            22: int(quirks.homing),
            23: 4 * quirks.homes_downward,
            100: "800.000",
            **{130 + axis: f"{travel_mm:.3f}" for axis, travel_mm in enumerate(_TRAVEL_MM)},
        }

    def _dwell(self, seconds: float) -> None:
        self.bench.clock.sleep(math.ceil(seconds / _DWELL_STEP_S) * _DWELL_STEP_S)
        self.reply("ok")

    def _start_up(self) -> None:
        self.reply(*(f">{line}:ok" for line in self.quirks.startup_lines))

    def _plan(self, line: str) -> None:
        origin_um = self._zero_um + (0 if "G53" in line else _WORK_OFFSET_UM)
        words = re.findall(r"([xyz])(-?[\d.]+)", line.lower())
        self._planned.append({a: 1000 * float(mm) + origin_um["xyz".index(a)] for a, mm in words})
        self.acknowledge("ok")
        self.is_moving()
        self.moves += 1
        if self.moves - 1 == self.quirks.restarts_after_moves:
            self.boot()
        elif is_past(self.moves, self.quirks.alarm_after_moves):
            self.bench.halt()
            self._locked = self._tripped = True
            self.reply("ALARM:1", "[MSG:Reset to continue]")

    def _home(self) -> None:
        if not self.quirks.homing:
            return self.reply("error:5")
        rig = self.bench.rig
        switch_um = -1000 * _TRAVEL_MM[2] if self.quirks.homes_downward else rig.focus.limits_um[1]
        self._planned += {"z": switch_um}, {"x": rig.xy_limits_um[2], "y": rig.xy_limits_um[3]}
        self._zero_um, self._locked = np.zeros(3), False
        self.when_still(self._start_up)
        return self.when_still(lambda: self.reply("ok"))

    def _restart(self) -> None:
        self.bench.halt()
        self.clear_queues()
        self._planned.clear()
        self._tripped = self._held = False
        self._reports = 0
        self.reply("", "Grbl 1.1h ['$' for help]")
        if self._locked:
            self.reply("[MSG:'$H'|'$X' to unlock]")
        else:
            self._start_up()

    def _status(self) -> str:
        def mm(um: np.ndarray) -> str:
            return ",".join(f"{each / 1000:.3f}" for each in um)

        running = "Run" if self.is_moving() else "Idle"
        state = "Alarm" if self._locked else "Hold:0" if self._held else running
        at_um = self.position_um() - self._zero_um
        where = f"MPos:{mm(at_um)}"
        if self.quirks.work_positions:
            where = f"WPos:{mm(at_um - _WORK_OFFSET_UM)}"
        offset = "" if self._reports % _OFFSET_EVERY_REPORTS else f"|WCO:{mm(_WORK_OFFSET_UM)}"
        self._reports += 1
        return f"<{state}|{where}|FS:0,0{offset}>"
