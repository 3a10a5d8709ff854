"""Moves during a set-up, kept within what a person has seen to be safe."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from smearscope.acquisition import search
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.operator import Operator
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Objective, Point
from smearscope.errors import DeviceError, RefusedError
from smearscope.scope.setup.connection import with_limits
from smearscope.scope.setup.draft import Draft

_USABLE_GAP = 0.5
_GAP_HOLDS_S, _GAP_HOLDS_UM = 120, 2000  # in time, and across the slide
_MOVED_BY_HAND_UM = 3
_CLOSE_STAGE_STEP_UM = 1000  # unless the objective is a low-power one, or is retracted
_CLIMB_STEPS = 10
_STATE_GAP = "Look at the gap between the objective and the slide, and say how wide it is now."


@dataclass(frozen=True)
class _Gap:
    """The heights that a person's look at the gap has shown to be safe, and when it holds."""

    range_um: tuple[float, float]
    place_um: Point
    objective: str | None
    until_s: float


class GuardedMotion:
    """Gives the microscope its limits for each move, until the heights have been marked.

    A person states the gap that they see between objective and slide, and the focus may then use
    half of it. That holds in both directions, because their answer about the direction may be
    wrong. So no number of steps can reach the glass without another look at it.
    """

    def __init__(self, microscope: Microscope) -> None:
        self.moved_um = 0.0  # by the latest focus steps in one direction
        self._microscope = microscope
        self._gap: _Gap | None = None
        self._left_at_um = microscope.z_um()
        self._refused_at_um: tuple[float, ...] = ()

    def ends_of_travel_um(self) -> tuple[float, ...]:
        """Return the heights beyond which the focus says that it cannot go, or has not gone."""
        return *self._microscope.travel_um().get("z", ()), *self._refused_at_um

    def state_gap(self, gap_um: float) -> None:
        self._notice_changes()
        z_um, usable_um = self._microscope.z_um(), _USABLE_GAP * gap_um
        self._gap = _Gap(
            (z_um - usable_um, z_um + usable_um),
            self._microscope.xy_um(),
            self._objective_label(),
            time.monotonic() + _GAP_HOLDS_S,
        )

    def focus_range_um(self, draft: Draft) -> tuple[float, float] | None:
        """Return the lowest and highest height that the focus may go to now, if it may move."""
        self._notice_changes()
        safe_um = list(self._gap.range_um) if self._gap else []
        if draft.nearest_um is not None and draft.clearance_um is not None:
            safe_um += [draft.nearest_um, draft.clearance_um]
        if not safe_um:
            return None
        low_um, high_um = self._microscope.travel_um().get("z", (-math.inf, math.inf))
        if draft.deepest_um is not None and draft.larger_is_nearer:
            high_um = min(high_um, draft.deepest_um)
        elif draft.deepest_um is not None:
            low_um = max(low_um, draft.deepest_um)
        z_um = self._left_at_um
        return min(max(min(safe_um), low_um), z_um), max(min(max(safe_um), high_um), z_um)

    def step_focus(self, draft: Draft, by_um: float) -> None:
        """Move the focus by this distance, or by as much of it as is allowed."""
        with self._focus_released(draft) as from_um:
            to_um = self._microscope.rig.focus.clip(from_um + by_um)
            if abs(to_um - from_um) < abs(by_um) / 10:
                raise RefusedError(self._why_no_further(draft, by_um))
            try:
                self._microscope.focus(to_um)
            except DeviceError as error:
                self._refused_at_um = (self._microscope.z_um(),)
                raise DeviceError(
                    f"The focus did not go to {to_um:.0f} µm. It may be at the end of its travel, "
                    f"or blocked. {str(error).partition('. ')[0]}."
                ) from error
        self.moved_um = to_um - from_um + (self.moved_um if self.moved_um * by_um > 0 else 0)

    def go_to_height(self, draft: Draft, z_um: float) -> None:
        self.moved_um = 0
        with self._focus_released(draft):
            self._microscope.focus(z_um)

    def autofocus(self, draft: Draft, objective: Objective, operator: Operator) -> bool:
        """Search the allowed heights toward the slide, and say whether a smear is now in focus."""
        self.moved_um, microscope = 0, self._microscope
        with self._focus_released(draft):
            # A lost frame is taken again from the stage's last target, so the stage needs one.
            self.step_stage(draft, (0, 0), is_low_power=False)
            camera = FocusCamera(microscope, objective, "vollath4", operator)
            far_um, near_um = microscope.rig.focus.limits_um[:: draft.toward_slide]
            if (rough_um := search.sweep(camera, far_um, near_um)) is None:
                return False
            if peak := search.climb(camera, [camera.at_height(rough_um)], _CLIMB_STEPS):
                microscope.focus(peak.z_um)
            return peak is not None

    def step_stage(self, draft: Draft, by_um: Point, is_low_power: bool) -> None:
        microscope, (x_um, y_um) = self._microscope, self._microscope.xy_um()
        z_um, travel_um = microscope.z_um(), microscope.travel_um()
        is_retracted = (
            draft.clearance_um is not None and (z_um - draft.clearance_um) * draft.toward_slide < 1
        )
        if max(map(abs, by_um)) > _CLOSE_STAGE_STEP_UM and not (is_low_power or is_retracted):
            raise RefusedError(
                "The objective may be close to the slide, so move the stage by 1 mm at most."
            )
        (x0, x1), (y0, y1) = (travel_um.get(axis, (-math.inf, math.inf)) for axis in "xy")
        microscope.rig = with_limits(
            microscope.rig, microscope.rig.focus.limits_um, (x0, y0, x1, y1)
        )
        microscope.move(*microscope.rig.clip(x_um + by_um[0], y_um + by_um[1]))

    @contextmanager
    def _focus_released(self, draft: Draft) -> Iterator[float]:
        """Let the focus move within its allowed range, and give the height that it starts from."""
        microscope = self._microscope
        if (range_um := self.focus_range_um(draft)) is None:
            raise RefusedError(_STATE_GAP)
        microscope.rig = with_limits(microscope.rig, range_um, microscope.rig.xy_limits_um)
        try:
            yield self._left_at_um
        finally:
            self._left_at_um = z_um = microscope.z_um()
            microscope.rig = with_limits(microscope.rig, (z_um, z_um), microscope.rig.xy_limits_um)

    def _notice_changes(self) -> None:
        """Forget the stated gap once it is old, or anything has changed that could narrow it."""
        gap, z_um = self._gap, self._microscope.z_um()
        if abs(z_um - self._left_at_um) > _MOVED_BY_HAND_UM:
            self._gap, self.moved_um, self._left_at_um = None, 0, z_um
        elif gap and (
            time.monotonic() > gap.until_s
            or math.dist(gap.place_um, self._microscope.xy_um()) > _GAP_HOLDS_UM
            or gap.objective != self._objective_label()
        ):
            self._gap = None

    def _objective_label(self) -> str | None:
        objective = self._microscope.objective()
        return objective.label if objective else None

    def _why_no_further(self, draft: Draft, by_um: float) -> str:
        end_um = self._microscope.rig.focus.limits_um[by_um > 0]
        if end_um in self._microscope.travel_um().get("z", ()):
            return "The focus drive is at the end of its travel."
        if end_um == draft.deepest_um:
            return "The high-power objective would not be safe any further past the marked focus."
        return f"The focus has used half of the gap that you stated. {_STATE_GAP}"
