"""Moves the microscope and takes frames. All limits, waits and backlash are handled here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers import adapters
from smearscope.drivers.camera import Camera
from smearscope.drivers.clock import Clock
from smearscope.drivers.drive import Drive
from smearscope.drivers.grabber import LostFrameError
from smearscope.drivers.lamp import Lamp
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.rig import Objective, Point, Rig
from smearscope.drivers.waiting import Waiter, device_errors
from smearscope.drivers.zero import DriveKey, Position, ZeroGuard
from smearscope.errors import DeviceError

_LEVEL_TRAVEL_UM = 5  # a larger change of height is never made while the slide moves
_NEAR_UM = 2500
_EXCHANGE_S = 120  # allowed to a loader or an oil dispenser


@dataclass(frozen=True)
class Frame:
    """An RGB image, and the position that the drives reported just before it was exposed."""

    number: int
    pixels: np.ndarray
    x_um: float
    y_um: float
    z_um: float
    time_s: float


def _refuse_manual_step(step: ManualStep) -> None:
    raise DeviceError(f"Nobody is at the microscope. {step.message}")


class Microscope:
    """A connected microscope. Every move goes through it, so none can pass the rig's limits."""

    def __init__(self, core: UniMMCore, rig: Rig, clock: Clock, zero_file: Path) -> None:
        """Connect without moving anything. `zero_file` records where the drives were left."""
        adapters.check_focus_direction(core, rig)
        self.rig = rig
        self.clock = clock
        self._wait = Waiter(core, clock, rig.timing.timeout_s)
        self.camera = Camera(core, rig, clock)
        self._lamp = Lamp(core, rig, clock, self.camera)
        self.slide_is_oiled = False
        # Returns once a person has done the step.
        self.ask_person: Callable[[ManualStep], None] = _refuse_manual_step
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.prompts_s = 0.0  # spent waiting for people
        self.ringing_s = 0.0  # waited after a move, beyond the rig file's settling time
        self._core = core
        self._labels = labels = rig.devices
        self._z_target_um: float | None = None
        self._z_backlash_taken_up = False  # its last move ended toward the slide
        self._xy_target_um = math.inf, math.inf
        self._turned_by_hand: str | None = None
        self.self_correcting = {
            label
            for label in (labels.xy_stage, labels.focus)
            if core.hasProperty(label, adapters.CORRECTS_BACKLASH)
        }
        drives: dict[DriveKey, str] = {"stage": labels.xy_stage, "focus": labels.focus}
        keeping_zero = [
            key
            for key, label in drives.items()
            if getattr(rig, key).homes_itself or core.hasProperty(label, adapters.KEEPS_ZERO)
        ]
        self.zero = ZeroGuard(rig, zero_file, keeping_zero)
        self._stage, self._focus = (Drive(core, rig, key, clock, self.zero) for key in drives)
        self.zero.connect(self._find_drives())

    @property
    def frame_px(self) -> tuple[int, int]:
        """Return the width and height of a frame."""
        return self.camera.frame_px

    @property
    def loader_slots(self) -> int:
        """Return how many slides the loader holds, or 0 if there is no loader."""
        return self._core.getNumberOfStates(self._labels.loader) - 1 if self._labels.loader else 0

    def configure(self, rig: Rig) -> None:
        """Apply other settings to the same devices. Call `select` before the next frame."""
        self.rig = rig
        self.camera.configure(rig)

    def xy_um(self) -> Point:
        """Return the position that the stage reports."""
        x_um, y_um = self._stage.read_um()
        return x_um, y_um

    def z_um(self) -> float:
        """Return the position that the focus drive reports."""
        return self._focus.read_um()[0]

    def travel_um(self) -> dict[str, tuple[float, float]]:
        """Return the lowest and highest position of each axis whose drive states them."""
        return adapters.travel_um(self._core, self.rig)

    def accept_zero(self) -> None:
        """Accept a person's statement that the drives' zero is as the rig file assumes."""
        self.zero.accept(self._find_drives())

    def objective(self) -> Objective | None:
        """Return the objective in the light path, or None if that is not known."""
        fitted, label = self.rig.objectives.fitted.values(), self._turned_by_hand
        if self._labels.turret:
            with device_errors(self._labels.turret):
                label = self._core.getStateLabel(self._labels.turret)
        elif len(fitted) == 1:
            return self.rig.objectives.detail
        return next((each for each in fitted if each.label == label), None)

    def move(self, x_um: float, y_um: float, z_um: float | None = None) -> None:
        """Move to a position, and return once settled there.

        The stage travels at whichever of the old and new heights is further from the slide.
        """
        rig, target_um = self.rig, (x_um, y_um)
        if not rig.reaches(x_um, y_um):
            raise DeviceError(
                f"Refused to move to ({x_um:.0f}, {y_um:.0f}) um, outside the limits."
            )
        if z_um is not None:
            self._check_height(z_um)
        if self._stage.target_um != target_um:
            self._finish_move()
        from_um = self._stage.target_um or self._stage.resting_um()
        if rig.slide.slot_at(*from_um) != rig.slide.slot_at(*target_um):
            self.retract()  # a holder's frame is higher than its slides
        approach_um = 0.0
        if z_um is not None:
            approach_um = (z_um - self._focus.resting_um()[0]) * rig.focus.toward_slide
            if approach_um < -_LEVEL_TRAVEL_UM:
                self.focus(z_um)
        if (back_um := self._run_up_um(target_um)).any():
            self._start_stage(rig.clip(*(target_um - back_um).tolist()))
            self._stage.finish()
        if self._stage.target_um is None:
            self._start_stage(target_um)
        if z_um is not None and abs(approach_um) <= _LEVEL_TRAVEL_UM:
            self.focus(z_um)
        self._stage.finish()
        self.clock.sleep(rig.stage.settle_ms / 1000 + self.ringing_s)
        if z_um is not None and approach_um > _LEVEL_TRAVEL_UM:
            self.focus(z_um)

    def start_move(self, x_um: float, y_um: float) -> None:
        """Start toward a nearby position without waiting. `move` finishes the move.

        Nothing happens if the move is long, changes slots, or needs an overshoot.
        """
        rig, to_um, from_um = self.rig, (x_um, y_um), self._xy_target_um
        near = math.dist(from_um, to_um) < _NEAR_UM and rig.reaches(*to_um)
        if (
            near
            and rig.slide.slot_at(*from_um) == rig.slide.slot_at(*to_um)
            and not self._run_up_um(to_um).any()
        ):
            self._start_stage(to_um)

    def focus(self, z_um: float) -> None:
        """Move the focus. It always ends moving toward the slide, so that backlash is constant."""
        self._check_height(z_um)
        focus, last_um = self.rig.focus, self._z_target_um
        here_um = self._focus.resting_um()[0]
        self.zero.check()
        if (
            z_um == last_um
            and self._z_backlash_taken_up
            and abs(here_um - z_um) <= focus.tolerance_um
        ):
            return
        backing = last_um is None or (z_um - last_um) * focus.toward_slide < 0
        if backing and focus.overshoot_um and self._labels.focus not in self.self_correcting:
            self._drive_z(focus.clip(z_um - focus.overshoot_um * focus.toward_slide))
        self._drive_z(z_um)
        self.clock.sleep(focus.settle_ms / 1000)
        self._z_backlash_taken_up = True

    def retract(self) -> None:
        """Bring the objective clear of the slide. One that is clear already stays where it is."""
        here_um = self._focus.resting_um()[0]
        if self.rig.focus.is_retracted(here_um):
            self._z_target_um, self._z_backlash_taken_up = here_um, False
        else:
            self._drive_z(self.rig.focus.retract_um)
        self.zero.check()
        self._finish_move()

    def ask(self, step: ManualStep) -> None:
        """Have a person do something, with the objective clear of the slide."""
        self.retract()
        self._turned_by_hand = None  # they may swing the objective aside
        asked_s = self.clock.now_s()
        try:
            self.ask_person(step)
        finally:
            self.prompts_s += self.clock.now_s() - asked_s

    def select(self, objective: Objective) -> None:
        """Retract, verify the retraction, and then bring an objective into the light path."""
        if self.slide_is_oiled and objective.immersion != "oil":
            raise DeviceError(f"Refused to bring the dry {objective.label} over an oiled slide.")
        self.retract()
        label, turret = objective.label, self._labels.turret
        if turret:
            with device_errors(turret):
                if self._core.getStateLabel(turret) != label:
                    self._core.setStateLabel(turret, label)
            self._wait(turret, f"turn to {label}", lambda: self.objective() == objective)
        elif self.objective() != objective:
            self.ask(ManualStep("objective", f"Turn the {label} objective into place.", label))
            self._turned_by_hand = label
        self.camera.set_objective(objective)

    def lamp_on(self) -> None:
        """Switch the lamp on. Return once the light is steady and the camera's lag is known."""
        self._lamp.turn_on(lambda: self.ask(ManualStep("lamp", "Switch the lamp on.")))

    def snap(self, meanwhile: Callable[[], None] | None = None) -> Frame:
        """Take a frame. `meanwhile` runs during the readout, and may begin the next move."""
        self._finish_move()
        (x_um, y_um), (z_um,) = self._stage.resting_um(), self._focus.resting_um()
        time_s, place_um = self.clock.now_s(), (*self._xy_target_um, self._z_target_um)
        self.zero.check()
        try:
            pixels = self.camera.take(meanwhile)
        except LostFrameError:
            self.move(*place_um)
            pixels = self.camera.take()
            assert meanwhile
            meanwhile()
        frame = Frame(self.camera.frames, pixels, x_um, y_um, z_um, time_s)
        self.on_frame(frame)
        return frame

    def set_state(self, label: str, state: int) -> None:
        """Operate a loader or an oil dispenser, with the objective clear of the slide."""
        self.retract()
        with device_errors(label):
            self._core.setState(label, state)
        self._wait(label, "finish", lambda: int(self._core.getState(label)) == state, _EXCHANGE_S)

    def park(self) -> None:
        """Leave the slide free to be taken out, and the lamp off."""
        self._turned_by_hand = None
        try:
            self.retract()
            if "focus" in self.zero.began_at_origin:
                self._return_to_origin()
            self.zero.save()
        finally:
            self.lamp_off()

    def lamp_off(self) -> None:
        """Switch the lamp off."""
        self._lamp.turn_off()

    def _return_to_origin(self) -> None:
        """Retract as far as 0, if that is allowed, so that a power cut leaves the zero right."""
        focus = self.rig.focus
        beyond_um = self._focus.resting_um()[0] * focus.toward_slide
        if beyond_um > focus.tolerance_um and focus.clip(0) == 0:
            self._drive_z(0)

    def _find_drives(self) -> dict[DriveKey, Position]:
        return {drive.key: drive.find_um() for drive in (self._stage, self._focus)}

    def _finish_move(self) -> None:
        if self._stage.target_um:
            self.move(*self._stage.target_um)

    def _run_up_um(self, target_um: Point) -> np.ndarray:
        """Return how far to overshoot, so that each axis ends moving in its positive direction."""
        needed = self._labels.xy_stage not in self.self_correcting
        return needed * self.rig.stage.overshoot_um * np.less(target_um, self._xy_target_um)

    def _check_height(self, z_um: float) -> None:
        low_um, high_um = self.rig.focus.limits_um
        if not low_um <= z_um <= high_um:
            raise DeviceError(f"Refused to focus at {z_um:.1f} um, outside the limits.")

    def _start_stage(self, to_um: Point) -> None:
        self.zero.check()
        self._stage.start(to_um)
        self._xy_target_um = to_um

    def _drive_z(self, z_um: float) -> None:
        self._focus.start((z_um,))
        self._z_target_um, self._z_backlash_taken_up = z_um, False
        self._focus.finish()
