"""One set-up of a microscope, from the choice of its devices to a checked rig file."""

import math
import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from smearscope.acquisition.early_stop import NoSmearError
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.operator import Operator
from smearscope.analysis.images import encode
from smearscope.atomic_files import write_whole
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.microscope import Frame, Microscope
from smearscope.errors import (
    DeviceError,
    FocusDirectionError,
    QuestionError,
    RefusedError,
    SmearscopeError,
)
from smearscope.scans.slides import OilRecord
from smearscope.scope.rig_file import Calibration
from smearscope.scope.setup import colour, marks, saving, sources
from smearscope.scope.setup.calibrate import Calibrator
from smearscope.scope.setup.connection import UNWRITTEN, Connection, rig_of
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.messages import (
    Action,
    ChooseParts,
    CompareGap,
    Connect,
    Problem,
    SetupState,
    StateGap,
    StepFocus,
    StepStage,
    UseRigFile,
)
from smearscope.scope.setup.motion import GuardedMotion
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.steps import STEPS, Finding, Step, StepError

Examine = Callable[[Path], list[Finding]]  # runs `doctor` on a rig file
_LEAST_TEST_MOVE_UM = 20
_SAME_POSITION_UM = 5
# Each action belongs to a step, and may be taken once the steps before that one are done.
_STEP_OF: dict[str, Step] = {
    **dict.fromkeys(("search", "connect", "use-rig-file", "check-again"), "devices"),
    **dict.fromkeys(("choose-parts", "find-exposure", "swap-red-and-blue"), "objectives"),
    **dict.fromkeys(("turn-turret", "state-gap", "step-focus", "answer-direction"), "direction"),
    **dict.fromkeys(("step-stage", "autofocus", "mark-focus", "forget-focus"), "focus"),
    **dict.fromkeys(("mark-nearest", "accept-nearest"), "nearest"),
    "mark-clearance": "clearance",
    **dict.fromkeys(("return-to-focus", "mark-corner"), "area"),
    **dict.fromkeys(("calibrate", "skip-calibration"), "calibration"),
}


