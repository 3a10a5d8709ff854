"""The physical state that the simulated devices share, and the truth about it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from smearscope.drivers.clock import Clock, RealClock
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.mechanics import Drive, VirtualClock, travel_s
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.settings import SimulatorSettings, SlideSettings

_WORKING_DISTANCE_UM = 130  # of the detail objective
_TURRET_CLEARANCE_UM = 300


@dataclass(frozen=True)
class Exposure:
    """Ground truth for one frame. The scan never sees it."""

    objective: str
    centre_um: tuple[float, float]  # on the slide
    defocus_um: float
    moving: bool


def make_slide(settings: SlideSettings) -> GeneratedSlide | PavedSlide:
    if settings.folder is None:
        return GeneratedSlide(settings)
    if settings.folder_um_per_px is None:
        raise InputError("simulator.slide.folder_um_per_px: a paved slide needs its pixel size")
    return PavedSlide(settings, settings.folder, settings.folder_um_per_px)


class Bench:
    def __init__(self, rig: Rig, settings: SimulatorSettings) -> None:
        self.settings = settings
        self.clock: Clock = VirtualClock() if settings.clock == "virtual" else RealClock()
        self.slide = make_slide(settings.slide)
        self.exposures: deque[Exposure] = deque(maxlen=50_000)  # the latest is last
        self.collisions: list[str] = []
        self.lamp_on = False
        self._rig = rig
        self._rng = rng = np.random.default_rng([settings.seed, 4])
        self._optics = Optics(rng, settings.frame_px, settings.noise_dn, settings.dust_specks)
        reach_um = [settings.parcentric_error_um / 2**0.5] * 2 + [settings.parfocal_error_um]
        dx, dy, dz = rng.uniform(-1, 1, 3) * reach_um
        pilot, detail = rig.objectives.pilot, rig.objectives.detail
        self.lenses = [
            Lens(pilot.label, pilot.na, pilot.um_per_px, pilot.exposure_ms),
            Lens(detail.label, detail.na, detail.um_per_px, detail.exposure_ms, (dx, dy, dz)),
        ]
        self.slot = 0
        self.xy = Drive(self.clock, settings.slide.centre_um, settings.xy_backlash_um)
        self.z = Drive(self.clock, (rig.focus.retract_um,), settings.z_backlash_um)
        self._claimed_xy_um: np.ndarray | None = None
        self._started_s = self._turned_s = self.clock.now_s()
        self._moves = self._frames = 0

    def move_xy(self, x_um: float, y_um: float) -> None:
        rig, faults, to_um = self.settings, self.settings.faults, np.array([x_um, y_um])
        self._moves += 1
        if _is_past(self._moves, faults.stage_sticks_after_moves):
            self._claimed_xy_um = to_um if faults.stage_reports_target else None
            return
        distance_mm = float(np.abs(to_um - self.xy.motor_um()).max()) / 1000
        seconds = travel_s(distance_mm, rig.xy_speed_mm_s, rig.xy_acceleration_mm_s2)
        error_um = self._rng.uniform(-1, 1, 2) * rig.xy_repeatability_um
        self.xy.start(to_um, seconds, rig.xy_settle_ms / 1000, error_um)

    def reported_xy_um(self) -> np.ndarray:
        return self.xy.motor_um() if self._claimed_xy_um is None else self._claimed_xy_um

    def move_z(self, z_um: float) -> None:
        travel_ms = abs(z_um - self.z.motor_um()[0]) * self.settings.z_ms_per_um
        self.z.start(np.array([z_um]), travel_ms / 1000, self.settings.z_start_ms / 1000)
        if self.slot == 1 and self._past_focus_um(z_um) > _WORKING_DISTANCE_UM:
            self.collisions.append(f"objective driven into the slide at z = {z_um:.0f} um")

    def turn(self, slot: int) -> None:
        if slot == self.slot:
            return
        if self._past_focus_um(self.z.load_um()[0]) > -_TURRET_CLEARANCE_UM:
            self.collisions.append("turret turned near the slide")
        self.slot = slot
        self._turned_s = self.clock.now_s() + self.settings.turret_ms / 1000

    def turning(self) -> bool:
        return self.clock.now_s() < self._turned_s

    def expose(self, exposure_ms: float) -> np.ndarray:
        lens, centre_um = self.lenses[self.slot], self._centre_um()
        defocus_um = self._past_focus_um(self.z.load_um()[0])
        moving = self.xy.busy() or self.z.busy() or self.turning()
        self.exposures.append(Exposure(lens.label, centre_um, defocus_um, moving))
        self._frames += 1
        lit = self.lamp_on and not _is_past(
            self._frames, self.settings.faults.lamp_dies_after_frames
        )
        done_s = self.clock.now_s() + (exposure_ms + self.settings.readout_ms) / 1000
        brightness = lit * exposure_ms / lens.exposure_ms
        pixels = self._optics.frame(self.slide, lens, centre_um, defocus_um, brightness)
        self.clock.sleep(max(done_s - self.clock.now_s(), 0))
        return pixels

    def exposure(self, frame_number: int) -> Exposure:
        """The truth about a frame, numbered from 1."""
        return self.exposures[frame_number - self._frames - 1]

    def _centre_um(self) -> tuple[float, float]:
        x_um, y_um = self.xy.load_um() + self.lenses[self.slot].offset_um[:2]
        return float(x_um), float(y_um)

    def _past_focus_um(self, z_um: float) -> float:
        """Positive when the objective is nearer the slide than sharp focus needs."""
        drift_um = self.settings.drift_um_per_min * (self.clock.now_s() - self._started_s) / 60
        surface_um = self.slide.terrain.height_um(*self._centre_um())
        sharp_um = self._rig.focus.slide_um + surface_um + self.lenses[self.slot].offset_um[2]
        return float(z_um - sharp_um - drift_um) * self._rig.focus.toward_slide


def _is_past(count: int, limit: int | None) -> bool:
    return limit is not None and count > limit
