"""Takes frames through one objective, measures each, and notices a dead lamp or a stuck stage."""

import math
from dataclasses import dataclass

from smearscope.acquisition.operator import Operator
from smearscope.analysis.focus import PATTERN_BINNING, FocusMeasures, MeasureName, measure_focus
from smearscope.drivers.camera import DARK_DN
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.drivers.rig import Objective, Point
from smearscope.errors import DeviceError

Next = float | Point | None
_MOST_DARK_FRAMES = 6  # in a row; fewer may be ink or a speck of dirt
_MOST_REPEATS = 3
_JITTER_UM = 4
_STILL_SHARP, _STILL_BUSY = 0.3, 0.7
_LEAST_STRUCTURE = 0.2
STUCK = (
    "The picture stays the same when the stage is told to move. "
    "Check that the stage is free and that the slide is held."
)


@dataclass(frozen=True)
class Shot:
    """A frame with its focus measures."""

    frame: Frame
    measures: FocusMeasures
    z_um: float  # as commanded; a drive may report more coarsely

    @property
    def is_lit(self) -> bool:
        """Say whether the frame shows any light."""
        return self.measures.brightest_dn >= DARK_DN

    @property
    def shows_smear(self) -> bool:
        """Say whether the frame shows enough structure to focus on."""
        return self.measures.structure >= _LEAST_STRUCTURE and self.is_lit


class FocusCamera:
    """Takes measured frames through one objective, and lets the operator stop between them."""

    def __init__(
        self, microscope: Microscope, objective: Objective, measure: MeasureName, operator: Operator
    ) -> None:
        self.microscope = microscope
        self.objective = objective
        self._measure = measure
        self._operator = operator
        # Four or so pixels across the finest detail that the objective can form.
        self._binning = max(round(0.25 / objective.na / objective.um_per_px), 1)
        if min(microscope.frame_px) >= 1000:
            self._binning = max(self._binning, 2)
        self._dark_frames = self._repeats = 0
        self._last: Shot | None = None  # given to `is_new`
        self.latest: Shot | None = None

    def at(self, x_um: float, y_um: float, z_um: float, then: Next = None) -> Shot:
        """Move to a position and take a frame.

        `then` is a height or a position to start toward while the frame is read out.
        """
        self._operator.check()
        z_um = self.microscope.rig.focus.clip(z_um)
        self.microscope.move(x_um, y_um, z_um)
        return self._snap(z_um, then)

    def at_height(self, z_um: float, then: Next = None) -> Shot:
        """Move only the focus, and take a frame. `then` is as for `at`."""
        self._operator.check()
        z_um = self.microscope.rig.focus.clip(z_um)
        self.microscope.focus(z_um)
        return self._snap(z_um, then)

    def is_new(self, shot: Shot) -> bool:
        """Say whether the view has changed with the position. A stage may stick unnoticed."""
        last, self._last = self._last, shot
        if last is None:
            return True
        moved_um = math.dist((shot.frame.x_um, shot.frame.y_um), (last.frame.x_um, last.frame.y_um))
        pattern_um = self.objective.um_per_px * self._binning * PATTERN_BINNING
        slack_px = round(_JITTER_UM / pattern_um)
        if moved_um < 3 * _JITTER_UM or not shot.measures.repeats(last.measures, slack_px):
            return True
        self._repeats += 1
        if self._repeats >= _MOST_REPEATS:
            raise DeviceError(STUCK)
        return False

    def retract_and_verify(self, sharp: Shot) -> None:
        """Retract over a place that was in focus, and check that the picture blurs.

        A drive without an encoder may report a move that it did not make.
        """
        self.microscope.move(sharp.frame.x_um, sharp.frame.y_um)
        self.microscope.retract()
        now = self._snap(self.microscope.rig.focus.retract_um).measures
        pattern_um = self.objective.um_per_px * self._binning * PATTERN_BINNING
        same = now.repeats(sharp.measures, round(5 * _JITTER_UM / pattern_um))
        busy = now.structure > _STILL_BUSY * sharp.measures.structure  # dust alone is sparser
        if (same or busy) and now.coarse_sharpness > _STILL_SHARP * sharp.measures.coarse_sharpness:
            raise DeviceError(
                "The picture stays sharp when the focus is told to retract. "
                "Check the focus drive before the turret is turned."
            )

    def _start_next(self, then: Next) -> None:
        if isinstance(then, tuple):
            self.microscope.start_move(*then)
        elif then is not None:
            self.microscope.focus(self.microscope.rig.focus.clip(then))

    def _snap(self, z_um: float, then: Next = None) -> Shot:
        frame = self.microscope.snap(None if then is None else lambda: self._start_next(then))
        shot = self.latest = Shot(
            frame, measure_focus(frame.pixels, self._binning, self._measure), z_um
        )
        self._dark_frames = 0 if shot.is_lit else self._dark_frames + 1
        if self._dark_frames >= _MOST_DARK_FRAMES:
            raise DeviceError(
                "The camera sees no light. Check the lamp, the light path and the exposure."
            )
        return shot
