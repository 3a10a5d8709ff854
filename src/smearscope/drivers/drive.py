"""Moves the stage or the focus, reads each move back, and repeats it only from a known position."""

import math
from contextlib import suppress

from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.clock import Clock
from smearscope.drivers.rig import Rig
from smearscope.drivers.waiting import Waiter, device_errors, error_text
from smearscope.drivers.zero import DriveKey, Position, ZeroGuard, is_origin
from smearscope.errors import DeviceError

_REST_S = 0.1  # between two readings that show a drive to be at rest
_STILL_UM, _CREEP_S, _CREEP_POLLS = 0.3, 0.005, 10
_KEYS = {
    "stage": "stage.limits_um and slide.search_area_um",
    "focus": "focus.limits_um, focus.retract_um and focus.slide_um",
}


class Drive:
    """The XY stage or the focus drive.

    An absolute move is not always safe to repeat. Micro-Manager's Prior focus adapter sends the
    distance from the position that it last read, so every move here starts from a reading taken
    at rest.
    """

    def __init__(
        self, core: UniMMCore, rig: Rig, key: DriveKey, clock: Clock, zero: ZeroGuard
    ) -> None:
        self.key = key
        self.label = rig.devices.xy_stage if key == "stage" else rig.devices.focus
        self.target_um: Position | None = None  # of the move under way
        self._core, self._clock, self._zero = core, clock, zero
        self._wait = Waiter(core, clock, rig.timing.timeout_s)
        self._settings = rig.stage if key == "stage" else rig.focus
        self._rest_um: Position | None = None  # the latest reading at rest, until the next move
        self._refusal: DeviceError | None = None
        self._travel_s = 0.0

    def read_um(self) -> Position:
        """Ask for the position, and once more if the reply is lost."""
        try:
            return self._ask_um()
        except DeviceError:
            return self._ask_um()

    def find_um(self) -> Position:
        """Return the position on connecting, when the drive may still be homing."""
        self._rest_um = self._wait_for_rest()
        return self._rest_um

    def resting_um(self) -> Position:
        """Return the position at rest, and tell the zero guard if it has changed by itself."""
        if self._rest_um is None or not self._is_near(here_um := self.read_um(), self._rest_um):
            here_um = self._wait_for_rest()
            self._zero.observe(self.key, here_um)
        self._rest_um = here_um
        return here_um

    def start(self, to_um: Position) -> None:
        """Begin a move from the latest reading at rest. `finish` reports any failure."""
        from_um = self._rest_um or self.resting_um()
        self._zero.note_move_start(self.key)
        self._rest_um, self.target_um, self._refusal = None, to_um, None
        self._travel_s = math.dist(from_um, to_um) / self._settings.slowest_um_s
        try:
            if self.key == "stage":
                self._core.setXYPosition(self.label, *to_um)
            else:
                self._core.setPosition(self.label, *to_um)
        except DeviceError as error:
            self._refusal = error
        except Exception as error:  # an adapter's own message names no key of the rig file
            self._refusal = DeviceError(
                f"Device {self.label!r} did not go to {_in_words(to_um)}: {error_text(error)}. "
                f"Check its cable, that it has been homed, and that {_KEYS[self.key]} lie within "
                "its travel."
            )

    def finish(self) -> None:
        """Return once at the target. A move that goes wrong is stopped, and tried once more."""
        if (to_um := self.target_um) is None:
            return
        for last_try in (False, True):
            self.target_um = None
            try:
                self._wait_for_arrival(to_um)
                return
            except DeviceError as error:
                here_um = self._halt(error)
                if self._is_near(here_um, to_um):  # only the reply was lost
                    return
                if last_try or self._may_have_restarted(here_um):
                    raise
                self.start(to_um)

    def _wait_for_arrival(self, to_um: Position) -> None:
        if self._refusal:
            raise self._refusal
        readings_um: list[Position] = []

        def arrived() -> bool:
            readings_um[:] = [self.read_um()]
            return self._is_near(readings_um[0], to_um)

        self._wait(self.label, f"reach {_in_words(to_um)}", arrived, self._travel_s)
        self._rest_um = self._stop_creeping(to_um) if self.key == "stage" else readings_um[0]
        self._zero.note_position(self.key, self._rest_um)

    def _stop_creeping(self, last_um: Position) -> Position:
        """Wait for a stage that is within its tolerance, and not busy, but still closing in."""
        for _ in range(_CREEP_POLLS):
            if math.dist(last_um, last_um := self.read_um()) < _STILL_UM:
                break
            self._clock.sleep(_CREEP_S)
        return last_um

    def _halt(self, cause: DeviceError) -> Position:
        """Stop the drive and return its position. Raise `cause` if the position cannot be read."""
        with suppress(Exception):  # not every drive can be stopped
            self._core.stop(self.label)
        try:
            here_um = self.resting_um()
        except DeviceError:
            raise cause from None
        self._zero.check()
        return here_um

    def _may_have_restarted(self, here_um: Position) -> bool:
        """Say whether the focus accepted a move and still reads 0, as after a restart."""
        restarted = self.key == "focus" and not self._refusal and is_origin(self.key, here_um)
        if restarted:
            self._zero.doubt(self.key)
        return restarted

    def _wait_for_rest(self) -> Position:
        """Read until two readings agree. Adapters report "not busy" when they get no reply."""
        readings_um: list[Position] = []

        def still() -> bool:
            before_um = self.read_um()
            self._clock.sleep(_REST_S)
            readings_um[:] = [self.read_um()]
            return math.dist(before_um, readings_um[0]) <= self._settings.tolerance_um / 2

        self._wait(self.label, "come to rest", still, self._travel_s)
        return readings_um[0]

    def _ask_um(self) -> Position:
        with device_errors(self.label):
            if self.key == "stage":
                return tuple(map(float, self._core.getXYPosition(self.label)))
            return (float(self._core.getPosition(self.label)),)

    def _is_near(self, a_um: Position, b_um: Position) -> bool:
        return math.dist(a_um, b_um) <= self._settings.tolerance_um


def _in_words(position_um: Position) -> str:
    if len(position_um) == 1:
        return f"{position_um[0]:.1f} um"
    return f"({position_um[0]:.0f}, {position_um[1]:.0f}) um"
