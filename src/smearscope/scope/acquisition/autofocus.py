"""A focused frame at any place, from as few exposures as what is known of the slide allows."""

from collections import deque
from statistics import median
from typing import Literal

from smearscope.analysis.focus import MeasureName
from smearscope.analysis.surface import FocusSurface, Forecast, Place
from smearscope.frozen import Frozen
from smearscope.scope.acquisition import search
from smearscope.scope.acquisition.eye import Eye, Shot

Miss = Literal["empty", "out of focus", "repeated"]

# In depths of field.
_TRUSTED_SD = 0.45  # a forecast this good needs no bracket
_PEAK_SD = 0.12
_VISIBLE_SD = 4  # with a worse forecast, smear may be blurred beyond notice

_FIRST_BRACKETS = 8  # until then, nothing is known of how rough the slide is
_LEAST_CRISPNESS = 0.85  # of that of recent focused fields
_CLIMB_STEPS = 10
_MISSES_BEFORE_SWEEP = 3
_WIDEST_SWEEP_UM = 60


class AutofocusSettings(Frozen):
    measure: MeasureName = "vollath4"


class Autofocus:
    """Works through one objective, on a surface that it may share with others."""

    def __init__(self, eye: Eye, surface: FocusSurface) -> None:
        self.eye = eye
        self._surface = surface
        self._focus = eye.microscope.rig.focus
        self._depth_um = eye.objective.depth_of_field_um
        self._crispness: deque[float] = deque(maxlen=12)
        self._misses = 0
        self._offset_um = eye.objective.offset_um[2]
        self.sharpest: Shot | None = None  # the latest peak among those that show most smear

    def acquire(self, x_um: float, y_um: float, on_smear: bool) -> tuple[Shot, Miss | None]:
        """The best frame here, and why it is no focused field, if it is not.

        `on_smear` says that smear is expected, so that a string of empty fields means lost focus.
        """
        forecast = self.forecast(x_um, y_um)
        trusted = (
            forecast.sd_um < _TRUSTED_SD * self._depth_um
            and len(self._crispness) >= _FIRST_BRACKETS
            and self._misses == 0
        )
        shot = self.eye.at(x_um, y_um, forecast.z_um if trusted else self._before(forecast.z_um))
        if not (trusted and self._looks_focused(shot)):
            peak = self._search(shot, forecast, on_smear)
            if peak is None:
                self._misses += on_smear
                never_focused = on_smear and not self._crispness
                return shot, "out of focus" if shot.shows_smear or never_focused else "empty"
            if abs(peak.z_um - forecast.z_um) > 6 * forecast.sd_um + 4 * self._depth_um:
                self._surface.forget(self.eye.objective.label)
                self._crispness.clear()
            shot = self._learn(peak)
        return shot, None if self.eye.is_new(shot) else "repeated"

    def find(self, x_um: float, y_um: float, far_um: float, near_um: float) -> bool:
        """Search between two heights, knowing nothing."""
        self.eye.microscope.move(x_um, y_um, self._focus.clip(far_um))
        if peak := self._sweep(far_um, near_um):
            self._learn(peak)
        return peak is not None

    def refocus(self, x_um: float, y_um: float) -> search.Peak | None:
        """Measure the peak at a place seen before, however good the forecast."""
        forecast = self.forecast(x_um, y_um)
        first = self.eye.at(x_um, y_um, self._before(forecast.z_um))
        if peak := self._search(first, forecast, on_smear=False):
            self._learn(peak)
        return peak

    def forecast(self, x_um: float, y_um: float) -> Forecast:
        known = self._surface.predict(self._place(x_um, y_um))
        return Forecast(known.z_um + self._offset_um, known.sd_um)

    def _search(self, first: Shot, forecast: Forecast, on_smear: bool) -> search.Peak | None:
        unsure = forecast.sd_um > _VISIBLE_SD * self._depth_um
        if first.shows_smear and (peak := search.climb(self.eye, first, _CLIMB_STEPS)):
            return peak
        lost = on_smear and (self._misses + 1) % _MISSES_BEFORE_SWEEP == 0
        if not (unsure or lost or first.shows_smear):
            return None
        reach_um = max(3 * forecast.sd_um, 12 * self._depth_um, lost * self._focus.parfocal_um)
        reach_um = min(reach_um, _WIDEST_SWEEP_UM) * self._focus.toward_slide
        return self._sweep(forecast.z_um - reach_um, forecast.z_um + reach_um)

    def _sweep(self, far_um: float, near_um: float) -> search.Peak | None:
        z_um = search.sweep(self.eye, far_um, near_um)
        if z_um is None:
            return None
        return search.climb(self.eye, self.eye.at_height(self._before(z_um)), _CLIMB_STEPS)

    def _learn(self, peak: search.Peak) -> Shot:
        place = self._place(peak.shot.frame.x_um, peak.shot.frame.y_um)
        self._surface.add(place, peak.z_um - self._offset_um, _PEAK_SD * self._depth_um)
        if not self.sharpest or peak.shot.look.structure >= min(self.sharpest.look.structure, 0.9):
            self.sharpest = peak.shot
        self._crispness.append(peak.shot.look.crispness)
        self._misses = 0
        return peak.shot

    def _looks_focused(self, shot: Shot) -> bool:
        usual = median(self._crispness)
        return shot.shows_smear and shot.look.crispness >= usual - (1 - _LEAST_CRISPNESS) * abs(
            usual
        )

    def _before(self, z_um: float) -> float:
        """Where a climb should start, so that its second frame falls on this height."""
        return z_um - search.CLIMB_STEP * self._depth_um * self._focus.toward_slide

    def _place(self, x_um: float, y_um: float) -> Place:
        return Place(x_um, y_um, self.eye.microscope.clock.now_s(), self.eye.objective.label)
