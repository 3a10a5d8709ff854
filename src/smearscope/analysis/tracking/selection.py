"""Choosing the few frames of a video that are worth analysing."""

from smearscope.analysis.tracking.sharpness import IN_FOCUS
from smearscope.analysis.tracking.tracker import Position, Shot

_SPAN = 0.4  # of a view, so the frames chosen from two spans in a row still overlap
_STILL_UM, _PAUSE_FRAMES = 3, 3
_STOPPED_UM = 0.4  # a step this small shows a pause from its second frame
SHARPER = 1.04  # by this factor a frame is worth analysing in place of another


class ShotSelector:
    """Keeps the sharpest frame in focus from each pause, and from each span of a movement."""

    def __init__(self) -> None:
        self._span_start = self._resting_at = Position(0)
        self._frames_at_rest = 0
        self._best: Shot | None = None
        self._to_beat = 0.0  # the sharpness that a frame of this span must exceed

    @property
    def is_paused(self) -> bool:
        return self._frames_at_rest >= _PAUSE_FRAMES

    def offer(self, shot: Shot, at_once: bool = False) -> list[Shot]:
        """Take the next frame, and return those that are now chosen.

        With `at_once`, a pause gives its best frame so far without waiting for its end.
        """
        at, view_um, chosen = shot.position, shot.thumbnail.view_um, []
        gone_um, is_new_run = (
            at.place_um - self._span_start.place_um,
            at.run != self._span_start.run,
        )
        has_moved = is_new_run or abs(at.place_um - self._resting_at.place_um) > _STILL_UM
        is_far = (
            abs(gone_um.real) > _SPAN * view_um.real or abs(gone_um.imag) > _SPAN * view_um.imag
        )
        if is_new_run or (has_moved and (is_far or self.is_paused)):
            chosen += self.flush()
            self._span_start, self._to_beat = at, 0
        if has_moved:
            self._resting_at, self._frames_at_rest = at, 0
        self._frames_at_rest += 1
        if shot.sharpness >= max(IN_FOCUS, self._to_beat):
            self._best, self._to_beat = shot, shot.sharpness
        has_stopped = not has_moved and abs(at.place_um - self._resting_at.place_um) < _STOPPED_UM
        return chosen + (self.flush() if at_once and (has_stopped or self.is_paused) else [])

    def flush(self) -> list[Shot]:
        """Return the frame that is being held, if there is one."""
        best, self._best = self._best, None
        if best is None:
            return []
        self._to_beat = SHARPER * best.sharpness
        return [best]
