"""A person steers, and the scan's own rules keep the slide and the lenses safe."""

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
    """One slide. Each method gives the view that it leads to."""

    def __init__(
        self, microscope: Microscope, slot: int | None, oil: OilRecord, operator: Operator
    ) -> None:
        self._handler, self._oil, self._operator = SlideHandler(microscope, slot), oil, operator
        self._microscope, self._surface = microscope, FocusSurface()
        self._autofocus: Autofocus | None = None  # while the lens is in focus
        self._has_oil = oil.oiled
        self._surveyed = False  # focus has been found once
        self._above_um = 0.0  # how far the person has focused from the forecast

    def begin(self) -> Frame:
        objectives = self._microscope.rig.objectives
        self._operator.progress("Finding focus", 0, None)
        self._handler.load(self._oil.oiled and objectives.detail.immersion == "oil")
        return self.select("detail" if self._oil.oiled or not objectives.pilot else "pilot")

    def select(self, key: str) -> Frame:
        microscope, objective = self._microscope, self._microscope.rig.objectives.fitted.get(key)
        if objective is None:
            raise RefusedError("This microscope has no such objective.")
        if self._oil.oiled and objective.immersion != "oil":
            raise RefusedError(f"The slide is oiled, so the dry {objective.label} cannot be used.")
        # Until focus is found again nothing may come down: the oil may be on, and the lens dry.
        (x_um, y_um), self._autofocus = microscope.xy_um(), None
        if objective.immersion == "oil" and not self._has_oil:
            self._handler.oil(self._oil)
            microscope.move(x_um, y_um)
            self._has_oil = True
        autofocus = self._select_objective(objective)
        if self._surveyed:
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
        self._autofocus, self._above_um, self._surveyed = autofocus, 0, True
        return self._go(*microscope.xy_um())

    def centre(self, x_share: float, y_share: float) -> Frame:
        """A point of the view, as shares of its width and height. It stays in the search area."""
        view_um = np.multiply(
            self._microscope.frame_px, self._focused().focus_camera.objective.um_per_px
        )
        place_um = self._microscope.xy_um() + (np.array([x_share, y_share]) - 0.5) * view_um
        low_um, high_um = np.reshape(self._microscope.rig.slide.search_area_um, (2, 2))
        return self._go(*np.clip(place_um, low_um, high_um).tolist())

    def focus(self, depths: float) -> Frame:
        """In depths of field, toward the slide."""
        step_um = depths * self._focused().focus_camera.objective.depth_of_field_um
        if (above_um := self._above_um - step_um) < -_PAST_FOCUS_UM:
            raise RefusedError("The objective may go no nearer to the slide.")
        self._above_um = above_um
        return self._go(*self._microscope.xy_um())

    def autofocus(self) -> Frame:
        self._microscope.lamp_on()
        self._focused().refocus(*self._microscope.xy_um())
        self._above_um = 0
        return self._go(*self._microscope.xy_um())

    def lamp(self, on: bool) -> Frame:
        self._microscope.lamp_on() if on else self._microscope.lamp_off()
        return self._microscope.snap()

    def _select_objective(self, objective: Objective) -> Autofocus:
        self._microscope.select(objective)
        self._microscope.lamp_on()
        focus_camera = FocusCamera(self._microscope, objective, "vollath4", self._operator)
        cold_start.check_zero(focus_camera)
        return Autofocus(focus_camera, self._surface)

    def _focused(self) -> Autofocus:
        if self._autofocus is None:
            raise RefusedError("Choose an objective first.")
        return self._autofocus

    def _go(self, x_um: float, y_um: float) -> Frame:
        rig = self._microscope.rig
        z_um = self._focused().forecast(x_um, y_um).z_um - self._above_um * rig.focus.toward_slide
        self._microscope.move(*rig.clip(x_um, y_um), rig.focus.clip(z_um))
        return self._microscope.snap()
