"""Choosing the few frames of a video that are worth analysing."""

import math

from smearscope.analysis.tracking.sharpness import IN_FOCUS, SOFTEST_FOCUS
from smearscope.analysis.tracking.tracker import Position, Shot

_SPAN = 0.4  # of a view, so the frames chosen from two spans in a row still overlap
_PAUSE_UM, _PAUSE_FRAMES = 3, 3
_STOPPED_UM = 0.3  # a step this small from one frame to the next blurs nothing
SHARPER = 1.04  # by this factor one frame is plainly sharper than another


class ShotSelector:
    """Keeps the sharpest frame in focus from each pause, and from each span of a movement."""

    def __init__(self) -> None:
        self._span_start = self._resting_at = self._previous = Position(0)
        self._frames_at_rest = 0
        self._best: Shot | None = None
        self._to_beat = 0.0  # the sharpness that a frame of this span must exceed
        self._sweep = _FocusSweep()

    @property
    def is_paused(self) -> bool:
        return self._frames_at_rest >= _PAUSE_FRAMES

    def offer(self, shot: Shot, at_once: bool = False) -> list[Shot]:
        """Take the next frame, and return those that are now chosen.

        With `at_once`, a pause gives its best frame so far without waiting for its end.
        """
        at, chosen = shot.position, []
        has_stopped = _apart_um(at, self._previous) < _STOPPED_UM
        if _apart_um(at, self._resting_at) > _PAUSE_UM:
            if self.is_paused or self._has_left_span(shot):
                chosen += self.flush()
                self._span_start, self._to_beat = at, 0
            self._resting_at, self._frames_at_rest = at, 0
        self._previous, self._frames_at_rest = at, self._frames_at_rest + 1
        if not has_stopped:
            self._sweep = _FocusSweep()
        peak = self._sweep.passed_peak(shot) if has_stopped else None
        for each, least in ((peak, SOFTEST_FOCUS), (shot, IN_FOCUS)):
            if each and each.sharpness > max(least, self._to_beat):
                self._best, self._to_beat = each, each.sharpness
        return chosen + (self.flush() if at_once and (has_stopped or self.is_paused) else [])

    def flush(self) -> list[Shot]:
        """Return the frame that is being held, if there is one."""
        best, self._best = self._best, None
        if best is None:
            return []
        self._to_beat = SHARPER * best.sharpness
        return [best]

    def _has_left_span(self, shot: Shot) -> bool:
        gone_um = shot.position.place_um - self._span_start.place_um
        span_um = _SPAN * shot.thumbnail.view_um
        is_far = abs(gone_um.real) > span_um.real or abs(gone_um.imag) > span_um.imag
        return is_far or shot.position.run != self._span_start.run


class _FocusSweep:
    """Watches one field while the focus is turned.

    A frame with duller ones before and after it is as sharp as that field gets, even if its smear
    or its camera is too soft for any frame to prove its focus alone.
    """

    def __init__(self) -> None:
        self._dullest = self._dullest_before_peak = math.inf
        self._peak: Shot | None = None

    def passed_peak(self, shot: Shot) -> Shot | None:
        """Take the next frame, and return the sharpest one if the focus has now gone through it."""
        if self._peak is None or shot.sharpness > self._peak.sharpness:
            self._peak, self._dullest_before_peak = shot, self._dullest
        self._dullest = min(self._dullest, shot.sharpness)
        flank = max(self._dullest_before_peak, shot.sharpness)
        return self._peak if self._peak.sharpness > SHARPER * flank else None


def _apart_um(first: Position, second: Position) -> float:
    return abs(first.place_um - second.place_um) if first.run == second.run else math.inf