class SetupSession:
    """Performs a person's actions one at a time, and saves the draft after each.

    It raises no error meant for the person. Such an error becomes the state's `problem`.
    """

    def __init__(
        self,
        folder: RigFolder,
        operator: Operator,
        examine: Examine,
    ) -> None:
        self.connection: Connection | None = None
        self._folder, self._operator = folder, operator
        self._examine = examine
        self.latest_frame: Frame | None = None
        self._unchecked: tuple[Path, Path] | None = None  # a written rig file, and its zero file
        self._draft = self._saved = folder.read_draft()
        self._found = sources.search_computer(folder)
        self._oil = OilRecord(folder.data, "microscope set-up")
        if self._draft.inventory is None:
            self._oil.set(False)
        self._motion: GuardedMotion | None = None  # while the devices answer
        self._problem: Problem | None = None
        self._findings: list[Finding] = []
        self._revision = uuid.uuid4().hex
        self.state = self._describe()

    def perform(self, action: Action) -> None:
        step, self._problem = _STEP_OF[action.do], None
        self._revision = uuid.uuid4().hex
        try:
            if STEPS.index(step) > STEPS.index(self._step):
                raise StepError(self._step, "An earlier step has to be done first.")
            self._dispatch(action)
        except (SmearscopeError, OSError) as error:
            if self._motion is None or action.do in ("step-focus", "step-stage", "autofocus"):
                step = self._step
            self._report(error, step)
        self.refresh()

    def refresh(self) -> None:
        """Take a picture, note where the drives are, and bring `state` up to date."""
        try:
            if self._motion:
                frame = self._connected.microscope.snap()
                self._note_position((frame.x_um, frame.y_um, frame.z_um))
            self.state = self._describe()
        except SmearscopeError as error:
            self._disconnect()
            self._report(error, "devices")
            self.state = self._describe()
        if self._draft != self._saved:
            with suppress(OSError):  # the set-up can go on, and the rig file will name the fault
                self._folder.write_draft(self._draft)
                self._saved = self._draft

    def fail(self, message: str) -> None:
        """Let go of the devices after an unforeseen error, and say so."""
        self._disconnect()
        self._problem = Problem(step="devices", message=message)
        self.refresh()

    def close(self) -> None:
        connection, self.connection, self._motion = self.connection, None, None
        if connection:
            connection.close()

    @property
    def _step(self) -> Step:
        return self._draft.next_step if self._motion else "devices"

    @property
    def _connected(self) -> Connection:
        assert self.connection
        return self.connection

    def _dispatch(self, action: Action) -> None:
        if isinstance(action, Connect):
            self._connect(action)
        elif isinstance(action, UseRigFile):
            file, self._unchecked = sources.typed_file(action.path, ".toml"), None
            self._check_and_finish(file)
        elif action.do == "search":
            self._found = sources.search_computer(self._folder)
        elif action.do == "check-again":
            self._check_written_file()
        else:
            assert self._motion
            self._use_microscope(action, self._motion)

    def _use_microscope(self, action: Action, motion: GuardedMotion) -> None:
        draft, connection = self._draft, self._connected
        microscope, objective = connection.microscope, connection.objective()
        if isinstance(action, ChooseParts):
            self._choose_parts(action)
        elif isinstance(action, StateGap):
            motion.state_gap(action.gap_um)
        elif isinstance(action, StepFocus):
            motion.step_focus(draft, action.by_um)
        elif isinstance(action, StepStage):
            motion.step_stage(draft, action.by_um, self._is_low_power())
        elif isinstance(action, CompareGap) and action.do == "answer-direction":
            self._answer_direction(motion.moved_um, action.gap == "narrower")
        elif isinstance(action, CompareGap):
            self._mark_clearance(action.gap == "wider", motion.ends_of_travel_um())
        elif action.do == "find-exposure":
            self._adjust_picture()
        elif action.do == "swap-red-and-blue" and draft.bayer:
            swapped = colour.swap_red_and_blue(draft.bayer)
            self._draft = draft.changed(bayer=swapped, bayer_is_chosen=True)
            self._adjust_picture()
        elif action.do == "turn-turret":
            self._turn_turret()
        elif action.do == "autofocus":
            self._operator.progress("Looking for focus", 0, None)
            if not motion.autofocus(draft, objective, self._operator):
                raise RefusedError(
                    "No smear came into focus at the heights allowed so far. Check that the smear "
                    "is under the objective. If there is still room, state the gap and try again."
                )
        elif action.do == "mark-focus":
            self._mark_focus()
        elif action.do == "forget-focus":
            self._draft = draft.without("focus", "clearance")
        elif action.do == "mark-nearest":
            self._draft = marks.mark_nearest(draft, microscope.z_um())
        elif action.do == "accept-nearest" and draft.deepest_um is not None:
            low_um, high_um = microscope.travel_um().get("z", (-math.inf, math.inf))
            self._draft = marks.mark_nearest(draft, min(max(draft.deepest_um, low_um), high_um))
        elif action.do == "return-to-focus" and draft.focus_um is not None:
            motion.go_to_height(draft, draft.focus_um)
        elif action.do == "mark-corner":
            self._draft = marks.mark_corner(draft, microscope.xy_um())
        elif action.do == "calibrate":
            self._calibrate()
        elif action.do == "skip-calibration":
            self._use_marked_limits()
            self._save(None)

    def _is_low_power(self) -> bool:
        """Say whether the low-power objective is in place, or should be on a manual turret."""
        microscope = self._connected.microscope
        if (pilot := microscope.rig.objectives.pilot) is None:
            return False
        return microscope.objective() == pilot if self._draft.parts.turret else not self._oil.oiled

    def _connect(self, asked: Connect) -> None:
        source = sources.checked_source(asked)
        self._operator.progress("Connecting", 0, None)
        self._unchecked, self._findings, self.latest_frame = None, [], None
        self._disconnect()
        if self.connection is None or self.connection.source != source:
            self.close()
            self.connection = Connection(source, self._folder, self._operator, self._note_frame)
        inventory = self.connection.inventory()
        if (source, inventory) != (self._draft.source, self._draft.inventory):
            parts = sources.guess_parts(inventory)
            optics = sources.guess_optics(inventory.turrets.get(parts.turret or "", ()))
            self._draft = Draft(source=source, inventory=inventory, parts=parts, optics=optics)
        try:
            self._open(self._draft)
        except FocusDirectionError:  # the .cfg file has been changed since the person answered
            self._open(self._draft.without("direction"))

    def _open(self, draft: Draft) -> None:
        """Connect a draft's parts. Its marks are kept only if the drives read as they last did."""
        self._motion = None
        self._connected.open(draft)
        microscope = self._connected.microscope
        microscope.slide_is_oiled = self._oil.oiled
        position_um = (*microscope.xy_um(), microscope.z_um())
        moved = (
            not draft.position_um or math.dist(draft.position_um, position_um) > _SAME_POSITION_UM
        )
        if moved and draft.focus_um is not None:
            self._problem = Problem(
                step="focus",
                message="The drives are not where they were left, so the heights and the area "
                "have to be marked again.",
            )
        if moved:
            draft = draft.without("focus").changed(heights_seen_um=())
        self._draft = draft.at(position_um)
        self._motion = GuardedMotion(microscope)
        self._adjust_picture()

    def _disconnect(self) -> None:
        self._motion = None
        if self.connection:
            self.connection.instrument.disconnect()

    def _adjust_picture(self) -> None:
        self._operator.progress("Finding the exposure", 0, None)
        self._draft = self._connected.adjust_picture(self._draft)

    def _choose_parts(self, chosen: ChooseParts) -> None:
        before, parts = self._draft, chosen.parts
        assert before.inventory
        sources.check_parts(before.inventory, parts, chosen.optics)
        draft = before.changed(parts=parts, optics=chosen.optics, objectives_confirmed=True)
        if (parts.xy_stage, parts.focus) != (before.parts.xy_stage, before.parts.focus):
            draft = draft.without("direction")
        if chosen.optics != before.optics:
            draft = draft.without("focus", "clearance")
        if parts != before.parts:
            self._open(draft.changed(bayer=None, bayer_is_chosen=False))
        else:
            self._draft = draft
            self._adjust_picture()

    def _turn_turret(self) -> None:
        """Turn to the weakest objective with no slide on the stage, since no height is safe yet."""
        microscope = self._connected.microscope
        objective = microscope.rig.objectives.pilot or microscope.rig.objectives.detail
        message = "Take the slide off the stage, and see that the objectives have room to turn."
        microscope.ask(ManualStep("slide", message))
        microscope.slide_is_oiled = False
        microscope.select(objective)
        self._ask_for_dry_slide()
        self._motion = GuardedMotion(microscope)
        self._adjust_picture()

    def _ask_for_dry_slide(self) -> None:
        instrument, microscope = self._connected.instrument, self._connected.microscope
        microscope.ask(ManualStep("slide", "Put a stained slide with no oil on it on the stage."))
        if self._oil.oiled:
            instrument.note_loaded_slide(f"set-up {self._revision}", None, None)
        self._oil.set(False)
        microscope.slide_is_oiled = False

    def _answer_direction(self, moved_um: float, went_nearer: bool) -> None:
        if abs(moved_um) < _LEAST_TEST_MOVE_UM:
            raise RefusedError(
                f"Move the focus by {_LEAST_TEST_MOVE_UM} µm or more first, and watch which way "
                "it goes."
            )
        larger_is_nearer = (moved_um > 0) == went_nearer
        if larger_is_nearer == self._draft.larger_is_nearer:
            return
        self._draft = self._draft.without("direction")
        answered = self._draft.changed(larger_is_nearer=larger_is_nearer)
        if self._connected.assumes(larger_is_nearer):
            self._draft = answered
            return
        try:
            self._operator.progress("Connecting", 0, None)
            self._open(answered)
        except FocusDirectionError as error:
            raise StepError(
                "devices",
                "The focus runs the other way, according to the FocusDirection line of the "
                "configuration file or to the controller's homing. Connect again and repeat the "
                "test. If you get the same answer, correct that setting.",
            ) from error

    def _mark_focus(self) -> None:
        connection = self._connected
        microscope = connection.microscope
        if self._draft.parts.turret and microscope.objective() is None:
            raise RefusedError("The turret is at neither of the objectives that you chose.")
        self._adjust_picture()
        if not (self._draft.gives_rgb or self._draft.bayer):
            raise StepError(
                "devices",
                "The camera gives no colour. Ziehl-Neelsen bacilli are told from debris by their "
                "red, so choose a colour camera.",
            )
        camera = FocusCamera(microscope, connection.objective(), "vollath4", self._operator)
        if not camera.at_height(microscope.z_um()).shows_smear:
            raise RefusedError(
                "The picture shows no smear. Move the stage to a stained part, and focus on it."
            )
        self._draft = marks.mark_focus(self._draft, microscope.z_um())

    def _mark_clearance(self, is_wider: bool, ends_um: tuple[float, ...]) -> None:
        """Mark the turret's clearance, which is also the second look at the focus's direction."""
        marked = marks.mark_clearance(self._draft, self._connected.microscope.z_um(), ends_um)
        self._draft = marked if is_wider else self._draft.without("direction")
        if not is_wider:
            raise StepError(
                "direction",
                "Then the focus runs the other way than you answered. Test its direction again.",
            )

    def _calibrate(self) -> None:
        draft, microscope = self._draft, self._use_marked_limits()
        try:
            if self._oil.oiled and draft.optics.pilot:
                self._ask_for_dry_slide()
            calibration = Calibrator(microscope, self._oil, self._operator).run()
            saving.check_magnifications(draft, calibration)
        except SmearscopeError as error:
            self._report(error, "devices" if isinstance(error, DeviceError) else "calibration")
            self._adjust_picture()  # which goes back to the provisional rig, with the lamp on
        else:
            self._save(calibration)

    def _use_marked_limits(self) -> Microscope:
        microscope = self._connected.microscope
        microscope.configure(rig_of(self._draft.rig_tables()))
        # A knob without an encoder may have been turned since, so the camera checks the marks.
        microscope.zero.doubt("focus")
        return microscope

    def _save(self, calibration: Calibration | None) -> None:
        microscope = self._connected.microscope
        file = self._draft.rig_file or self._folder.new_rig_file()
        try:
            microscope.park()
            saving.write_rig_file(file, self._draft, calibration)
        finally:
            self._connected.apply(self._draft)
        self._draft = self._draft.changed(rig_file=file)
        self._note_position((*microscope.xy_um(), microscope.z_um()))
        self._unchecked = file, self._connected.lasting_zero_file
        self._check_written_file()

    def _check_written_file(self) -> None:
        if self._unchecked is None:
            raise RefusedError("No rig file is waiting to be checked.")
        self.close()
        file, zero_file = self._unchecked
        with saving.zero_handed_over(self._folder.draft_zero_file, zero_file):
            self._check_and_finish(file)

    def _check_and_finish(self, file: Path) -> None:
        """Run `doctor` on a rig file, and make it the connected one if nothing is wrong."""
        self.close()
        self._operator.progress("Checking the microscope", 0, None)
        self._findings = self._examine(file)
        if problem := next((each for each in self._findings if each.state == "problem"), None):
            raise StepError("devices", problem.message)
        self._operator.check()
        self._folder.connect(file, self._findings)
        self._draft = Draft()  # so that nothing can write to that file again

    def _report(self, error: Exception, step: Step) -> None:
        """Show an error with the frame that it met, and the step that mends it."""
        if isinstance(error, StepError):
            step = error.step
        elif isinstance(error, NoSmearError):
            step = "focus"
        has_frame = False
        with suppress(OSError):
            if frame := self.latest_frame:
                write_whole(self._folder.problem_frame_file, encode(frame.pixels, ".jpg"))
                has_frame = True
        message = re.sub(rf"^({UNWRITTEN}: )?(devices\.\w+: )?", "", str(error))[:2000]
        question = error.topic if isinstance(error, QuestionError) else None
        self._problem = Problem(step=step, message=message, question=question, has_frame=has_frame)

    def _note_frame(self, frame: Frame) -> None:
        self.latest_frame = frame

    def _note_position(self, position_um: tuple[float, float, float]) -> None:
        before_um = self._draft.position_um
        if before_um is None or math.dist(before_um, position_um) > 1:
            self._draft = self._draft.at(position_um)

    def _describe(self) -> SetupState:
        state = SetupState(
            revision=self._revision,
            step=self._step,
            draft=self._draft,
            found=self._found,
            problem=self._problem,
            findings=tuple(self._findings),
            can_check_again=self._unchecked is not None,
            deepest_um=self._draft.deepest_um,
        )
        if self._motion is None:
            return state
        objective = self._connected.microscope.objective()
        simulation = self._connected.instrument.simulation
        live = {
            "objective": objective.label if objective else None,
            "focus_range_um": self._motion.focus_range_um(self._draft),
            "focus_moved_um": self._motion.moved_um,
            "simulated_gap_um": round(simulation.bench.gap_um(), -1) if simulation else None,
        }
        return state.model_copy(update=live)
