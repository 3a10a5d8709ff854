"""One set-up of a microscope, from the choice of its devices to a checked rig file."""

import re
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from smearscope.acquisition.early_stop import NoSmearError
from smearscope.acquisition.operator import Operator
from smearscope.analysis.images import encode
from smearscope.atomic_files import write_whole
from smearscope.drivers.microscope import Microscope
from smearscope.errors import DeviceError, QuestionError, RefusedError, SmearscopeError
from smearscope.scope.rig_file import Calibration
from smearscope.scope.setup import actions, saving, sources
from smearscope.scope.setup.calibrate import Calibrator
from smearscope.scope.setup.connection import UNWRITTEN, rig_of
from smearscope.scope.setup.devices import SetupDevices
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.messages import Action, Connect, Problem, SetupState, UseRigFile
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.steps import STEPS, Finding, Step, StepError

Examine = Callable[[Path], list[Finding]]  # runs `doctor` on a rig file
_MARK_AGAIN = Problem(
    step="focus",
    message="The drives are not where they were left, so the heights and the area have to be "
    "marked again.",
)
_MOVES = "step-focus", "step-stage", "autofocus"  # these are used in several steps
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

    def __init__(self, folder: RigFolder, operator: Operator, examine: Examine) -> None:
        self._folder, self._operator, self._examine = folder, operator, examine
        self.devices = SetupDevices(folder, operator)
        self._unchecked: tuple[Path, Path] | None = None  # a written rig file, and its zero file
        self._saved = self.devices.draft
        self._found = sources.search_computer(folder)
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
            self.devices.marks_were_dropped = False
            self._dispatch(action)
            if self.devices.marks_were_dropped:
                self._problem = _MARK_AGAIN
        except (SmearscopeError, OSError) as error:
            if self.devices.motion is None or action.do in _MOVES:
                step = self._step
            self._report(error, step)
        self.refresh()

    def refresh(self) -> None:
        """Take a picture, note where the drives are, and bring `state` up to date."""
        try:
            if self.devices.motion:
                frame = self.devices.connected.microscope.snap()
                self.devices.note_position((frame.x_um, frame.y_um, frame.z_um))
            self.state = self._describe()
        except SmearscopeError as error:
            self.devices.disconnect()
            self._report(error, "devices")
            self.state = self._describe()
        if self.devices.draft != self._saved:
            with suppress(OSError):  # the set-up can go on, and the rig file will name the fault
                self._folder.write_draft(self.devices.draft)
                self._saved = self.devices.draft

    def fail(self, message: str) -> None:
        """Let go of the devices after an unforeseen error, and say so."""
        self.devices.disconnect()
        self._problem = Problem(step="devices", message=message)
        self.refresh()

    def close(self) -> None:
        self.devices.close()

    @property
    def _step(self) -> Step:
        return self.devices.draft.next_step if self.devices.motion else "devices"

    def _dispatch(self, action: Action) -> None:
        if isinstance(action, Connect):
            self._unchecked, self._findings = None, []
            self.devices.connect(action)
        elif isinstance(action, UseRigFile):
            file, self._unchecked = sources.typed_file(action.path, ".toml"), None
            self._check_and_finish(file)
        elif action.do == "search":
            self._found = sources.search_computer(self._folder)
        elif action.do == "check-again":
            self._check_written_file()
        elif action.do == "calibrate":
            self._calibrate()
        elif action.do == "skip-calibration":
            self._use_marked_limits()
            self._save(None)
        else:
            actions.perform(self.devices, action)

    def _calibrate(self) -> None:
        draft, microscope = self.devices.draft, self._use_marked_limits()
        try:
            if self.devices.oil.oiled and draft.optics.pilot:
                self.devices.ask_for_dry_slide()
            calibration = Calibrator(microscope, self.devices.oil, self._operator).run()
            saving.check_magnifications(draft, calibration)
        except SmearscopeError as error:
            self._report(error, "devices" if isinstance(error, DeviceError) else "calibration")
            self.devices.adjust_picture()  # this restores the provisional rig and the lamp
        else:
            self._save(calibration)

    def _use_marked_limits(self) -> Microscope:
        microscope = self.devices.connected.microscope
        microscope.configure(rig_of(self.devices.draft.rig_tables()))
        # A knob without an encoder may have been turned since, so the camera checks the marks.
        microscope.zero.doubt("focus")
        return microscope

    def _save(self, calibration: Calibration | None) -> None:
        microscope = self.devices.connected.microscope
        file = self.devices.draft.rig_file or self._folder.new_rig_file()
        try:
            microscope.park()
            saving.write_rig_file(file, self.devices.draft, calibration)
        finally:
            self.devices.connected.apply(self.devices.draft)
        self.devices.draft = self.devices.draft.changed(rig_file=file)
        self.devices.note_position((*microscope.xy_um(), microscope.z_um()))
        self._unchecked = file, self.devices.connected.lasting_zero_file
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
        self.devices.draft = Draft()  # so that nothing can write to that file again

    def _report(self, error: Exception, step: Step) -> None:
        """Show an error with the frame that it met, and the step that mends it."""
        if isinstance(error, StepError):
            step = error.step
        elif isinstance(error, NoSmearError):
            step = "focus"
        has_frame = False
        with suppress(OSError):
            if frame := self.devices.latest_frame:
                write_whole(self._folder.problem_frame_file, encode(frame.pixels, ".jpg"))
                has_frame = True
        message = re.sub(rf"^({UNWRITTEN}: )?(devices\.\w+: )?", "", str(error))[:2000]
        question = error.topic if isinstance(error, QuestionError) else None
        self._problem = Problem(step=step, message=message, question=question, has_frame=has_frame)

    def _describe(self) -> SetupState:
        state = SetupState(
            revision=self._revision,
            step=self._step,
            draft=self.devices.draft,
            found=self._found,
            problem=self._problem,
            findings=tuple(self._findings),
            can_check_again=self._unchecked is not None,
            deepest_um=self.devices.draft.deepest_um,
        )
        if self.devices.motion is None:
            return state
        objective = self.devices.connected.microscope.objective()
        simulation = self.devices.connected.instrument.simulation
        live = {
            "objective": objective.label if objective else None,
            "focus_range_um": self.devices.motion.focus_range_um(self.devices.draft),
            "focus_moved_um": self.devices.motion.moved_um,
            "simulated_gap_um": round(simulation.bench.gap_um(), -1) if simulation else None,
        }
        return state.model_copy(update=live)
