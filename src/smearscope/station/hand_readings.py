"""The readings by hand that are under way at a station, one for each person at most."""

import logging
import threading
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from smearscope.errors import InputError, NotFoundError, RefusedError
from smearscope.lab.hand_microscopes import StationCamera

if TYPE_CHECKING:  # the analysis is slow to import, and most stations' requests do without it
    from smearscope.scope.by_hand.live import LiveReading
    from smearscope.simulators.hand import KeyboardStage

_MOST_AT_ONCE = 4
_IDLE_S = 1800


@dataclass
class OpenReading:
    live: "LiveReading"
    camera: StationCamera
    practice: "KeyboardStage | None" = None  # the simulated microscope of a demo


@dataclass
class HandReadings:
    _open: dict[str, OpenReading] = field(default_factory=dict)  # by user's name
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def begin(self, user: str, reading: OpenReading) -> None:
        with self._lock:
            if user in self._open:
                raise RefusedError("Finish the slide that you are reading first.")
            if len(self._open) >= _MOST_AT_ONCE:
                raise RefusedError(f"No more than {_MOST_AT_ONCE} slides can be read at once.")
            for name, other in self._open.items():
                if _continued(reading) and _continued(reading) == _continued(other):
                    raise RefusedError(f"{name} is already adding to this slide.")
            self._open[user] = reading

    def of(self, user: str) -> OpenReading | None:
        return self._open.get(user)

    def required(self, user: str) -> OpenReading:
        if (reading := self.of(user)) is None:
            raise NotFoundError("You are not reading a slide. See the register for the last one.")
        return reading

    def take(self, user: str) -> OpenReading:
        """Remove a person's reading, for the caller to finish or abandon."""
        with self._lock:
            self.required(user)
            return self._open.pop(user)

    def store_idle(self, idle_s: float = _IDLE_S) -> None:
        """Store the readings that nobody is attending to, so that what they saw is not lost."""
        for user, reading in list(self._open.items()):
            if time.monotonic() - reading.live.used_at_s >= idle_s:
                try:
                    self.take(user).live.finish()
                except InputError as error:
                    logging.getLogger(__name__).warning("%s's reading by hand: %s", user, error)


def _continued(reading: OpenReading) -> str | None:
    order = reading.live.request.order
    return order.continues if order else None
