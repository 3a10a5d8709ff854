"""Measures how old a camera's frames are when its adapter returns them.

A triggered camera exposes when it is asked to. A free-running one streams, and its adapter gives
the newest finished frame, which is old by some time, or the oldest queued one, which is old by some
number of frames. Both are measured by changing the picture and watching for the change.
"""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from smearscope.drivers.clock import Clock
from smearscope.drivers.grabber import POLL_S, Grabber

Change = Callable[[bool], None]  # alters the picture when given True, and restores it on False
_TRIALS = 8
_WATCH_S, _WATCH_FRAMES, _LONGEST_WATCH_S = 1.5, 10, 4  # for a change that is slow to show
_MARGIN = 1.2
_GAP_S = 0.001
_GOLDEN_RATIO = 0.618  # spreads the trials over the phases of any frame rate
_VISIBLE_DN = 1.5
_STALE_SHARE = 0.1  # of the whole change, that a stale frame still lacks


@dataclass(frozen=True)
class Lag:
    """How far a camera's frames are behind.

    After a change, wait for `seconds` and discard one frame. The next new frame shows the change.
    """

    seconds: float = 0
    frames: int = 0  # frames in the adapter's queue, which stay stale however long the wait

    def __bool__(self) -> bool:
        return bool(self.seconds or self.frames)


@dataclass(frozen=True, eq=False)
class _Observation:
    asked_s: float
    given_s: float
    view: np.ndarray
    repeated: bool


@dataclass(frozen=True)
class _Trial:
    stale_s: list[float]  # when each stale frame was requested, counted from the change
    fresh_s: float  # when the first current frame had come
    new_stale: bool  # one of them was no repeat, so a failed grab cannot explain it
    repeat_share: float


class LagMeter:
    """Measures a camera's lag from repeated trials."""

    def __init__(self, grabber: Grabber, clock: Clock, view: Callable[[], np.ndarray]) -> None:
        """Set up the meter. `view` grabs a frame and shrinks it until noise hardly shows."""
        self._grabber, self._clock, self._view = grabber, clock, view
        self._latest, self._changed = np.empty(0), False
        self._least_dn = _VISIBLE_DN

    def measure(self, change: Change, before: np.ndarray, least_dn: float = 0) -> Lag | None:
        """Return the lag, or None if `change` does not show. `before` is the view without it.

        A difference under `least_dn` is put down to the lamp. The change may be left made.
        """
        self._latest, self._changed = before, False
        self._least_dn = max(least_dn, _VISIBLE_DN)
        if (rough := self._try(change, _WATCH_S)) is None:
            return None
        span_s, trials = rough.fresh_s + 0.02, [rough]
        for index in range(_TRIALS):
            self._clock.sleep(index * _GOLDEN_RATIO % 1 * span_s)
            if trial := self._try(change, 2 * span_s):
                trials.append(trial)
        # Frames that are still stale after a long pause were waiting in a queue.
        pause_s = min(
            4 * statistics.median(each.fresh_s for each in trials) + 0.15, _LONGEST_WATCH_S
        )
        queued = self._count_queued(change, 2 * span_s, pause_s)
        if queued:  # a failed grab looks the same, but will not come twice
            queued = min(queued, self._count_queued(change, 2 * span_s, pause_s))
        return Lag(self._seconds(trials), queued)

    def _count_queued(self, change: Change, least_s: float, pause_s: float) -> int:
        trial = self._try(change, least_s, pause_s)
        return len(trial.stale_s) if trial else 0

    def _seconds(self, trials: list[_Trial]) -> float:
        lagging = [each for each in trials if each.stale_s]
        if 2 * len(lagging) <= len(trials) and not any(each.new_stale for each in lagging):
            return 0
        typical_s = statistics.median(each.stale_s[-1] for each in lagging)
        # Where repeats show when a frame is finished, the wait for the next one covers its phase.
        if self._grabber.noisy and statistics.median(each.repeat_share for each in trials) > 0.5:
            return _MARGIN * typical_s + POLL_S
        longest_s = max(each.stale_s[-1] for each in lagging)
        believable_s = 2 * statistics.median(each.fresh_s for each in lagging)  # not a time-out
        return _MARGIN * min(longest_s, believable_s) + POLL_S

    def _try(self, change: Change, least_s: float, pause_s: float = 0) -> _Trial | None:
        """Make or undo the change, and find the frames that do not show it in full."""
        before, self._changed = self._latest, not self._changed
        self._clock.sleep(pause_s)
        change(self._changed)
        self._clock.sleep(pause_s)
        seen = self._watch(before, least_s)
        self._latest = final = seen[-1].view
        if (whole := _distance(before, final)) <= self._least_dn:
            return None
        flicker = _distance(seen[max(len(seen) - 2, 0)].view, final)
        slack = max(_STALE_SHARE * whole, _VISIBLE_DN, 2 * flicker)
        stale = [each for each in seen if _distance(each.view, final) > slack]
        return _Trial(
            [each.asked_s for each in stale],
            seen[seen.index(stale[-1]) + 1 if stale else 0].given_s,
            not all(each.repeated for each in stale),
            statistics.mean(each.repeated for each in seen),
        )

    def _watch(self, before: np.ndarray, least_s: float) -> list[_Observation]:
        """Grab frames until the change has shown in three, or it is clear that it will not."""
        clock, grabber = self._clock, self._grabber
        started_s, seen, new_frames, changed_frames = clock.now_s(), [], 0, 0
        while True:
            asked_s, view = clock.now_s() - started_s, self._view()
            seen.append(_Observation(asked_s, clock.now_s() - started_s, view, grabber.repeated))
            new_frames += not grabber.repeated
            if _distance(before, view) > self._least_dn:
                changed_frames += not (grabber.repeated and grabber.noisy)
            shown = changed_frames >= 3 and asked_s >= least_s
            hopeless = not changed_frames and asked_s > _WATCH_S and new_frames >= _WATCH_FRAMES
            if shown or hopeless or asked_s > _LONGEST_WATCH_S:
                return seen
            clock.sleep(max(started_s + asked_s + POLL_S - clock.now_s(), 0))


def skip_stale(grabber: Grabber, clock: Clock, lag: Lag) -> None:
    """Discard frames until the next new one must have been exposed after this call."""
    due_s = clock.now_s() + lag.seconds
    for _ in range(lag.frames - 1):
        grabber.grab_new()
    while lag.frames and clock.now_s() < due_s:  # a pause would let the queue fill again
        grabber.grab_new()
        clock.sleep(_GAP_S)
    clock.sleep(max(due_s - clock.now_s(), 0))
    grabber.grab()


def _distance(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.abs(a - b).mean())
