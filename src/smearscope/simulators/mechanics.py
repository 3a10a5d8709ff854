"""Simulates time, and motors with backlash."""

from collections import deque

import numpy as np

from smearscope.drivers.clock import Clock


class VirtualClock:
    """A clock that advances only when something sleeps, and so measures only rig time."""

    def __init__(self) -> None:
        self._now_s = 0.0

    def now_s(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        self._now_s += seconds


class Drive:
    """One or more motors, each of which pushes its load through a gear with some slack."""

    def __init__(self, clock: Clock, start_um: tuple[float, ...], backlash_um: float) -> None:
        self._clock = clock
        self.history: deque[tuple[float, float]] = deque(maxlen=5000)  # starts and durations
        self.slack_um = backlash_um / 2
        self._from_um = self._to_um = self._load_um = np.array(start_um, float)
        self._error_um = np.zeros(len(start_um))
        self._left_s = self._arrives_s = self._settled_s = clock.now_s()

    def start(
        self, to_um: np.ndarray, travel_s: float, settle_s: float, error_um: np.ndarray | float = 0
    ) -> None:
        """Begin a move that travels, then settles, and misses its target by `error_um`."""
        self._load_um = self.load_um() - self._error_um
        self._from_um, self._to_um = self.motor_um(), to_um
        self._error_um = np.zeros(len(to_um)) + error_um
        self._left_s = self._clock.now_s()
        self._arrives_s = self._left_s + travel_s
        self._settled_s = self._arrives_s + settle_s
        self.history.append((self._left_s, travel_s + settle_s))

    def busy(self, for_s: float = 0, at_s: float | None = None) -> bool:
        """Say whether it is moving, or was within `for_s`. `at_s` is a time after its start."""
        return (self._clock.now_s() if at_s is None else at_s) < self._settled_s + for_s

    @property
    def target_um(self) -> np.ndarray:
        """Return where the latest move ends."""
        return self._to_um

    def motor_um(self, at_s: float | None = None) -> np.ndarray:
        """Return what the controller counts."""
        at_s = self._clock.now_s() if at_s is None else max(at_s, self._left_s)
        if at_s >= self._arrives_s:
            return self._to_um
        done = (at_s - self._left_s) / (self._arrives_s - self._left_s)
        return self._from_um + done * (self._to_um - self._from_um)

    def load_um(self, at_s: float | None = None) -> np.ndarray:
        """Return where the slide or the objective really is."""
        motor_um = self.motor_um(at_s)
        pushed_um = np.clip(self._load_um, motor_um - self.slack_um, motor_um + self.slack_um)
        return pushed_um + self._error_um


def travel_s(distance_mm: float, speed_mm_s: float, acceleration_mm_s2: float) -> float:
    """Return the duration of a move that accelerates, cruises if it has room, and brakes."""
    if distance_mm < speed_mm_s**2 / acceleration_mm_s2:
        return 2 * (distance_mm / acceleration_mm_s2) ** 0.5
    return distance_mm / speed_mm_s + speed_mm_s / acceleration_mm_s2
