"""Emulates a controller's end of a serial line: its framing, delays, noise and cable."""

import os
import select
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar, Self

import numpy as np

from smearscope.simulators.bench import Bench

_TICK_S = 0.001
_BOOT_S = 0.05


class Emulator(ABC):
    """The base class of emulated controllers. Each runs on a thread and moves the bench."""

    BAUD: ClassVar[int]
    COMMAND_ENDS: ClassVar[str]
    REPLY_END: ClassVar[str]
    BLOCKS_WHILE_MOVING: ClassVar[bool] = False

    def __init__(self, bench: Bench) -> None:
        self.bench, self.quirks = bench, bench.settings.wire
        self.commands: deque[str] = deque(maxlen=1000)  # the latest commands
        self.moves, self.reply_end = 0, self.REPLY_END
        self._lines: deque[str] = deque()
        self._when_still: deque[Callable[[], None]] = deque()
        self._typed, self._replies, self._acknowledged = "", 0, 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="emulator", daemon=True)
        if self.quirks.corrects_backlash:
            bench.xy.slack_um = bench.z.slack_um = 0

    def __enter__(self) -> Self:
        self._end, host = os.openpty()
        self.port = os.ttyname(host)
        os.close(host)  # so that the host's opening of it shows
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    @abstractmethod
    def handle_line(self, line: str) -> None:
        """Carry out one command."""

    def handle_byte(self, letter: str) -> bool:
        """Carry out a byte that is a command by itself, and say whether it was one."""
        return False

    def boot(self) -> None:
        """React to the opening of the port. An Arduino restarts, and other boards do nothing."""
        return

    def is_moving(self) -> bool:
        """Say whether the stage or the focus is moving."""
        return self.bench.xy.busy() or self.bench.z.busy()

    def position_um(self) -> np.ndarray:
        """Return x, y and z as the controller counts them."""
        return np.r_[self.bench.reported_xy_um(), self.bench.reported_z_um()]

    def move_to(self, target_um: dict[str, float]) -> None:
        """Start a move of the named axes."""
        if target_um.keys() & {"x", "y"}:
            x_um, y_um = self.bench.reported_xy_um().tolist()
            self.bench.move_xy(target_um.get("x", x_um), target_um.get("y", y_um))
        if "z" in target_um:
            self.bench.move_z(target_um["z"])

    def cut_power(self) -> None:
        """Switch the controller off and on again."""
        self.clear_queues()
        self.bench.cut_power()

    def acknowledge(self, reply: str) -> None:
        """Answer a move command, unless that reply is scripted to be lost."""
        self._acknowledged += 1
        if self._acknowledged in self.quirks.lost_replies:
            self.bench.triggered_faults.add("lost_replies")
        else:
            self.reply(reply)

    def when_still(self, action: Callable[[], None]) -> None:
        """Run an action once all motion has ended."""
        self._when_still.append(action)

    def clear_queues(self) -> None:
        """Drop the commands and actions that are waiting."""
        self._when_still.clear()
        self._lines.clear()

    def reply(self, *lines: str) -> None:
        """Send lines to the host, with any scripted noise."""
        for line in lines:
            data = bytearray((line + self.reply_end).encode())
            self._replies += 1
            if line and self._replies % (self.quirks.garble_every or self._replies + 1) == 0:
                data[self._replies % len(line)] |= 0x80
            self.bench.clock.sleep(10 * len(data) / self.BAUD)
            cut = self._replies % len(data) if self.quirks.split_replies else 0
            if cut:
                os.write(self._end, data[:cut])
                time.sleep(_TICK_S / 5)
            os.write(self._end, data[cut:])

    def _serve(self) -> None:
        port, is_open = select.poll(), False
        port.register(self._end, select.POLLIN)
        try:
            while not self._closing.is_set() and not self.bench.unplugged:
                events = sum(each for _, each in port.poll(0 if self._when_still else 20))
                with suppress(OSError):  # the host may close the port at any moment
                    if events & select.POLLHUP:
                        is_open = False
                        time.sleep(_TICK_S)
                    elif not is_open:
                        is_open = True
                        if self.quirks.restarts_on_opening:
                            time.sleep(_BOOT_S)
                            self.boot()
                    else:
                        self._step(os.read(self._end, 256) if events else b"")
        finally:
            os.close(self._end)

    def _step(self, data: bytes) -> None:
        if data:
            self.bench.clock.sleep(10 * len(data) / self.BAUD)
        for letter in data.decode("latin-1"):
            if letter in self.COMMAND_ENDS:
                self._lines.append(self._typed.strip())
                self._typed = ""
            elif not self.handle_byte(letter):
                self._typed += letter
        while self._when_still and not self.is_moving():
            self._when_still.popleft()()
        while self._lines and not (self.BLOCKS_WHILE_MOVING and self._when_still):
            self.commands.append(self._lines.popleft())
            self.handle_line(self.commands[-1])
        if self._when_still and not data:
            self.bench.clock.sleep(_TICK_S)
