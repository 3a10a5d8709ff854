"""The physical state that the simulated devices share, and the truth about it."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from smearscope.drivers.clock import Clock, RealClock
from smearscope.drivers.hands import Chore
from smearscope.drivers.rig import Rig
from smearscope.simulators.blood import BloodSlide
from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.mechanics import Drive, VirtualClock, travel_s
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.settings import SimulatorSettings
from smearscope.simulators.tray import Specimen, Tray

_WORKING_DISTANCE_UM = 130  # of the detail objective
_CLEARANCE_UM = 300  # for the turret, a holder's frame, a hand and a drop of oil
_SHAKE_AS_DEFOCUS_UM = 1.5
_CRAWL = 1000


@dataclass(frozen=True, slots=True)
class Exposure:
    """Ground truth for one frame. The scan never sees it."""

    objective: str
    centre_um: tuple[float, float]  # on the slide
    defocus_um: float
    moving: bool
    brightness: float
    time_s: float


class Bench:
    def __init__(self, rig: Rig, settings: SimulatorSettings) -> None:
        self.rig, self.settings, self._faults = rig, settings, settings.faults
        self.clock: Clock = VirtualClock() if settings.clock == "virtual" else RealClock()
        self.tray = Tray(rig.slide, settings.slide, settings.journal)
        self.collisions = self.tray.collisions
        self.exposures: deque[Exposure] = deque(maxlen=50_000)  # as handed over
        self.lamp_on = False
        self.read_out_s = 0.0  # when the latest frame will have left the sensor
        self.late_s = 0.0  # on the real clock, how far rendering has outlasted the exposures
        self.moves = self._z_moves = self._snaps = self._frames = 0
        self._rng = rng = np.random.default_rng([settings.seed, 4])
        self._optics = Optics(
            rng,
            settings.frame_px,
            settings.noise_dn,
            settings.dust_specks,
            settings.camera_angle_deg,
            settings.camera_mirrored,
        )
        reach_um = [settings.parcentric_error_um / 2**0.5] * 2 + [settings.parfocal_error_um]
        offsets_um = {"pilot": (0, 0, 0), "detail": tuple(rng.uniform(-1, 1, 3) * reach_um)}
        factor = settings.pixel_size_factor
        self.lenses = [
            Lens(each.label, each.na, factor * each.um_per_px, each.exposure_ms, offsets_um[key])
            for key, each in rig.objectives.fitted.items()
        ]
        self._dry = [each.immersion == "air" for each in rig.objectives.fitted.values()]
        self.slot = len(self.lenses) - 1 if self._faults.left_in_focus else 0
        start_um = rig.focus.slide_um if self._faults.left_in_focus else rig.focus.retract_um
        self.xy = Drive(self.clock, rig.slide.middle_um, settings.xy_backlash_um)
        self.z = Drive(self.clock, (start_um,), settings.z_backlash_um)
        self._claimed_xy_um: np.ndarray | None = None
        self._claimed_z_um: float | None = None
        self._placed_s = self._turned_s = self._lit_s = self.clock.now_s()
        self._buffer: deque[tuple[Exposure, np.ndarray]] = deque(
            maxlen=self._faults.stale_frames + 1
        )

    @property
    def specimen(self) -> Specimen:
        """The one under the objective."""
        return self.tray.at(*self.xy.load_um())

    @property
    def slide(self) -> GeneratedSlide | BloodSlide | PavedSlide:
        return self.specimen.slide

    @property
    def unplugged(self) -> bool:
        return is_past(self.moves, self._faults.unplugged_after_moves)

    def move_xy(self, x_um: float, y_um: float) -> None:
        rig, faults, to_um = self.settings, self._faults, np.array([x_um, y_um])
        self.moves += 1
        if self.moves in faults.lost_moves:
            return
        if is_past(self.moves, faults.stage_sticks_after_moves):
            self._claimed_xy_um = to_um if faults.stage_reports_target else None
            to_um = np.where(
                [axis in faults.stuck_axes for axis in "xy"], self.xy.motor_um(), to_um
            )
        if self.rig.slide.slot_at(*to_um) != self.rig.slide.slot_at(*self.xy.load_um()):
            self._need_room("objective dragged across the holder")
        distance_mm = float(np.abs(to_um - self.xy.motor_um()).max()) / 1000
        seconds = travel_s(distance_mm, rig.xy_speed_mm_s, rig.xy_acceleration_mm_s2)
        seconds *= _CRAWL if is_past(self.moves, faults.stage_crawls_after_moves) else 1
        error_um = self._rng.uniform(-1, 1, 2) * rig.xy_repeatability_um
        self.xy.start(to_um, seconds, rig.xy_settle_ms / 1000, error_um)

    def reported_xy_um(self) -> np.ndarray:
        return self.xy.motor_um() if self._claimed_xy_um is None else self._claimed_xy_um

    def move_z(self, z_um: float) -> None:
        self._z_moves += 1
        if is_past(self._z_moves, self._faults.focus_sticks_after_moves):
            self._claimed_z_um = z_um if self._faults.focus_reports_target else None
            return
        from_um = self.z.motor_um()[0]
        travel_ms = abs(z_um - from_um) * self.settings.z_ms_per_um
        self.z.start(np.array([z_um]), travel_ms / 1000, self.settings.z_start_ms / 1000)
        past_um = self._past_focus_um(z_um)
        if self.slot == len(self.lenses) - 1 and past_um > _WORKING_DISTANCE_UM:
            self.tray.collide(f"objective driven into the slide at z = {z_um:.0f} um")
        if past_um > -_CLEARANCE_UM:
            self._keep_dry()

    def reported_z_um(self) -> float:
        return self.z.motor_um()[0] if self._claimed_z_um is None else self._claimed_z_um

    def halt(self) -> None:
        for drive in (self.xy, self.z):
            drive.start(drive.motor_um(), 0, 0)

    def turn(self, slot: int) -> None:
        if slot == self.slot:
            return
        self._need_room("turret turned near the slide")
        self.slot = slot
        self._keep_dry()
        self._turned_s = self.clock.now_s() + self.settings.turret_ms / 1000

    def turning(self) -> bool:
        return self.clock.now_s() < self._turned_s

    def switch_lamp(self, on: bool) -> None:
        if on and not self.lamp_on:
            self._lit_s = self.clock.now_s()
        self.lamp_on = on

    def place(self, slot: int, specimen: Specimen | None) -> None:
        self._need_room("slide changed under the objective")
        self.tray.place(slot, specimen)
        self._placed_s = self.clock.now_s()

    def fetch(self, slot: int) -> None:
        self.place(1, self.tray.cassette.get(slot))

    def drop_oil(self) -> None:
        self._need_room("oil applied under the objective")
        self.tray.oil(self.specimen)

    def do(self, chore: Chore) -> None:
        """What a person has just confirmed having done."""
        if chore.objective:
            self.turn([lens.label for lens in self.lenses].index(chore.objective))
            self.clock.sleep(self.settings.turret_ms / 1000)
        elif chore.prompt == "lamp":
            self.switch_lamp(True)
        elif chore.prompt == "oil":
            self.drop_oil()

    def expose(self, exposure_ms: float) -> np.ndarray:
        """Returns at the exposure's end, as Micro-Manager asks of a camera, unless set not to."""
        self.clock.sleep(max(self.read_out_s - self.clock.now_s(), 0))
        faults, now_s = self._faults, self.clock.now_s()
        self._snaps += 1
        dead = is_past(self._snaps, faults.camera_dies_after_frames)
        if dead or self._snaps in faults.dropped_frames:
            raise TimeoutError("no frame arrived")
        if not (self._buffer and self._snaps in faults.repeated_frames):
            self._buffer.append(self._render(exposure_ms))
        truth, pixels = self._buffer[0]
        self.exposures.append(truth)
        self._frames += 1
        left_s = now_s + exposure_ms / 1000 - self.clock.now_s()
        self.late_s += max(-left_s, 0)
        self.clock.sleep(max(left_s, 0))
        self.read_out_s = self.clock.now_s() + self.settings.readout_ms / 1000
        self.clock.sleep(self.settings.snap_includes_readout * self.settings.readout_ms / 1000)
        return pixels

    def exposure(self, frame_number: int) -> Exposure:
        """The truth about a frame, numbered from 1."""
        return self.exposures[frame_number - self._frames - 1]

    def sharp_um(self, x_um: float, y_um: float) -> float:
        """The true focus at a position of the stage, through the objective in place."""
        dx, dy, dz = self.lenses[self.slot].offset_um
        drift_um = self.settings.drift_um_per_min * (self.clock.now_s() - self._placed_s) / 60
        surface_um = self.slide.terrain.height_um(x_um + dx, y_um + dy)
        return float(self.rig.focus.slide_um + surface_um + dz + drift_um)

    def _render(self, exposure_ms: float) -> tuple[Exposure, np.ndarray]:
        lens, centre_um, faults = self.lenses[self.slot], self._centre_um(), self._faults
        defocus_um = self._past_focus_um(self.z.load_um()[0])
        shaking = self.xy.busy(faults.ringing_ms / 1000)
        lit = self.lamp_on and not is_past(self._snaps, faults.lamp_dies_after_frames)
        warm = 1 - 0.7 * np.exp(
            -3 * (self.clock.now_s() - self._lit_s) / (faults.lamp_warms_s or 1e-9)
        )
        brightness = lit * warm * self.settings.lamp_factor * exposure_ms / lens.exposure_ms
        blur_um = float(np.hypot(defocus_um, shaking * _SHAKE_AS_DEFOCUS_UM))
        moving = shaking or self.z.busy() or self.turning()
        truth = Exposure(lens.label, centre_um, defocus_um, moving, brightness, self.clock.now_s())
        return truth, self._optics.frame(self.slide, lens, centre_um, blur_um, brightness)

    def _need_room(self, collision: str) -> None:
        if self._past_focus_um(self.z.load_um()[0]) > -_CLEARANCE_UM:
            self.tray.collide(collision)

    def _keep_dry(self) -> None:
        if self._dry[self.slot] and self.tray.is_oiled(self.specimen):
            self.tray.collide(f"dry objective brought to oiled slide {self.specimen.label}")

    def _centre_um(self) -> tuple[float, float]:
        x_um, y_um = self.xy.load_um() + self.lenses[self.slot].offset_um[:2]
        return float(x_um), float(y_um)

    def _past_focus_um(self, z_um: float) -> float:
        """Positive when the objective is nearer the slide than sharp focus needs."""
        return float(z_um - self.sharp_um(*self.xy.load_um())) * self.rig.focus.toward_slide


def is_past(count: int, limit: int | None) -> bool:
    return limit is not None and count > limit
