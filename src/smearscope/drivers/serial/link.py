"""Sends and receives lines of text on a serial port that this process alone has open."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import serial

from smearscope.errors import DeviceError

_LINE_END = re.compile(rb"[\r\n\x03]")
_TICK_S = 0.02
_QUIET_S = 0.05
_LONGEST_LINE = 1000


class NoReplyError(DeviceError):
    """The controller gave no valid answer in time."""


class Link:
    """An open serial port that exchanges commands and replies."""

    def __init__(
        self,
        port: str,
        baud: int,
        command_end: str,
        reply_s: float,
        filter_line: Callable[[str], bool],
    ) -> None:
        """Open the port.

        `filter_line` sees each received line first. It raises if the line reports an error, and
        returns True if the line is not a reply.
        """
        self.reply_s = reply_s
        self._name, self._command_end, self._filter_line = port, command_end, filter_line
        self._lock = threading.RLock()
        self._received = b""
        try:
            self._port = serial.Serial(
                port, baud, timeout=_TICK_S, write_timeout=reply_s, exclusive=True
            )
        except (OSError, ValueError) as error:
            number = getattr(error, "errno", None)
            cause = f" The system says: {os.strerror(number)}." if number else ""
            raise DeviceError(
                f"Serial port {port} did not open. Check its name and cable, and that no other "
                f"program is using it.{cause}"
            ) from error

    def close(self) -> None:
        """Close the port."""
        self._port.close()

    def set_baud(self, baud: int) -> None:
        """Change the port's speed."""
        with self._cable_errors():
            self._port.baudrate = baud

    def write(self, text: str) -> None:
        """Send text without waiting for a reply."""
        with self._cable_errors():
            self._port.write(text.encode("ascii"))

    def lines(self, seconds: float) -> Iterator[str]:
        """Yield replies as they come, until the time is up and all that has arrived is read."""
        deadline_s = time.monotonic() + seconds
        while True:
            line, *rest = _LINE_END.split(self._received, 1)
            if rest:
                self._received, text = rest[0], line.decode("ascii", "replace").strip()
                if text and not self._filter_line(text):
                    yield text
                continue
            late_s = time.monotonic() - deadline_s
            with self._cable_errors():
                waiting = self._port.in_waiting
                if late_s >= (self.reply_s if waiting else 0):  # a device may never stop sending
                    return
                self._received = line[-_LONGEST_LINE:] + self._port.read(max(waiting, 1))

    def drain(self, seconds: float = 0) -> None:
        """Read and discard the replies that arrive within a time."""
        for _ in self.lines(seconds):
            pass

    def ask(
        self, command: str, reply: str, travel_s: float = 0, tries: int = 3, end: str | None = None
    ) -> re.Match[str]:
        """Send a command, and return the match of its answer with the pattern `reply`.

        The command is sent again if the answer does not fit. Pass `tries=1` if that is unsafe.
        """
        with self._lock:
            for attempt in range(tries):
                self.drain()
                self.write(command + (self._command_end if end is None else end))
                line = next(self.lines(self.reply_s + travel_s), None)
                fit = re.fullmatch(reply, line or "")
                if attempt or not fit:  # a late or broken answer must not pass for the next one
                    self.drain(_QUIET_S)
                    self._received = b""
                if fit:
                    return fit
        answer = "nothing"
        if line is not None:
            answer = f"'{line[:60]}'" if line.isascii() and line.isprintable() else "with noise"
        raise NoReplyError(
            f"The controller on {self._name} answered {answer} to {command!r}. "
            "Check its power, its cable, and serial.controller and serial.baud."
        )

    def ask_list(self, command: str, last: str, tries: int = 3) -> list[str]:
        """Send a command, and return the lines of its answer that come before the line `last`."""
        with self._lock:
            for _ in range(tries):
                self.drain()
                self.write(command + self._command_end)
                lines = []
                for line in self.lines(3 * self.reply_s):
                    lines.append(line)
                    if line == last:
                        break
                if lines[-1:] == [last] and "".join(lines).isascii():
                    return lines[:-1]
        raise NoReplyError(f"The controller on {self._name} gave no whole answer to {command!r}.")

    @contextmanager
    def _cable_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a pulled cable raises three unrelated kinds
            raise DeviceError(f"Serial port {self._name} was lost. Check its cable.") from error
