"""Simulates when a camera exposes, and which frame its adapter returns."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smearscope.drivers.clock import Clock
from smearscope.simulators.settings import SimulatorSettings, StreamSettings


@dataclass(frozen=True, slots=True)
class Exposure:
    """The ground truth for one frame. The scan never sees it."""

    objective: str
    centre_um: tuple[float, float]  # on the slide
    defocus_um: float
    moving: bool
    brightness: float
    time_s: float


@dataclass
class PendingFrame:
    """An exposure whose pixels are rendered only if somebody asks for them."""

    truth: Exposure
    draw: Callable[[], np.ndarray]

    @cached_property
    def pixels(self) -> np.ndarray:
        """Render the frame, once."""
        return self.draw()


Expose = Callable[[float, float], PendingFrame]  # from a time in s and an exposure in ms


class TriggeredSensor:
    """A sensor that exposes when asked, and returns when the exposure ends."""

    def __init__(self, settings: SimulatorSettings, clock: Clock, expose: Expose) -> None:
        self.read_out_s = 0.0  # when the latest frame will have left the sensor
        self.late_s = 0.0  # on the real clock, how far rendering has outlasted the exposures
        self._settings, self._clock, self._expose = settings, clock, expose
        self._buffer: deque[PendingFrame] = deque(maxlen=settings.faults.stale_frames + 1)

    def catch_up(self, exposure_ms: float) -> None:
        """Do nothing, since this sensor sees only what it is asked for."""

    def snap(self, exposure_ms: float, failed: bool) -> PendingFrame:
        """Expose a frame and return it. A `failed` grab returns the old buffer."""
        clock, readout_s = self._clock, self._settings.readout_ms / 1000
        clock.sleep(max(self.read_out_s - clock.now_s(), 0))
        started_s = clock.now_s()
        if not (failed and self._buffer):
            self._buffer.append(self._expose(started_s, exposure_ms))
        picture = self._buffer[0]
        _ = picture.pixels  # on the real clock, drawing takes part of the exposure
        left_s = started_s + exposure_ms / 1000 - clock.now_s()
        self.late_s += max(-left_s, 0)
        clock.sleep(max(left_s, 0))
        self.read_out_s = clock.now_s() + readout_s
        clock.sleep(self._settings.snap_includes_readout * readout_s)
        return picture


class StreamingSensor:
    """A sensor that exposes at its own pace, whatever the microscope is doing."""

    read_out_s = late_s = 0.0

    def __init__(self, stream: StreamSettings, clock: Clock, expose: Expose) -> None:
        self._stream, self._clock, self._expose = stream, clock, expose
        self._next_s = clock.now_s()  # when the next exposure begins
        self._under_way: deque[tuple[float, PendingFrame]] = deque()  # each with its finish time
        self._finished: deque[PendingFrame] = deque(maxlen=stream.queue or 1)
        self._given: PendingFrame | None = None

    def catch_up(self, exposure_ms: float) -> None:
        """Make the exposures that are due. Must be called before anything in view changes."""
        stream, now_s = self._stream, self._clock.now_s()
        period_s = max(stream.period_ms, exposure_ms) / 1000
        delay_s = (exposure_ms + stream.latency_ms) / 1000
        while self._next_s <= now_s:
            picture = self._expose(self._next_s, exposure_ms)
            self._under_way.append((self._next_s + delay_s, picture))
            self._next_s += period_s
            self._deliver(self._next_s - period_s)
            # After a long rest, skip the frames that nobody can get any more.
            spare = math.floor((now_s - delay_s - self._next_s) / period_s) - 2
            if spare > 0 and len(self._finished) == self._finished.maxlen:
                self._next_s += spare * period_s
        self._deliver(now_s)

    def snap(self, exposure_ms: float, failed: bool) -> PendingFrame:
        """Return the frame that the adapter would give now, waiting if there is none."""
        self.catch_up(exposure_ms)
        if failed and self._given:
            return self._given
        if self._stream.gives == "next":
            self._finished.clear()
        while not self._finished and not (self._stream.gives == "newest" and self._given):
            due_s = min(self._next_s, self._under_way[0][0] if self._under_way else math.inf)
            self._clock.sleep(max(due_s - self._clock.now_s(), 1e-6))
            self.catch_up(exposure_ms)
        self._given = self._finished.popleft() if self._finished else self._given
        assert self._given
        return self._given

    def _deliver(self, now_s: float) -> None:
        while self._under_way and self._under_way[0][0] <= now_s:
            picture = self._under_way.popleft()[1]
            if not self._stream.queue or len(self._finished) < self._stream.queue:
                self._finished.append(picture)  # a full queue drops the new frame, not the old
