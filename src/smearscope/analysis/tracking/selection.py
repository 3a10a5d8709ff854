"""Choosing the few frames of a video that are worth analysing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.sharpness import SOFTEST_FOCUS
from smearscope.analysis.tracking.tracker import Position, Shot

_SPAN = 0.4  # of a view, so the frames chosen from two spans in a row still overlap
_PAUSE_UM, _PAUSE_FRAMES = 3, 3
_FOCUSING_FRAMES = 10  # a pause is given this long to bring a sharp frame
_STOPPED_UM = 0.3  # a step this small from one frame to the next blurs nothing
SHARPER = 1.04  # by this factor one frame is plainly sharper than another
_FAR_FROM_FOCUS = 0.28
_FOCUS_TURNED = 1.12  # noise and compression change the sharpness of a still field by less


@dataclass(frozen=True, eq=False)
class Choice:
    """A frame to analyse. All of it is searched, and only its part in focus counts as area."""

    shot: Shot
    in_focus: np.ndarray  # a coarse map of the frame
    source: str | None = None  # the name of a photo's file
    is_photo: bool = False


class ShotSelector:
    """Keeps the sharpest frame of each pause, and that of each span of a move if it is in focus.

    A pause gives a frame even if it is soft, since the person may have focused on a bacillus that
    lies above the smear.
    """

    def __init__(self, judge: FocusJudge) -> None:
        self._span_start = self._resting_at = self._previous = Position(0)
        self._frames_at_rest = 0
        self._best: Shot | None = None
        self._to_beat = 0.0  # the sharpness that a frame of this span must exceed
        self._soft: Shot | None = None  # the sharpest of this rest, while none is in focus
        self._soft_to_beat = _FAR_FROM_FOCUS
        self._sweep = _FocusSweep(judge)
        self._judge = judge

    @property
    def is_paused(self) -> bool:
        return self._frames_at_rest >= _PAUSE_FRAMES

    def offer(self, shot: Shot, at_once: bool = False) -> list[Choice]:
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
            self._soft, self._soft_to_beat = None, _FAR_FROM_FOCUS
        self._previous, self._frames_at_rest = at, self._frames_at_rest + 1
        if not has_stopped:
            self._sweep = _FocusSweep(self._judge)
        if shot.sharpness > self._soft_to_beat:
            self._soft, self._soft_to_beat = shot, shot.sharpness
        if has_stopped and (peak := self._sweep.passed_peak(shot)):
            self._consider(peak, is_best_of_sweep=True)
        self._consider(shot, is_best_of_sweep=False)
        if at_once and (has_stopped or self.is_paused):
            chosen += self.flush() if self._frames_at_rest >= _FOCUSING_FRAMES else self._in_focus()
        return chosen

    def photo(self, shot: Shot, source: str | None) -> Choice:
        """Choose a photo, however soft it is."""
        choice = self._choose(shot, self._judge.is_photo_in_focus(shot.sharpness))
        return replace(choice, source=source, is_photo=True)

    def judged_again(self, choice: Choice, shot: Shot) -> Choice:
        """Judge an earlier choice by a new measure of its frame, and by all learned since."""
        is_in_focus = (
            self._judge.is_photo_in_focus(shot.sharpness)
            if choice.is_photo
            else self._judge.is_in_focus(shot.sharpness, bool(choice.in_focus.any()))
        )
        return replace(choice, shot=shot, in_focus=self._judge.flat_blocks & is_in_focus)

    def flush(self) -> list[Choice]:
        """Return the frames that are being held."""
        chosen, soft, self._soft = self._in_focus(), self._soft, None
        if soft and self.is_paused:
            self._soft_to_beat = SHARPER * soft.sharpness
            chosen.append(self._choose(soft, is_in_focus=False))
        return chosen

    def _consider(self, shot: Shot, is_best_of_sweep: bool) -> None:
        if self._judge.is_in_focus(shot.sharpness, is_best_of_sweep):
            self._soft, self._soft_to_beat = None, math.inf
            if shot.sharpness > self._to_beat:
                self._best, self._to_beat = shot, shot.sharpness

    def _in_focus(self) -> list[Choice]:
        best, self._best = self._best, None
        if best is None:
            return []
        self._to_beat = SHARPER * best.sharpness
        return [self._choose(best, is_in_focus=True)]

    def _choose(self, shot: Shot, is_in_focus: bool) -> Choice:
        self._judge.learn(shot.edges, shot.sharpness, is_in_focus)
        return Choice(shot, self._judge.flat_blocks & is_in_focus)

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

    def __init__(self, judge: FocusJudge) -> None:
        self._judge, self._was_turned = judge, False
        self._dullest = self._dullest_before_peak = math.inf
        self._peak: Shot | None = None

    def passed_peak(self, shot: Shot) -> Shot | None:
        """Take the next frame, and return the sharpest one if the focus has now gone through it."""
        if self._peak is None or shot.sharpness > self._peak.sharpness:
            self._peak, self._dullest_before_peak = shot, self._dullest
        self._dullest = min(self._dullest, shot.sharpness)
        if self._peak.sharpness > max(_FOCUS_TURNED * self._dullest, SOFTEST_FOCUS):
            self._judge.learn_best_focus(self._peak.sharpness, is_same_field=self._was_turned)
            self._was_turned = True
        flank = max(self._dullest_before_peak, shot.sharpness)
        return self._peak if self._peak.sharpness > SHARPER * flank else None


def _apart_um(first: Position, second: Position) -> float:
    return abs(first.place_um - second.place_um) if first.run == second.run else math.inf
