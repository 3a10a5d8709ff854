"""Takes a focused frame at any position, with as few exposures as the focus surface allows.

The surface predicts the height of focus and says how uncertain that is. The less certain it is, the
more frames are taken: one frame, two frames whose blur is compared, a hill climb, or a sweep.
"""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from smearscope.acquisition import lag_check, search
from smearscope.acquisition.focus_camera import FocusCamera, Shot
from smearscope.analysis.blur import BlurModel, FocusEstimate
from smearscope.analysis.focus import MeasureName
from smearscope.analysis.surface import FocusSurface, Forecast, Place
from smearscope.drivers.rig import Point
from smearscope.frozen import Frozen

Miss = Literal["empty", "out of focus", "blurred", "repeated"]  # blurred: only slightly

# Limits on the prediction's standard deviation, in depths of field. Below each of them:
_WIDE_SD = 0.25  # one frame will do for a wide field
_MOVE_ON_SD = 0.4  # the stage moves on before the frame has been checked
_ONE_FRAME_SD = 0.7  # one frame will do if it looks right
_BLUR_SD = 1.5  # crispness can stand in for a climb
_VISIBLE_SD = 4  # smear cannot be blurred beyond notice
_PEAK_SD = 0.12
_STEP, _LEAD = 0.7, 0.25  # the step between two frames, and the first's share of it
_NEAR_SWEEP = 24

_SURE_CHANCE = 0.94  # that a frame is in focus
_HOPEFUL_CHANCE = 0.4  # with which one more frame should settle it
_LEAST_CHANCE = 0.8  # with which a frame still counts once the stage has moved on
_MOST_UNCHECKED_TILES = 25  # that show smear, between two measurements of focus
_CLIMB_STEPS = 10
_MISSES_BEFORE_SWEEP = 3
_WIDEST_SWEEP_UM = 60


class AutofocusSettings(Frozen):
    """The `[autofocus]` table of a protocol file."""

    measure: MeasureName = "vollath4"


def with_next(places_um: np.ndarray) -> Iterator[tuple[Point, Point | None]]:
    """Pair each position with the one after it, and the last with None."""
    points: list[Point] = [(x_um, y_um) for x_um, y_um in places_um.tolist()]
    return zip(points, [*points[1:], None], strict=True)


