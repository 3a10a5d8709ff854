"""Drives a GRBL 1.1 controller, in machine coordinates."""

import re
import time

from smearscope.drivers.serial.controller import NUMBER, Controller, Target
from smearscope.errors import DeviceError, FocusDirectionError

_RESET, _HOLD = "\x18", "!"
_BOOT_S = 2.5
_HOMING_S = 180
_ALWAYS_HELD = 255
_THREE = ",".join([NUMBER] * 3)
_STATUS = rf"<(?P<state>[A-Za-z]+(?::\d)?)\|(?P<frame>[MW])Pos:{_THREE}(?:\|[ -~]*)?>"
_MOST_REPORTS_WITHOUT_OFFSET = 31
_ALARMS = {"1": "a limit switch was hit", "2": "a move would pass the soft limits"}


class Grbl(Controller):
    """A GRBL board with home switches. It is homed on every connection."""

    BAUD = 115200
    COMMAND_END = "\n"  # with CR as well, GRBL would reply twice
    KEEPS_ZERO = True
    _restarting = True
    _lost: str | None = None
    _queued = False
    _at_rest_um: list[float] | None = None
    _offset_um: list[float] | None = None

    def connect(self) -> None:
        """Check the settings and home the axes. Most boards restart when the port opens."""
        if not self._receives_banner():
            self._reset()
        self._restarting = False
        settings = {
            fit[1]: float(fit[2])
            for line in self.link.ask_list("$$", "ok")
            if (fit := re.match(rf"\$(\d+)={NUMBER}", line))
        }
        if settings.get("13"):
            raise DeviceError("GRBL reports in inches. Set $13=0.")
        if not settings.get("22"):
            raise DeviceError(
                "GRBL has homing turned off, and cannot know how near the slide it is after a "
                "restart. Fit home switches and set $22=1."
            )
        if settings.get("1", _ALWAYS_HELD) != _ALWAYS_HELD:
            raise DeviceError(
                "GRBL lets go of its motors between moves, so the focus can slip toward the slide "
                "unnoticed. Set $1=255."
            )
        homing_signs = {
            axis: -1 if int(settings.get("23", 0)) >> bit & 1 else 1
            for bit, axis in enumerate("xyz")
        }
        if "z" in self.settings.axes and homing_signs["z"] == self._rig.focus.toward_slide:
            raise FocusDirectionError(
                "focus.larger_is_nearer: by this key and GRBL's $23, homing would drive the "
                "objective toward the slide. The z switch must lie at the end away from it. "
                "Correct whichever is wrong."
            )
        self.link.ask("$H", "ok", _HOMING_S)
        self._queued, self.move_timeout_s = True, _HOMING_S  # a start-up line may hold a move
        self.moving("xyz")
        for bit, (axis, home_um) in enumerate(zip("xyz", self.position_um("xyz"), strict=True)):
            if span_um := 1000 * settings.get(f"13{bit}", 0):
                # Machine coordinates are negative, unless the build puts 0 at a lower switch.
                positive = homing_signs[axis] < 0 and home_um >= 0
                self.travel_um[axis] = (0, span_um) if positive else (-span_um, 0)

    def position_um(self, axes: str) -> list[float]:
        self._check()
        # Asked once for each move: GRBL advises few reports, and has no encoders to add anything.
        state, position_um = ("Idle", self._at_rest_um) if self._at_rest_um else self._status()
        self._at_rest_um = position_um if state == "Idle" and not self._queued else None
        return [position_um["xyz".index(axis)] for axis in axes]

    def moving(self, axes: str) -> bool:
        """Wait for the queued moves to end, and return False.

        GRBL's `ok` to a move means only that it is queued, but its `ok` to a dwell behind the move
        means that it has arrived. Any dwell but 0 lasts at least 50 ms.
        """
        if self._queued:
            self._check()
            self.link.ask("G4 P0", "ok", self.move_timeout_s)
            self._queued = False
        return False

    def stop(self) -> None:
        """Hold the motors and then reset, which empties the queue.

        A reset keeps the position only if the motors are at rest.
        """
        self._check()
        self.link.write(_HOLD)
        deadline_s = time.monotonic() + self.link.reply_s + self.move_timeout_s
        while self._status()[0] not in ("Idle", "Hold:0"):
            if time.monotonic() > deadline_s:
                raise DeviceError("GRBL did not come to a stop.")
            time.sleep(0.02)
        self._restarting = True
        self._reset()
        self._restarting, self._queued, self._at_rest_um = False, True, None

    def _start(self, target_um: Target) -> None:
        self._check()
        self._queued, self._at_rest_um = True, None
        words = (f"{axis.upper()}{to_um / 1000:.5f}" for axis, to_um in target_um.items())
        self.link.ask(f"G21 G90 G53 G0 {' '.join(words)}", "ok", self.move_timeout_s)

    def _status(self) -> tuple[str, list[float]]:
        for _ in range(_MOST_REPORTS_WITHOUT_OFFSET):
            report = self.link.ask("?", _STATUS, end="")
            position_um = [1000 * float(mm) for mm in report.groups()[2:]]
            if offset := re.search(rf"\|WCO:{_THREE}", report[0]):
                self._offset_um = [1000 * float(mm) for mm in offset.groups()]
            if report["frame"] == "M":
                return report["state"], position_um
            if self._offset_um:
                pairs_um = zip(position_um, self._offset_um, strict=True)
                return report["state"], [work + offset for work, offset in pairs_um]
        raise DeviceError("GRBL reports work positions with no offset. Set $10=1.")

    def _reset(self) -> None:
        for _ in range(2):
            self.link.write(_RESET)
            if self._receives_banner():
                return
        raise DeviceError(f"No GRBL 1.1 answers on {self.settings.port} at this baud rate.")

    def _receives_banner(self) -> bool:
        return any(line.startswith("Grbl 1.1") for line in self.link.lines(_BOOT_S))

    def _check(self) -> None:
        self.link.drain()
        if self._lost:
            raise DeviceError(self._lost)

    def _filter_line(self, line: str) -> bool:
        if line.startswith(">"):  # a start-up line and its outcome, after homing or a reset
            return True
        if self._restarting:
            return False
        if line.startswith("Grbl"):
            self._lost = "GRBL restarted, and lost its position. Check its power supply."
        elif alarm := re.fullmatch(r"ALARM:(\d+)", line):
            self._lost = f"GRBL raised alarm {alarm[1]}: {_ALARMS.get(alarm[1], 'see its manual')}."
        elif line.startswith("error:") and not self._lost:
            raise DeviceError(f"GRBL refused a command with {line}.")
        if self._lost:
            raise DeviceError(self._lost)
        return line.startswith("[")
