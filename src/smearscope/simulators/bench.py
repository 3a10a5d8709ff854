"""Holds the physical state that the simulated devices share, and the ground truth about it."""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from smearscope.drivers.clock import Clock, RealClock
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.rig import Rig
from smearscope.simulators.blood import BloodSlide
from smearscope.simulators.generated import GeneratedSlide
from smearscope.simulators.mechanics import Drive, VirtualClock, travel_s
from smearscope.simulators.optics import Lens, Optics
from smearscope.simulators.paved import PavedSlide
from smearscope.simulators.sensor import Exposure, PendingFrame, StreamingSensor, TriggeredSensor
from smearscope.simulators.settings import SimulatorSettings
from smearscope.simulators.tray import Specimen, Tray

_WORKING_DISTANCE_UM = 130  # of the detail objective
_PILOT_WORKING_DISTANCE_UM = 400  # far less than a real one, so that a near miss shows too
_CLEARANCE_UM = 300  # for the turret, a holder's frame, a hand and a drop of oil
_SHAKE_AS_DEFOCUS_UM = 1.5
_CRAWL = 1000
_AUTOMATIC_BRIGHTNESS = 0.55


class Bench:
    """The simulated microscope itself: its drives, turret, lamp, camera and slides.

    The simulated devices only pass commands on to it. It records every collision, and what each
    frame really showed.
    """

    def __init__(self, rig: Rig, settings: SimulatorSettings) -> None:
        self.rig, self.settings, self._faults = rig, settings, settings.faults
        self.clock: Clock = VirtualClock() if settings.clock == "virtual" else RealClock()
        self.tray = Tray(rig.slide, settings.slide, settings.journal)
        self.collisions = self.tray.collisions
        self.exposures: deque[Exposure] = deque(maxlen=50_000)  # as handed over
        self.lamp_on = False
        self.exposure_ms, self.automatic_exposure = 5.0, settings.faults.automatic_exposure
        self.triggered_faults: set[str] = set()  # the keys of scripted faults that have happened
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
        if "screen" in rig.objectives.fitted:
            offsets_um["screen"] = tuple(rng.uniform(-1, 1, 3) * reach_um)
        factor = settings.pixel_size_factor
        self.lenses = [
            Lens(
                each.label,
                each.na,
                factor * each.um_per_px,
                each.exposure_ms,
                offsets_um[key],
                uncovered=key == "screen",
            )
            for key, each in rig.objectives.fitted.items()
        ]
        self._dry = [each.immersion == "air" for each in rig.objectives.fitted.values()]
        self.slot = len(self.lenses) - 1 if self._faults.left_in_focus else 0
        self.toward_slide = rig.focus.toward_slide
        if settings.larger_is_nearer is not None:
            self.toward_slide = 1 if settings.larger_is_nearer else -1
        clear_um = abs(rig.focus.slide_um - rig.focus.retract_um) * (not self._faults.left_in_focus)
        start_um = rig.focus.slide_um - clear_um * self.toward_slide
        if self._faults.focus_starts_um is not None:
            start_um = self._faults.focus_starts_um
        self.zero_um = np.zeros(3)  # where the controller counts from
        self.focus_targets_um: deque[float] = deque(maxlen=5000)  # true ones, in order
        self.xy = Drive(self.clock, rig.slide.middle_um, settings.xy_backlash_um)
        self.z = Drive(self.clock, (start_um,), settings.z_backlash_um)
        self._claimed_xy_um: np.ndarray | None = None
        self._claimed_z_um: float | None = None
        self._placed_s = self._turned_s = self._lit_s = self.clock.now_s()
        self.sensor = (
            StreamingSensor(settings.stream, self.clock, self._picture)
            if settings.stream
            else TriggeredSensor(settings, self.clock, self._picture)
        )

    @property
    def late_s(self) -> float:
        """Return how far rendering has outlasted the exposures, on the real clock."""
        return self.sensor.late_s

    @property
    def focus_moves(self) -> int:
        """Return how many moves the focus has been told to make."""
        return self._z_moves

    def trigger_fault(self, fault: str, count: int) -> bool:
        """Say whether a scripted fault strikes at this count of moves or frames, and record it."""
        script = getattr(self._faults, fault)
        due = count in script if isinstance(script, Collection) else is_past(count, script)
        if due:
            self.triggered_faults.add(fault)
        return due

    @property
    def specimen(self) -> Specimen:
        """Return the specimen under the objective."""
        return self.tray.at(*self.xy.load_um())

    @property
    def slide(self) -> GeneratedSlide | BloodSlide | PavedSlide:
        """Return the slide under the objective."""
        return self.specimen.slide

    @property
    def unplugged(self) -> bool:
        """Say whether the scripted fault has pulled the controller's cable."""
        return self.trigger_fault("unplugged_after_moves", self.moves)

    def move_xy(self, x_um: float, y_um: float) -> None:
        """Start a move of the stage, subject to any scripted fault."""
        rig, faults, to_um = self.settings, self._faults, np.add(self.zero_um[:2], (x_um, y_um))
        self._catch_up()
        self.moves += 1
        if self.trigger_fault("lost_moves", self.moves):
            return
        if self.moves - 1 == faults.power_cut_after_moves:
            self.triggered_faults.add("power_cut_after_moves")
            self.cut_power()
            return
        if self.trigger_fault("stage_sticks_after_moves", self.moves):
            self._claimed_xy_um = to_um if faults.stage_reports_target else None
            to_um = np.where(
                [axis in faults.stuck_axes for axis in "xy"], self.xy.motor_um(), to_um
            )
        if self.rig.slide.slot_at(*to_um) != self.rig.slide.slot_at(*self.xy.load_um()):
            self._check_clearance("objective dragged across the holder")
        distance_mm = float(np.abs(to_um - self.xy.motor_um()).max()) / 1000
        seconds = travel_s(distance_mm, rig.xy_speed_mm_s, rig.xy_acceleration_mm_s2)
        seconds *= _CRAWL if self.trigger_fault("stage_crawls_after_moves", self.moves) else 1
        error_um = self._rng.uniform(-1, 1, 2) * rig.xy_repeatability_um
        self.xy.start(to_um, seconds, rig.xy_settle_ms / 1000, error_um)

    def reported_xy_um(self) -> np.ndarray:
        """Return the position that the stage's controller reports."""
        at_um = self.xy.motor_um() if self._claimed_xy_um is None else self._claimed_xy_um
        return at_um - self.zero_um[:2]

    def move_z(self, z_um: float) -> None:
        """Start a move of the focus, and record a collision if it goes too near the slide."""
        self._catch_up()
        self._z_moves += 1
        z_um += self.zero_um[2]
        if self.trigger_fault("focus_sticks_after_moves", self._z_moves):
            self._claimed_z_um = z_um if self._faults.focus_reports_target else None
            return
        from_um = self.z.motor_um()[0]
        self.focus_targets_um.append(z_um)
        travel_ms = abs(z_um - from_um) * self.settings.z_ms_per_um
        self.z.start(np.array([z_um]), travel_ms / 1000, self.settings.z_start_ms / 1000)
        past_um = self._past_focus_um(z_um)
        if self.slot == len(self.lenses) - 1 and past_um > _WORKING_DISTANCE_UM:
            self.tray.collide(f"objective driven into the slide at z = {z_um:.0f} um")
        elif past_um > _PILOT_WORKING_DISTANCE_UM:
            self.tray.collide(f"pilot objective driven far past focus, to z = {z_um:.0f} um")
        if past_um > -_CLEARANCE_UM:
            self._check_oil()

    def reported_z_um(self) -> float:
        """Return the position that the focus drive's controller reports."""
        at_um = self.z.motor_um()[0] if self._claimed_z_um is None else self._claimed_z_um
        return float(at_um - self.zero_um[2])

    def halt(self) -> None:
        """Stop the stage and the focus where they are."""
        self._catch_up()
        for drive in (self.xy, self.z):
            drive.start(drive.motor_um(), 0, 0)

    def cut_power(self) -> None:
        """Switch the controller off and on. It counts from where the drives now stand."""
        self.halt()
        self.zero_um = np.r_[self.xy.motor_um(), self.z.motor_um()]

    def turn(self, slot: int) -> None:
        """Turn the turret, and record a collision if the objective is not clear of the slide."""
        if slot == self.slot:
            return
        self._check_clearance("turret turned near the slide")
        self._catch_up()
        self.slot = slot
        self._check_oil()
        self._turned_s = self.clock.now_s() + self.settings.turret_ms / 1000

    def turning(self) -> bool:
        """Say whether the turret is still moving."""
        return self.clock.now_s() < self._turned_s

    def switch_lamp(self, on: bool) -> None:
        """Switch the lamp on or off."""
        self._catch_up()
        if on and not self.lamp_on:
            self._lit_s = self.clock.now_s()
        self.lamp_on = on

    def place(self, slot: int, specimen: Specimen | None) -> None:
        """Put a specimen in a slot of the stage, or empty the slot."""
        self._check_clearance("slide changed under the objective")
        self._catch_up()
        self.tray.place(slot, specimen)
        self._placed_s = self.clock.now_s()

    def fetch(self, slot: int) -> None:
        """Have the loader bring a slide from its cassette to the stage."""
        self.place(1, self.tray.cassette.get(slot))

    def drop_oil(self) -> None:
        """Put oil on the slide under the objective."""
        self._check_clearance("oil applied under the objective")
        self.tray.oil(self.specimen)

    def perform_manual_step(self, step: ManualStep) -> None:
        """Carry out a step that a person has just confirmed."""
        if step.objective:
            self.turn([lens.label for lens in self.lenses].index(step.objective))
            self.clock.sleep(self.settings.turret_ms / 1000)
        elif step.prompt == "lamp":
            self.switch_lamp(True)
        elif step.prompt == "oil":
            self.drop_oil()

    def set_exposure(self, exposure_ms: float, automatic: bool) -> None:
        """Set the camera's exposure, unless it is scripted to ignore that."""
        self._catch_up()
        self.automatic_exposure = automatic
        if not self._faults.ignores_exposure:
            self.exposure_ms = exposure_ms

    def expose(self) -> np.ndarray:
        """Return the frame that the camera's adapter would give now."""
        self._snaps += 1
        snaps = self._snaps
        if self.trigger_fault("camera_dies_after_frames", snaps) or self.trigger_fault(
            "dropped_frames", snaps
        ):
            raise TimeoutError("no frame arrived")
        frozen = self.trigger_fault("camera_freezes_after_frames", snaps)
        picture = self.sensor.snap(
            self.exposure_ms, frozen or self.trigger_fault("repeated_frames", snaps)
        )
        self.exposures.append(picture.truth)
        self._frames += 1
        return picture.pixels

    def exposure(self, frame_number: int) -> Exposure:
        """Return the ground truth for a frame. Frames count from 1."""
        return self.exposures[frame_number - self._frames - 1]

    def sharp_um(self, x_um: float, y_um: float) -> float:
        """Return the true height of focus at a stage position, through the current objective."""
        dx, dy, dz = self.lenses[self.slot].offset_um
        drift_um = self.settings.drift_um_per_min * (self.clock.now_s() - self._placed_s) / 60
        surface_um = self.slide.geometry.height_um(x_um + dx, y_um + dy)
        return float(self.rig.focus.slide_um + surface_um + dz + drift_um)

    def _catch_up(self) -> None:
        self.sensor.catch_up(self.exposure_ms)

    def _picture(self, at_s: float, exposure_ms: float) -> PendingFrame:
        """Return what the camera saw at a time since the last change to the bench."""
        lens, faults, slide = self.lenses[self.slot], self._faults, self.slide
        place_um = self.xy.load_um(at_s)
        centre_um = float(place_um[0] + lens.offset_um[0]), float(place_um[1] + lens.offset_um[1])
        defocus_um = float(self.z.load_um(at_s)[0] - self.sharp_um(*place_um)) * self.toward_slide
        shaking = self.xy.busy(faults.ringing_ms / 1000, at_s)
        lit = self.lamp_on and not self.trigger_fault("lamp_dies_after_frames", self._snaps)
        warm = 1 - 0.7 * np.exp(-3 * max(at_s - self._lit_s, 1e-6) / (faults.lamp_warms_s or 1e-9))
        brightness = lit * warm * self.settings.lamp_factor * exposure_ms / lens.exposure_ms
        if self.automatic_exposure:
            brightness = lit * _AUTOMATIC_BRIGHTNESS
        blur_um = math.copysign(math.hypot(defocus_um, shaking * _SHAKE_AS_DEFOCUS_UM), defocus_um)
        moving = shaking or self.z.busy(at_s=at_s) or at_s < self._turned_s
        shape = slide.geometry

        def relief_um(x_um: np.ndarray, y_um: np.ndarray) -> np.ndarray:
            heights_um = shape.heights_um(x_um, y_um) + shape.depths_um(x_um, y_um)
            return (shape.height_um(*centre_um) - heights_um) * self.toward_slide

        relief = relief_um if lens.uncovered or not shape.is_flat else None
        return PendingFrame(
            Exposure(lens.label, centre_um, defocus_um, moving, brightness, at_s),
            lambda: self._optics.frame(slide, lens, centre_um, blur_um, brightness, relief),
        )

    def _check_clearance(self, collision: str) -> None:
        if self._past_focus_um(self.z.load_um()[0]) > -_CLEARANCE_UM:
            self.tray.collide(collision)

    def _check_oil(self) -> None:
        if self._dry[self.slot] and self.tray.is_oiled(self.specimen):
            self.tray.collide(f"dry objective brought to oiled slide {self.specimen.label}")

    def gap_um(self) -> float:
        """Return the room between the objective in place and the slide, as a person sees it."""
        is_detail = self.slot == len(self.lenses) - 1
        in_focus_um = _WORKING_DISTANCE_UM if is_detail else _PILOT_WORKING_DISTANCE_UM
        return in_focus_um - self._past_focus_um(self.z.load_um()[0])

    def _past_focus_um(self, z_um: float) -> float:
        """Return how much nearer the slide a height is than sharp focus."""
        return float(z_um - self.sharp_um(*self.xy.load_um())) * self.toward_slide


def is_past(count: int, limit: int | None) -> bool:
    """Say whether a count has passed a limit. A limit of None is never passed."""
    return limit is not None and count > limit
