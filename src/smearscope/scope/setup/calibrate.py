"""Calibrate a microscope on one stained slide."""

from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from typing import Any

from smearscope.acquisition import cold_start, pilot
from smearscope.acquisition.autofocus import Autofocus
from smearscope.acquisition.early_stop import no_smear
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.handling import SlideHandler
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.search import Peak
from smearscope.analysis.surface import FocusSurface
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Point, Rig
from smearscope.errors import DeviceError, SmearscopeError
from smearscope.scans.slides import OilRecord
from smearscope.scope.rig_file import Calibration, basis
from smearscope.scope.settings_files import merged
from smearscope.scope.setup import geometry
from smearscope.scope.setup.light import Light, measure_light
from smearscope.scope.setup.steps import StepError

_HARMLESS_BACKLASH_UM = 7  # the gap between fields allows for this much
_SMEAR_DN = 160
_UNCORRECTED = {"offset_um": (0, 0, 0), "gain": ()}


class Calibrator:
    """Measures what a rig file cannot state: light, pixel sizes, camera angle and backlash.

    While it runs, frames are neither turned nor mirrored, and every move ends from the same side
    after a long run-up, so that backlash of unknown size does no harm.
    """

    def __init__(self, microscope: Microscope, oil: OilRecord, operator: Operator) -> None:
        self._microscope, self._oil, self._operator = microscope, oil, operator
        self._stated = microscope.rig
        self._objectives: dict[str, dict[str, Any]] = {}

    def run(self) -> Calibration:
        """Return the calibration. The slide ends up oiled, and the microscope parked."""
        try:
            return self._measure()
        finally:
            with suppress(SmearscopeError):
                self._microscope.park()

    def _measure(self) -> Calibration:
        microscope, stated = self._microscope, self._stated
        self._configure()
        handler = SlideHandler(microscope, None)
        handler.load(self._oil.oiled)
        pilot_peak = None
        if stated.objectives.pilot:
            autofocus, pilot_peak, camera = self._measure_objective("pilot", None)
            xy_backlash_um = self._xy_backlash(autofocus.focus_camera, pilot_peak, camera)
            if stated.objectives.screen:
                _, peak, transform = self._measure_objective("screen", pilot_peak)
                self._measure_offset("screen", pilot_peak, camera, peak, transform)
        if stated.objectives.detail.immersion == "oil":
            handler.oil(self._oil)
        autofocus, detail_peak, transform = self._measure_objective("detail", pilot_peak)
        if pilot_peak:
            self._measure_offset("detail", pilot_peak, camera, detail_peak, transform)
        else:
            camera, xy_backlash_um = (
                transform,
                self._xy_backlash(autofocus.focus_camera, detail_peak, transform),
            )
        z_backlash_um = self._z_backlash(autofocus.focus_camera, detail_peak)
        needs_overshoot = max(xy_backlash_um) > _HARMLESS_BACKLASH_UM
        return Calibration(
            measured_at=datetime.now(UTC),
            based_on=basis(stated),
            sensor_px=microscope.camera.sensor_px,
            xy_backlash_um=xy_backlash_um,
            z_backlash_um=z_backlash_um,
            settings={
                "camera": {"mirrored": camera.mirrored, "angle_deg": round(camera.angle_deg, 2)},
                "stage": {"overshoot_um": needs_overshoot * round(1.5 * max(xy_backlash_um) + 5)},
                "focus": {"overshoot_um": round(max(1.5 * z_backlash_um + 0.5, 1), 1)},
                "objectives": self._objectives,
            },
        )

    def _measure_objective(
        self, key: str, pilot_peak: Peak | None
    ) -> tuple[Autofocus, Peak, geometry.Transform]:
        """Measure light, focus and pixel size through one objective, near any `pilot_peak`."""
        microscope, stated = self._microscope, self._stated.objectives.fitted[key]
        self._operator.progress(f"Light at {stated.label}", 0, None)
        microscope.select(microscope.rig.objectives.fitted[key])
        microscope.lamp_on()
        try:
            cold_start.check_zero(FocusCamera(microscope, stated, "vollath4", self._operator))
        except DeviceError as error:
            raise StepError("focus", str(error)) from error
        light = measure_light(microscope, stated)
        self._objectives[key] = {"exposure_ms": light.exposure_ms, "gain": light.gain.tolist()}
        self._configure()
        objective = microscope.rig.objectives.fitted[key]
        microscope.camera.set_objective(objective)

        self._operator.progress(f"Focus at {stated.label}", 0, None)
        autofocus = Autofocus(
            FocusCamera(microscope, objective, "vollath4", self._operator), FocusSurface()
        )
        peak = self._find_focus(autofocus, key, pilot_peak)
        if pilot_peak is None:
            _check_glass(autofocus.focus_camera, light, peak)

        self._operator.progress(f"Pixel size at {stated.label}", 0, None)
        transform = geometry.measure_transform(autofocus, peak.shot)
        self._objectives[key]["um_per_px"] = float(f"{transform.um_per_px:.4g}")
        if stated.um_per_px_is_guess:
            self._objectives[key]["um_per_px_is_guess"] = False
        return autofocus, peak, transform

    def _measure_offset(
        self,
        key: str,
        pilot_peak: Peak,
        pilot_transform: geometry.Transform,
        peak: Peak,
        transform: geometry.Transform,
    ) -> None:
        """Record how far an objective's centre and focus lie from the pilot's."""
        dx, dy = geometry.measure_centring(pilot_peak.shot, pilot_transform, peak.shot, transform)
        offset_um = dx, dy, peak.z_um - pilot_peak.z_um
        self._objectives[key]["offset_um"] = [round(float(each), 1) for each in offset_um]

    def _find_focus(self, autofocus: Autofocus, key: str, pilot_peak: Peak | None) -> Peak:
        reach_um = self._stated.focus.search_um * self._stated.focus.toward_slide
        if pilot_peak:
            place_um = _stained_place(
                autofocus.focus_camera, pilot_peak, pilot_peak.z_um - reach_um
            )
            autofocus.find(*place_um, pilot_peak.z_um - reach_um, pilot_peak.z_um + reach_um / 2)
        elif key == "pilot":
            centres_um = pilot.tile_centres(self._microscope, pilot.SurveySettings())
            cold_start.find_focus_dry(autofocus, centres_um)
        else:
            samples = cold_start.sample_slide(autofocus.focus_camera, self._operator)
            cold_start.find_focus_close(autofocus, samples)
        frame = autofocus.sharpest and autofocus.sharpest.frame
        if not (frame and (peak := autofocus.refocus(frame.x_um, frame.y_um))):
            raise no_smear(self._microscope)
        return peak

    def _xy_backlash(
        self, focus_camera: FocusCamera, at: Peak, transform: geometry.Transform
    ) -> tuple[float, float]:
        self._operator.progress("Backlash of the stage", 0, None)
        self._configure({"stage": {"overshoot_um": 0}})
        backlash_um = geometry.measure_xy_backlash(focus_camera, at.shot, transform)
        self._configure()
        return backlash_um

    def _z_backlash(self, focus_camera: FocusCamera, at: Peak) -> float:
        self._operator.progress("Backlash of the focus", 0, None)
        short_um = 4 * focus_camera.objective.depth_of_field_um * self._stated.focus.toward_slide
        focus_camera.at(at.shot.frame.x_um, at.shot.frame.y_um, at.z_um - short_um)
        self._configure({"focus": {"overshoot_um": 0}})
        return geometry.measure_z_backlash(focus_camera, at.z_um)

    def _configure(self, *changes: dict[str, Any]) -> None:
        """Give the microscope the settings for calibrating, with what has been measured so far."""
        raw = {
            "camera": {"mirrored": False, "angle_deg": 0},
            "stage": {"overshoot_um": geometry.RUN_UP_UM},
            "focus": {"overshoot_um": geometry.MOST_Z_BACKLASH_UM},
            "objectives": dict.fromkeys(self._stated.objectives.fitted, _UNCORRECTED),
        }
        table = merged(self._stated.model_dump(), raw, {"objectives": self._objectives}, *changes)
        self._microscope.configure(Rig.model_validate(table))


def _stained_place(focus_camera: FocusCamera, pilot_peak: Peak, far_um: float) -> Point:
    """Return a well-stained place in the pilot's view, whose middle may be a hole in the smear."""
    rig, frame = focus_camera.microscope.rig, pilot_peak.shot.frame
    assert rig.objectives.pilot
    step_um = 0.2 * min(frame.pixels.shape[:2]) * rig.objectives.pilot.um_per_px
    steps_um = product((-step_um, 0, step_um), repeat=2)
    places_um = [rig.clip(frame.x_um + dx, frame.y_um + dy) for dx, dy in steps_um]
    return min(
        places_um,
        key=lambda at: abs(focus_camera.at(at[0], at[1], far_um).frame.pixels.mean() - _SMEAR_DN),
    )


def _check_glass(focus_camera: FocusCamera, light: Light, peak: Peak) -> None:
    """Refuse a white balance that was measured on smear."""
    if focus_camera.at(*light.glass_um, peak.z_um).measures.structure > 0.5:
        raise StepError(
            "area",
            "The smear fills the search area, and white balance needs some bare glass. "
            "Make the area larger, or use a slide with a smaller smear.",
        )
