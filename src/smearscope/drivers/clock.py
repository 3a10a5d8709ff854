"""Provides the clock that drivers wait on. A simulator supplies one that does not really wait."""

import time
from typing import Protocol


class Clock(Protocol):
    """A source of time that can also wait."""

    def now_s(self) -> float:
        """Return the time in seconds, from an arbitrary start."""

    def sleep(self, seconds: float) -> None:
        """Wait for a number of seconds."""


class RealClock:
    """The computer's own clock."""

    def now_s(self) -> float:
        return time.perf_counter()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)