class Autofocus:
    """Focuses through one objective, using a focus surface that other objectives may share."""

    def __init__(self, focus_camera: FocusCamera, surface: FocusSurface) -> None:
        self.focus_camera = focus_camera
        self._surface = surface
        self._focus = focus_camera.microscope.rig.focus
        self._depth_um = focus_camera.objective.depth_of_field_um
        self._blur = BlurModel(self._depth_um)
        self._doubtful = False  # the last single frame may have been out of focus
        self._misses = self._unchecked_tiles = 0
        self._offset_um = focus_camera.objective.offset_um[2]
        self.sharpest: Shot | None = None  # the latest peak among those that show most smear

    def acquire_tile(self, x_um: float, y_um: float, then: Point | None) -> Shot:
        """Take a frame for a map. Slight blur does no harm there, so focus is seldom measured."""
        forecast = self.forecast(x_um, y_um)
        if (
            forecast.sd_um < _MOVE_ON_SD * self._depth_um
            and self._unchecked_tiles < _MOST_UNCHECKED_TILES
        ):
            shot = self.focus_camera.at(x_um, y_um, forecast.z_um, then)
            self._unchecked_tiles += shot.shows_smear
        else:
            shot, self._unchecked_tiles = (
                self._climb([self._start_climb(x_um, y_um, forecast)], forecast, False)[0],
                0,
            )
        self.focus_camera.is_new(shot)
        return shot

    def acquire(
        self, x_um: float, y_um: float, on_smear: bool, then: Point | None = None
    ) -> tuple[Shot, Miss | None]:
        """Return the best frame at a position, and the reason if it is not a focused field.

        `on_smear` says that smear is expected, so that a string of empty fields means lost focus.
        The stage may already be on its way to `then` when this returns.
        """
        forecast = self.forecast(x_um, y_um)
        sd_depths = (
            forecast.sd_um / self._depth_um if self._blur.ready and not self._misses else math.inf
        )
        if sd_depths < _MOVE_ON_SD and not self._doubtful:
            shot, miss = self._pick_best(
                [self.focus_camera.at(x_um, y_um, forecast.z_um, then)], forecast
            )
        elif sd_depths < _BLUR_SD:
            shot, miss = self._by_blur(x_um, y_um, forecast, on_smear, then)
        else:
            shot, miss = self._climb([self._start_climb(x_um, y_um, forecast)], forecast, on_smear)
        return self._checked(shot, miss, on_smear)

    def acquire_wide(
        self, x_um: float, y_um: float, on_smear: bool, then: Point | None
    ) -> tuple[Shot, Miss | None]:
        """Do as `acquire` does for a frame that must be sharp to its corners.

        Tilt and field curvature use up much of the depth of field, so focus is measured more often.
        """
        forecast = self.forecast(x_um, y_um)
        is_fair = _WIDE_SD < forecast.sd_um / self._depth_um < _ONE_FRAME_SD
        if not (is_fair and self._blur.ready) or self._misses:
            return self.acquire(x_um, y_um, on_smear, then)
        near_um = forecast.z_um + _STEP * self._depth_um * self._focus.toward_slide
        first = self.focus_camera.at(x_um, y_um, forecast.z_um, near_um)
        shots = [first, self.focus_camera.at_height(near_um, then)]
        return self._checked(*self._pick_best(shots, forecast), on_smear)

    def find(self, x_um: float, y_um: float, far_um: float, near_um: float) -> bool:
        """Sweep between two heights with no prediction, and say whether focus was found."""
        self.focus_camera.microscope.move(x_um, y_um, self._focus.clip(far_um))
        if peak := self._sweep(far_um, near_um):
            self._learn(peak)
            self.focus_camera.microscope.zero.end_doubt()
        return peak is not None

    def refocus(self, x_um: float, y_um: float) -> search.Peak | None:
        """Measure the height of focus at a position, however certain the prediction is."""
        forecast = self.forecast(x_um, y_um)
        if peak := self._search(
            [self._start_climb(x_um, y_um, forecast)], forecast, on_smear=False
        ):
            self._learn(peak)
        return peak

    def forecast(self, x_um: float, y_um: float) -> Forecast:
        """Predict the height of focus at a position, through this objective."""
        known = self._surface.predict(self._place(x_um, y_um))
        return Forecast(known.z_um + self._offset_um, known.sd_um)

    def _checked(self, shot: Shot, miss: Miss | None, on_smear: bool) -> tuple[Shot, Miss | None]:
        """Count a miss, or check that the frame is not the last one again."""
        self._misses += on_smear and miss in ("empty", "out of focus")
        return shot, miss or (None if self.focus_camera.is_new(shot) else "repeated")

    def _by_blur(
        self, x_um: float, y_um: float, forecast: Forecast, on_smear: bool, then: Point | None
    ) -> tuple[Shot, Miss | None]:
        """Focus by the blur of one or two frames.

        The focus steps on while the first frame is read out, in case the second is needed.
        """
        step_um, one_may_do = (
            _STEP * self._depth_um * self._focus.toward_slide,
            forecast.sd_um < _ONE_FRAME_SD * self._depth_um,
        )
        far_um = forecast.z_um - (_LEAD if one_may_do else 0.5) * step_um
        shots = [self.focus_camera.at(x_um, y_um, far_um, far_um + step_um)]
        if shots[0].shows_smear:
            chance = self._estimate(shots, forecast).chance
            if one_may_do and chance > _SURE_CHANCE:
                return self._pick_best(shots, forecast)
            move_on = one_may_do and chance > _HOPEFUL_CHANCE
            shots.append(self.focus_camera.at_height(far_um + step_um, then if move_on else None))
            if move_on or self._estimate(shots, forecast).chance > _SURE_CHANCE:
                return self._pick_best(shots, forecast)
        return self._climb(shots, forecast, on_smear)

    def _pick_best(self, shots: list[Shot], forecast: Forecast) -> tuple[Shot, Miss | None]:
        """Return the sharpest frame, and add what the frames show to the surface.

        A blurred field is given up, since going back would take longer than the next field does.
        """
        if not all(shot.shows_smear for shot in shots):
            return shots[0], "empty"
        estimate = self._estimate(shots, forecast)
        shot = shots[estimate.best]
        self._doubtful = estimate.chance < _SURE_CHANCE and len(shots) == 1
        if len(shots) > 1:
            self._learn(search.Peak(shot, estimate.z_um, shots), estimate.sd_um)
        elif (gain := estimate.sd_um**-2 - forecast.sd_um**-2) > 0:
            # What this frame adds to the forecast, as if it were a measurement.
            z_um = forecast.z_um + (estimate.z_um - forecast.z_um) * estimate.sd_um**-2 / gain
            self._surface.hint(self._place_of(shot), z_um - self._offset_um, gain**-0.5)
        return shot, "blurred" if estimate.chance < _LEAST_CHANCE else None

    def _estimate(self, shots: list[Shot], forecast: Forecast) -> FocusEstimate:
        return self._blur.estimate(
            [s.z_um for s in shots], [s.measures.crispness for s in shots], forecast
        )

    def _start_climb(self, x_um: float, y_um: float, forecast: Forecast) -> Shot:
        """Take the first frame of a hill climb."""
        return self.focus_camera.at(x_um, y_um, self._before(forecast.z_um), forecast.z_um)

    def _climb(
        self, shots: list[Shot], forecast: Forecast, on_smear: bool
    ) -> tuple[Shot, Miss | None]:
        self._doubtful = False
        if peak := self._search(shots, forecast, on_smear):
            if abs(peak.z_um - forecast.z_um) > 6 * forecast.sd_um + 4 * self._depth_um:
                self._surface.forget(self.focus_camera.objective.label)
            return self._learn(peak), None
        never_focused = on_smear and not self.sharpest
        return shots[0], "out of focus" if shots[0].shows_smear or never_focused else "empty"

    def _search(self, first: list[Shot], forecast: Forecast, on_smear: bool) -> search.Peak | None:
        unsure, visible = forecast.sd_um > _VISIBLE_SD * self._depth_um, first[0].shows_smear
        if visible and (peak := search.climb(self.focus_camera, first, _CLIMB_STEPS)):
            return peak
        lost = on_smear and (self._misses + 1) % _MISSES_BEFORE_SWEEP == 0
        if not (unsure or lost or visible):
            return None
        reach_um = max(3 * forecast.sd_um, 12 * self._depth_um, lost * self._focus.parfocal_um)
        reach_um, z_um = min(reach_um, _WIDEST_SWEEP_UM), forecast.z_um
        near_um = _NEAR_SWEEP * self._depth_um
        for each_um in (
            (near_um, reach_um) if reach_um > 2 * near_um and not self._misses else (reach_um,)
        ):
            side_um = each_um * self._focus.toward_slide
            if peak := self._sweep(z_um - side_um, z_um + side_um, inside=each_um < reach_um):
                return peak
        return None

    def _sweep(self, far_um: float, near_um: float, inside: bool = False) -> search.Peak | None:
        z_um = search.sweep(self.focus_camera, far_um, near_um, inside)
        if z_um is None:
            return None
        focus_camera, swept = self.focus_camera, self.focus_camera.latest
        if swept is None or focus_camera.microscope.camera.lag_is_checked_in_motion:
            return search.climb(
                focus_camera, [focus_camera.at_height(self._before(z_um), z_um)], _CLIMB_STEPS
            )
        first = focus_camera.at_height(self._before(z_um))
        suspected = lag_check.is_suspected(focus_camera, swept, first)
        if not suspected and (peak := search.climb(focus_camera, [first], _CLIMB_STEPS)):
            focus_camera.microscope.camera.lag_is_checked_in_motion = True
            return peak
        if lag_check.measure(focus_camera):
            return self._sweep(far_um, near_um, inside)
        return search.climb(focus_camera, [focus_camera.at_height(first.z_um, z_um)], _CLIMB_STEPS)

    def _learn(self, peak: search.Peak, sd_um: float = 0) -> Shot:
        self._surface.add(
            self._place_of(peak.shot),
            peak.z_um - self._offset_um,
            max(_PEAK_SD * self._depth_um, sd_um),
        )
        if not self.sharpest or peak.shot.measures.structure >= min(
            self.sharpest.measures.structure, 0.9
        ):
            self.sharpest = peak.shot
        self._blur.learn(
            [s.z_um for s in peak.shots], [s.measures.crispness for s in peak.shots], peak.z_um
        )
        self._misses = 0
        return peak.shot

    def _place_of(self, shot: Shot) -> Place:
        return self._place(shot.frame.x_um, shot.frame.y_um)

    def _before(self, z_um: float) -> float:
        """Return where a climb should start, so that its second frame falls on this height."""
        return z_um - search.CLIMB_STEP * self._depth_um * self._focus.toward_slide

    def _place(self, x_um: float, y_um: float) -> Place:
        return Place(
            x_um,
            y_um,
            self.focus_camera.microscope.clock.now_s(),
            self.focus_camera.objective.label,
        )
