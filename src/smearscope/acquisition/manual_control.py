"""Let a person steer the microscope, under the same safety rules as a scan."""

import numpy as np

from smearscope.acquisition import cold_start, pilot
from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.handling import SlideHandler
from smearscope.acquisition.operator import Operator
from smearscope.analysis.surface import FocusSurface
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.drivers.rig import Objective
from smearscope.errors import RefusedError
from smearscope.scans.slides import OilRecord

_PAST_FOCUS_UM = 25  # the nearest to the glass that a person may go, from where focus should be


class ManualControl:
    """Steers the microscope over one slide. Each method returns the frame that it ends on."""

    def __init__(
        self, microscope: Microscope, slot: int | None, oil: OilRecord, operator: Operator
    ) -> None:
        self._handler, self._oil, self._operator = SlideHandler(microscope, slot), oil, operator
        self._microscope, self._surface = microscope, FocusSurface()
        self._autofocus: Autofocus | None = None  # set while the objective in place is in focus
        self._has_oil = oil.oiled
        self._has_found_focus = False
        self._above_um = 0.0  # how far the person has focused from the forecast

    def begin(self) -> Frame:
        """Load the slide, and find its focus through the weakest objective that it allows."""
        objectives = self._microscope.rig.objectives
        self._operator.progress("Finding focus", 0, None)
        self._handler.load(self._oil.oiled and objectives.detail.immersion == "oil")
        return self.select("detail" if self._oil.oiled or not objectives.pilot else "pilot")

    def select(self, key: str) -> Frame:
        """Turn to the "pilot" or the "detail" objective, ask for any oil, and focus."""
        microscope, objective = self._microscope, self._microscope.rig.objectives.fitted.get(key)
        if objective is None:
            raise RefusedError("This microscope has no such objective.")
        if self._oil.oiled and objective.immersion != "oil":
            raise RefusedError(f"The slide is oiled, so the dry {objective.label} cannot be used.")
        # If this stops halfway, a dry objective may stand over oil. So no step may follow it.
        (x_um, y_um), self._autofocus = microscope.xy_um(), None
        if objective.immersion == "oil" and not self._has_oil:
            self._handler.oil(self._oil)
            microscope.move(x_um, y_um)
            self._has_oil = True
        autofocus = self._select_objective(objective)
        if self._has_found_focus:
            self._autofocus = autofocus
            return self.autofocus()
        if key == "pilot":
            found = cold_start.find_focus_dry(
                autofocus, pilot.tile_centres(microscope, pilot.SurveySettings())
            )
        else:
            found = cold_start.find_focus_close(
                autofocus, cold_start.sample_slide(autofocus.focus_camera, self._operator)
            )
        if not found:
            microscope.retract()
            raise RefusedError(
                "No smear could be brought into focus. Choose an objective to try again."
            )
        self._autofocus, self._above_um, self._has_found_focus = autofocus, 0, True
        return self._show(*microscope.xy_um())

    def centre(self, x_share: float, y_share: float) -> Frame:
        """Move to a point of the view, given as shares of its width and height.

        The stage stays in the search area. If no focus was found, the objective stays retracted.
        """
        objective = (
            self._microscope.camera.objective or self._require_focus().focus_camera.objective
        )
        view_um = np.multiply(self._microscope.frame_px, objective.um_per_px)
        place_um = self._microscope.xy_um() + (np.array([x_share, y_share]) - 0.5) * view_um
        low_um, high_um = np.reshape(self._microscope.rig.slide.search_area_um, (2, 2))
        x_um, y_um = np.clip(place_um, low_um, high_um).tolist()
        if self._autofocus:
            return self._show(x_um, y_um)
        self._microscope.retract()
        self._microscope.move(x_um, y_um)
        return self._microscope.snap()

    def focus(self, depths: float) -> Frame:
        """Move the focus toward the slide by this many depths of field."""
        step_um = depths * self._require_focus().focus_camera.objective.depth_of_field_um
        if (above_um := self._above_um - step_um) < -_PAST_FOCUS_UM:
            raise RefusedError("The objective may go no nearer to the slide.")
        self._above_um = above_um
        return self._show(*self._microscope.xy_um())

    def autofocus(self) -> Frame:
        """Measure the focus at this place, and drop any offset that the person had added."""
        self._microscope.lamp_on()
        self._require_focus().refocus(*self._microscope.xy_um())
        self._above_um = 0
        return self._show(*self._microscope.xy_um())

    def lamp(self, on: bool) -> Frame:
        """Switch the lamp. One that is on already stays so, which makes this a way to look."""
        self._microscope.lamp_on() if on else self._microscope.lamp_off()
        return self._microscope.snap()

    def _select_objective(self, objective: Objective) -> Autofocus:
        self._microscope.select(objective)
        self._microscope.lamp_on()
        focus_camera = FocusCamera(self._microscope, objective, "vollath4", self._operator)
        cold_start.check_zero(focus_camera)
        return Autofocus(focus_camera, self._surface)

    def _require_focus(self) -> Autofocus:
        if self._autofocus is None:
            raise RefusedError("Choose an objective first.")
        return self._autofocus

    def _show(self, x_um: float, y_um: float) -> Frame:
        """Move to a place, at its forecast focus plus the person's offset, and take a frame."""
        rig = self._microscope.rig
        z_um = (
            self._require_focus().forecast(x_um, y_um).z_um
            - self._above_um * rig.focus.toward_slide
        )
        self._microscope.move(*rig.clip(x_um, y_um), rig.focus.clip(z_um))
        return self._microscope.snap()
