"""The one way to move and expose. Limits, waits, backlash and read-backs are handled here."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.camera import Camera, LostFrameError
from smearscope.drivers.clock import Clock
from smearscope.drivers.hands import Chore
from smearscope.drivers.rig import Objective, Point, Rig
from smearscope.drivers.serial.devices import CORRECTS_BACKLASH
from smearscope.drivers.waiting import Waiter, blaming
from smearscope.errors import DeviceError

DARK_DN = 20
_LEVEL_TRAVEL_UM = 5  # a larger change of height is never made while the slide moves
_NEAR_UM = 2500
_STILL_UM, _CREEP_S, _CREEP_POLLS = 0.3, 0.005, 10
_STEADY_SHARE = 0.005  # a lamp's change between two looks at it
_LONGEST_WARM_UP_S = 60
_EXCHANGE_S = 120  # allowed to a loader or an oil dispenser


@dataclass(frozen=True)
class Frame:
    """RGB bytes, and where the stage said it was just before the exposure."""

    number: int
    pixels: np.ndarray
    x_um: float
    y_um: float
    z_um: float
    time_s: float


def _nobody(chore: Chore) -> None:
    raise DeviceError(f"Nobody is at the microscope. {chore.message}")


class Microscope:
    def __init__(self, core: UniMMCore, rig: Rig, clock: Clock) -> None:
        self.rig = rig
        self.clock = clock
        self._wait = Waiter(core, clock, rig.timing.timeout_s)
        self.camera = Camera(core, rig, self._wait)
        self.slide_is_oiled = False
        self.hands: Callable[[Chore], None] = _nobody  # returns once a person has done it
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.prompts_s = 0.0  # spent waiting for people
        self.ringing_s = 0.0  # waited after a move, beyond the rig file's settling time
        self._core = core
        self._labels = labels = rig.devices
        self._under_way: Point | None = None  # a target that the stage has set off for
        self._z_target_um: float | None = None
        self._z_seated = False  # it ended its last move as `focus` does
        self._xy_target_um = math.inf, math.inf
        self._turned_by_hand: str | None = None
        self._lit = False
        self.self_correcting = {
            label
            for label in (labels.xy_stage, labels.focus)
            if core.hasProperty(label, CORRECTS_BACKLASH)
        }

    @property
    def frame_px(self) -> tuple[int, int]:
        return self.camera.frame_px

    @property
    def loader_slots(self) -> int:
        return self._core.getNumberOfStates(self._labels.loader) - 1 if self._labels.loader else 0

    def configure(self, rig: Rig) -> None:
        """Other settings for the same devices. The camera's are whole again after `select`."""
        self.rig = rig
        self.camera.configure(rig)

    def xy_um(self) -> Point:
        with blaming(self._labels.xy_stage):
            x_um, y_um = self._core.getXYPosition(self._labels.xy_stage)
        return float(x_um), float(y_um)

    def z_um(self) -> float:
        with blaming(self._labels.focus):
            return float(self._core.getPosition(self._labels.focus))

    def objective(self) -> Objective | None:
        """The one in the light path, if that is known."""
        fitted, label = self.rig.objectives.fitted.values(), self._turned_by_hand
        if self._labels.turret:
            with blaming(self._labels.turret):
                label = self._core.getStateLabel(self._labels.turret)
        elif len(fitted) == 1:
            return self.rig.objectives.detail
        return next((each for each in fitted if each.label == label), None)

    def move(self, x_um: float, y_um: float, z_um: float | None = None) -> None:
        """Travel at the safer of the two heights, and return once settled at the target."""
        rig, target_um = self.rig, (x_um, y_um)
        if not rig.reaches(x_um, y_um):
            raise DeviceError(
                f"Refused to move to ({x_um:.0f}, {y_um:.0f}) um, outside the limits."
            )
        if z_um is not None:
            self._check_height(z_um)
        if self._under_way != target_um:
            self._arrive()
        from_um = self.xy_um()
        if rig.slide.slot_at(*from_um) != rig.slide.slot_at(*target_um):
            self.retract()  # a holder's frame stands proud of its slides
        approach_um = 0 if z_um is None else (z_um - self.z_um()) * rig.focus.toward_slide
        if z_um is not None and approach_um < -_LEVEL_TRAVEL_UM:
            self.focus(z_um)
        level_um = z_um if abs(approach_um) <= _LEVEL_TRAVEL_UM else None
        if (back_um := self._run_up_um(target_um)).any():
            self._drive_xy(from_um, before_um := rig.clip(*(target_um - back_um).tolist()))
            from_um = before_um
        self._drive_xy(from_um, target_um, level_um)
        self.clock.sleep(rig.stage.settle_ms / 1000 + self.ringing_s)
        if z_um is not None and approach_um > _LEVEL_TRAVEL_UM:
            self.focus(z_um)

    def set_off(self, x_um: float, y_um: float) -> None:
        """Start toward a place nearby, where that takes one level move. `move` finishes it."""
        rig, to_um, from_um = self.rig, (x_um, y_um), self._xy_target_um
        near = math.dist(from_um, to_um) < _NEAR_UM and rig.reaches(*to_um)
        if (
            near
            and rig.slide.slot_at(*from_um) == rig.slide.slot_at(*to_um)
            and not self._run_up_um(to_um).any()
        ):
            with blaming(self._labels.xy_stage):
                self._core.setXYPosition(self._labels.xy_stage, *to_um)
            self._xy_target_um = self._under_way = to_um

    def focus(self, z_um: float) -> None:
        """Always finish by moving toward the slide, so that backlash is the same every time."""
        self._check_height(z_um)
        focus, last_um = self.rig.focus, self._z_target_um
        if z_um == last_um and self._z_seated and abs(self.z_um() - z_um) <= focus.tolerance_um:
            return
        backing = last_um is None or (z_um - last_um) * focus.toward_slide < 0
        if backing and focus.overshoot_um and self._labels.focus not in self.self_correcting:
            self._drive_z(focus.clip(z_um - focus.overshoot_um * focus.toward_slide))
        self._drive_z(z_um)
        self.clock.sleep(focus.settle_ms / 1000)
        self._z_seated = True

    def retract(self) -> None:
        self._drive_z(self.rig.focus.retract_um)
        self._arrive()

    def ask(self, chore: Chore) -> None:
        """Have a person do something, with the objective clear of the slide."""
        self.retract()
        self._turned_by_hand = None  # they may swing the objective aside
        asked_s = self.clock.now_s()
        try:
            self.hands(chore)
        finally:
            self.prompts_s += self.clock.now_s() - asked_s

    def select(self, objective: Objective) -> None:
        """Retract, verify it, then turn the turret."""
        if self.slide_is_oiled and objective.immersion != "oil":
            raise DeviceError(f"Refused to bring the dry {objective.label} over an oiled slide.")
        self.retract()
        label, turret = objective.label, self._labels.turret
        if turret:
            with blaming(turret):
                if self._core.getStateLabel(turret) != label:
                    self._core.setStateLabel(turret, label)
            self._wait(turret, f"turn to {label}", lambda: self.objective() == objective)
        elif self.objective() != objective:
            self.ask(Chore("objective", f"Turn the {label} objective into place.", label))
            self._turned_by_hand = label
        self.camera.look_through(objective)

    def light_up(self) -> None:
        """Return once the light is steady. A lamp without a switch is asked for only if dark."""
        if self._lit:
            return
        half_s, camera = self.rig.timing.lamp_warmup_ms / 2000, self.camera
        if self._labels.lamp:
            self._switch(self._labels.lamp, True)
        elif camera.take().max() < 2 * DARK_DN:
            self.ask(Chore("lamp", "Switch the lamp on."))
        self.clock.sleep(half_s)
        deadline_s, seen_dn = self.clock.now_s() + _LONGEST_WARM_UP_S, [camera.brightness_dn()]
        while len(seen_dn) < 2 or seen_dn[-1] > (1 + _STEADY_SHARE) * seen_dn[-2] + 0.05:
            if self.clock.now_s() > deadline_s:
                raise DeviceError(f"The lamp was still brightening after {_LONGEST_WARM_UP_S} s.")
            self.clock.sleep(half_s)
            seen_dn.append(camera.brightness_dn())
        if objective := self.objective():
            camera.measure_lag(objective.exposure_ms, seen_dn[-1])
        self._lit = True

    def snap(self, meanwhile: Callable[[], None] | None = None) -> Frame:
        """`meanwhile` may begin the next move, during the readout."""
        self._arrive()
        (x_um, y_um), z_um, time_s = self.xy_um(), self.z_um(), self.clock.now_s()
        place_um = *self._xy_target_um, self._z_target_um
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
        """Work a loader or an oil dispenser, with the objective clear of the slide."""
        self.retract()
        with blaming(label):
            self._core.setState(label, state)
        self._wait(label, "finish", lambda: int(self._core.getState(label)) == state, _EXCHANGE_S)

    def park(self) -> None:
        """Leave the slide free to be taken out, and the lamp off."""
        self._turned_by_hand = None
        try:
            self.retract()
        finally:
            self.lamp_off()

    def lamp_off(self) -> None:
        self._lit = False
        if self._labels.lamp:
            self._switch(self._labels.lamp, False)

    def _arrive(self) -> None:
        if self._under_way:
            self.move(*self._under_way)

    def _run_up_um(self, target_um: Point) -> np.ndarray:
        """Each axis ends on its way up, as focus ends toward the slide."""
        needed = self._labels.xy_stage not in self.self_correcting
        return needed * self.rig.stage.overshoot_um * np.less(target_um, self._xy_target_um)

    def _switch(self, label: str, on: bool) -> None:
        with blaming(label):
            self._core.setShutterOpen(label, on)
        self._wait(label, "switch", lambda: bool(self._core.getShutterOpen(label)) == on)

    def _check_height(self, z_um: float) -> None:
        low_um, high_um = self.rig.focus.limits_um
        if not low_um <= z_um <= high_um:
            raise DeviceError(f"Refused to focus at {z_um:.1f} um, outside the limits.")

    def _drive_xy(self, from_um: Point, to_um: Point, z_um: float | None = None) -> None:
        """Focus goes to `z_um` on the way."""
        label, stage = self._labels.xy_stage, self.rig.stage
        begun, self._under_way, self._xy_target_um = self._under_way == to_um, None, to_um
        for last_try in (False, True):
            with self._trying(label, last_try):
                if last_try or not begun:
                    self._core.setXYPosition(label, *to_um)
                if z_um is not None:
                    self.focus(z_um)
                self._wait(
                    label,
                    f"reach ({to_um[0]:.0f}, {to_um[1]:.0f}) um",
                    lambda: math.dist(self.xy_um(), to_um) <= stage.tolerance_um,
                    math.dist(from_um, to_um) / stage.slowest_um_s,
                )
                self._come_to_rest()
                return

    def _come_to_rest(self) -> None:
        """A stage within its tolerance, and not busy, may still be creeping in."""
        last_um = self._xy_target_um
        for _ in range(_CREEP_POLLS):
            if math.dist(last_um, last_um := self.xy_um()) < _STILL_UM:
                return
            self.clock.sleep(_CREEP_S)

    def _drive_z(self, z_um: float) -> None:
        label, focus = self._labels.focus, self.rig.focus
        travel_s = abs(z_um - self.z_um()) / focus.slowest_um_s
        self._z_target_um, self._z_seated = z_um, False
        for last_try in (False, True):
            with self._trying(label, last_try):
                self._core.setPosition(label, z_um)
                self._wait(
                    label,
                    f"reach {z_um:.1f} um",
                    lambda: abs(self.z_um() - z_um) <= focus.tolerance_um,
                    travel_s,
                )
                return

    @contextmanager
    def _trying(self, label: str, last_try: bool) -> Iterator[None]:
        """A move that goes wrong is stopped. Targets are absolute, so it is safe to repeat."""
        try:
            with blaming(label):
                yield
        except DeviceError:
            with suppress(Exception):  # not every drive can be stopped
                self._core.stop(label)
            if last_try:
                raise
