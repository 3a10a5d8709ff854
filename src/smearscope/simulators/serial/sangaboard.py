"""Emulates a Sangaboard with firmware 1.0.4 or 0.4."""

import re

import numpy as np

from smearscope.simulators.bench import Bench
from smearscope.simulators.serial.emulator import Emulator


class SangaboardEmulator(Emulator):
    """Answers the Sangaboard's commands."""

    BAUD = 115200
    COMMAND_ENDS = "\n"
    REPLY_END = "\r\n"
    BLOCKS_WHILE_MOVING = True

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench)
        assert bench.rig.serial
        assert bench.rig.serial.um_per_step
        self._um_per_step = np.array(bench.rig.serial.um_per_step)
        self._zero = np.zeros(3, int)
        self._blocking = True  # kept in EEPROM, as the last client left it
        self._booted = False
        old = self.quirks.old_firmware
        self._version = "OpenFlexure Motor Board v0.4" if old else "Sangaboard Firmware v1.0.4"

    def boot(self) -> None:
        """Restart the board. Its count is right the first time, and lost at every later restart."""
        if self._booted:
            self.bench.halt()
            self._zero += self._steps()
        self._booted = True
        self.reply(self._version)

    def cut_power(self) -> None:
        self.boot()

    def handle_line(self, line: str) -> None:
        modern = not self.quirks.old_firmware
        match line.split():
            case ["version"]:
                self.reply(self._version)
            case ["board"] if modern:
                self.reply("Sangaboard v0.5.5")
            case ["list_modules"]:
                self.reply("--END--")
            case ["p?"]:
                self.reply(" ".join(map(str, self._steps())))
            case ["mr", x, y, z] if re.fullmatch(r"mr( -?\d+){3}", line):
                self._move(np.array([x, y, z]).astype(int))
            case ["moving?"] if modern:
                self.reply(str(bool(self.is_moving())).lower())
            case ["stop"] if modern:
                self.bench.halt()
                self.reply("Move aborted")
            case ["blocking_moves", "true" | "false" as blocking] if modern:
                self._blocking = blocking == "true"
                self.reply("done.")
            case ["dt?"]:
                self.reply("minimum step delay 1000")
            case ["release"]:
                self.reply("done" if modern else "motors released")
            case _:
                self.reply("Type 'help' for a list of commands.")

    def _steps(self) -> np.ndarray:
        return np.rint(self.position_um() / self._um_per_step).astype(int) - self._zero

    def _move(self, by: np.ndarray) -> None:
        if self.is_moving():
            self.bench.halt()
        to_um = (self._steps() + self._zero + by) * self._um_per_step
        self.move_to({axis: to for axis, to, steps in zip("xyz", to_um, by, strict=True) if steps})
        self.moves += 1
        if self.moves - 1 == self.quirks.restarts_after_moves:
            self.boot()
        elif self._blocking:
            reply = "done." if self.quirks.old_firmware else "stopped"
            self.when_still(lambda: self.acknowledge(reply))
        else:
            self.acknowledge("done.")
