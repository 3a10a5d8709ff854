"""What a person can do at the microscope during a set-up: move it, answer and mark."""

import math

from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.drivers.manual_steps import ManualStep
from smearscope.errors import FocusDirectionError, RefusedError
from smearscope.scope.setup import colour, marks, sources
from smearscope.scope.setup.devices import SetupDevices
from smearscope.scope.setup.messages import (
    Action,
    ChooseParts,
    CompareGap,
    StateGap,
    StepFocus,
    StepStage,
)
from smearscope.scope.setup.motion import GuardedMotion
from smearscope.scope.setup.steps import StepError

_LEAST_TEST_MOVE_UM = 20


def perform(devices: SetupDevices, action: Action) -> None:
    """Carry out one action on devices that are connected, and note its outcome in their draft."""
    motion = devices.motion
    assert motion
    draft, connection = devices.draft, devices.connected
    microscope, objective = connection.microscope, connection.objective()
    if isinstance(action, ChooseParts):
        _choose_parts(devices, action)
    elif isinstance(action, StateGap):
        motion.state_gap(action.gap_um)
    elif isinstance(action, StepFocus):
        motion.step_focus(draft, action.by_um)
    elif isinstance(action, StepStage):
        motion.step_stage(draft, action.by_um, _is_low_power(devices))
    elif isinstance(action, CompareGap) and action.do == "answer-direction":
        _answer_direction(devices, motion.moved_um, action.gap == "narrower")
    elif isinstance(action, CompareGap):
        _mark_clearance(devices, action.gap == "wider", motion.ends_of_travel_um())
    elif action.do == "find-exposure":
        devices.adjust_picture()
    elif action.do == "swap-red-and-blue" and draft.bayer:
        swapped = colour.swap_red_and_blue(draft.bayer)
        devices.draft = draft.changed(bayer=swapped, bayer_is_chosen=True)
        devices.adjust_picture()
    elif action.do == "turn-turret":
        _turn_turret(devices)
    elif action.do == "autofocus":
        devices.operator.progress("Looking for focus", 0, None)
        if not motion.autofocus(draft, objective, devices.operator):
            raise RefusedError(
                "No smear came into focus at the heights allowed so far. Check that the smear "
                "is under the objective. If there is still room, state the gap and try again."
            )
    elif action.do == "mark-focus":
        _mark_focus(devices)
    elif action.do == "forget-focus":
        devices.draft = draft.without("focus", "clearance")
    elif action.do == "mark-nearest":
        devices.draft = marks.mark_nearest(draft, microscope.z_um())
    elif action.do == "accept-nearest" and draft.deepest_um is not None:
        low_um, high_um = microscope.travel_um().get("z", (-math.inf, math.inf))
        devices.draft = marks.mark_nearest(draft, min(max(draft.deepest_um, low_um), high_um))
    elif action.do == "return-to-focus" and draft.focus_um is not None:
        motion.go_to_height(draft, draft.focus_um)
    elif action.do == "mark-corner":
        devices.draft = marks.mark_corner(draft, microscope.xy_um())


def _is_low_power(devices: SetupDevices) -> bool:
    """Say whether the low-power objective is in place, or should be on a manual turret."""
    microscope = devices.connected.microscope
    if (pilot := microscope.rig.objectives.pilot) is None:
        return False
    return microscope.objective() == pilot if devices.draft.parts.turret else not devices.oil.oiled


def _choose_parts(devices: SetupDevices, chosen: ChooseParts) -> None:
    before, parts = devices.draft, chosen.parts
    assert before.inventory
    sources.check_parts(before.inventory, parts, chosen.optics)
    draft = before.changed(parts=parts, optics=chosen.optics, objectives_confirmed=True)
    if (parts.xy_stage, parts.focus) != (before.parts.xy_stage, before.parts.focus):
        draft = draft.without("direction")
    if chosen.optics != before.optics:
        draft = draft.without("focus", "clearance")
    if parts != before.parts:
        devices.open(draft.changed(bayer=None, bayer_is_chosen=False))
    else:
        devices.draft = draft
        devices.adjust_picture()


def _turn_turret(devices: SetupDevices) -> None:
    """Turn to the weakest objective with no slide on the stage, since no height is safe yet."""
    microscope = devices.connected.microscope
    objective = microscope.rig.objectives.pilot or microscope.rig.objectives.detail
    message = "Take the slide off the stage, and see that the objectives have room to turn."
    microscope.ask(ManualStep("slide", message))
    microscope.slide_is_oiled = False
    microscope.select(objective)
    devices.ask_for_dry_slide()
    devices.motion = GuardedMotion(microscope)
    devices.adjust_picture()


def _answer_direction(devices: SetupDevices, moved_um: float, went_nearer: bool) -> None:
    if abs(moved_um) < _LEAST_TEST_MOVE_UM:
        raise RefusedError(
            f"Move the focus by {_LEAST_TEST_MOVE_UM} µm or more first, and watch which way "
            "it goes."
        )
    larger_is_nearer = (moved_um > 0) == went_nearer
    if larger_is_nearer == devices.draft.larger_is_nearer:
        return
    devices.draft = devices.draft.without("direction")
    answered = devices.draft.changed(larger_is_nearer=larger_is_nearer)
    if devices.connected.assumes(larger_is_nearer):
        devices.draft = answered
        return
    try:
        devices.operator.progress("Connecting", 0, None)
        devices.open(answered)
    except FocusDirectionError as error:
        raise StepError(
            "devices",
            "The focus runs the other way, according to the FocusDirection line of the "
            "configuration file or to the controller's homing. Connect again and repeat the "
            "test. If you get the same answer, correct that setting.",
        ) from error


def _mark_focus(devices: SetupDevices) -> None:
    connection = devices.connected
    microscope = connection.microscope
    if devices.draft.parts.turret and microscope.objective() is None:
        raise RefusedError("The turret is at neither of the objectives that you chose.")
    devices.adjust_picture()
    if not (devices.draft.gives_rgb or devices.draft.bayer):
        raise StepError(
            "devices",
            "The camera gives no colour. Ziehl-Neelsen bacilli are told from debris by their "
            "red, so choose a colour camera.",
        )
    camera = FocusCamera(microscope, connection.objective(), "vollath4", devices.operator)
    if not camera.at_height(microscope.z_um()).shows_smear:
        raise RefusedError(
            "The picture shows no smear. Move the stage to a stained part, and focus on it."
        )
    devices.draft = marks.mark_focus(devices.draft, microscope.z_um())


def _mark_clearance(devices: SetupDevices, is_wider: bool, ends_um: tuple[float, ...]) -> None:
    """Mark the turret's clearance, which is also the second look at the focus's direction."""
    marked = marks.mark_clearance(devices.draft, devices.connected.microscope.z_um(), ends_um)
    devices.draft = marked if is_wider else devices.draft.without("direction")
    if not is_wider:
        raise StepError(
            "direction",
            "Then the focus runs the other way than you answered. Test its direction again.",
        )
