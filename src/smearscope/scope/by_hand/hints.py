"""What to tell a person who is moving the stage."""

from smearscope.analysis.tracking.tracker import GLASS_CONTRAST, Position, Shot
from smearscope.scope.by_hand.reading import HandReading

_DARK_DN = 50
_PATIENCE_FRAMES = 6  # a person needs a moment to focus
_UNSEEN_VIEWS = 1.5  # a move this long with no sharp frame leaves smear unread
_SAME_UM = 10


class Hints:
    def __init__(self) -> None:
        self._last_sharp = Position(0)
        self._blurred_frames = 0  # of the present pause

    def after(self, shot: Shot, reading: HandReading) -> str | None:
        """Return what is wrong with the latest frame, in a few words."""
        counted, is_paused = reading.counted, reading.is_paused
        at, placed = shot.position, counted.position
        is_read = placed and placed.run == at.run and abs(placed.place_um - at.place_um) < _SAME_UM
        is_sharp = reading.focus.is_in_focus(shot.sharpness, is_best_of_sweep=bool(is_read))
        self._blurred_frames = self._blurred_frames + 1 if is_paused and not is_sharp else 0
        if is_sharp:
            self._last_sharp = at
            return counted.fault if is_read else None
        if shot.pixels[::16, ::16, 0].max(axis=1).mean() < _DARK_DN:
            return "too thick, or too dark"
        if shot.thumbnail.contrast <= GLASS_CONTRAST:
            return "no smear here"
        if is_paused:
            return "out of focus" if self._blurred_frames >= _PATIENCE_FRAMES else None
        unseen = abs(at.place_um - self._last_sharp.place_um) / shot.thumbnail.view_um.real
        return "too fast" if at.run != self._last_sharp.run or unseen > _UNSEEN_VIEWS else None
