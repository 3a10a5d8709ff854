"""What a person asks of a set-up, and what the set-up shows them."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from smearscope.drivers.wiring import SerialSettings, UsbSettings
from smearscope.frozen import Frozen
from smearscope.scope.setup.draft import Draft, Optics, Parts
from smearscope.scope.setup.steps import Finding, Step

MAX_FOCUS_STEP_UM, MAX_STAGE_STEP_UM = 100, 5000
TypedPath = Annotated[str, Field(min_length=1, max_length=1000)]
StageStep = Annotated[float, Field(ge=-MAX_STAGE_STEP_UM, le=MAX_STAGE_STEP_UM)]


class SimpleAction(Frozen):
    """An action that needs no details."""

    do: Literal[
        "search",
        "find-exposure",
        "swap-red-and-blue",
        "turn-turret",
        "autofocus",
        "mark-focus",
        "forget-focus",
        "mark-nearest",
        "accept-nearest",
        "return-to-focus",
        "mark-corner",
        "calibrate",
        "skip-calibration",
        "check-again",
    ]


class Connect(Frozen):
    """Open these devices and show their picture."""

    do: Literal["connect"]
    config: TypedPath | None = None  # a .cfg file, a simulated rig file, or "practice"
    serial: SerialSettings | None = None
    usb_camera: UsbSettings | None = None
    may_home: bool = False  # the person agrees that a drive moves to its home as it connects


class UseRigFile(Frozen):
    """Check a rig file that exists already, and use it in place of a set-up."""

    do: Literal["use-rig-file"]
    path: TypedPath


class ChooseParts(Frozen):
    """Say which device plays each part, and which objectives are fitted."""

    do: Literal["choose-parts"]
    parts: Parts
    optics: Optics


class StateGap(Frozen):
    """Say that the objective is at least this far from the slide now."""

    do: Literal["state-gap"]
    gap_um: float = Field(ge=100, le=2000)


class StepFocus(Frozen):
    """Move the focus by a distance in the drive's own count."""

    do: Literal["step-focus"]
    by_um: float = Field(ge=-MAX_FOCUS_STEP_UM, le=MAX_FOCUS_STEP_UM)


class StepStage(Frozen):
    """Move the stage by a distance along its own x and y."""

    do: Literal["step-stage"]
    by_um: tuple[StageStep, StageStep]


class CompareGap(Frozen):
    """Say how the gap has changed: in the latest focus steps, or since the smear was in focus."""

    do: Literal["answer-direction", "mark-clearance"]
    gap: Literal["wider", "narrower"]


Action = Annotated[
    SimpleAction
    | Connect
    | UseRigFile
    | ChooseParts
    | StateGap
    | StepFocus
    | StepStage
    | CompareGap,
    Field(discriminator="do"),
]


class Found(Frozen):
    """What is on this computer that a microscope could be made of."""

    configs: tuple[Path, ...] = ()
    ports: dict[str, str] = Field(default_factory=dict)  # with what is plugged into each
    usb_cameras: tuple[UsbSettings, ...] = ()
    rig_files: tuple[Path, ...] = ()  # those of earlier set-ups


class Problem(Frozen):
    """Why the latest action failed, and the step at which to mend it."""

    step: Step
    message: str
    question: str | None = None  # "homing", if `Connect.may_home` is needed
    has_frame: bool = False  # the frame that was in view has been saved


class SetupState(Frozen):
    """All that a page needs to show a set-up."""

    revision: str  # changes with each action, and must be quoted by the next
    step: Step
    draft: Draft
    found: Found
    problem: Problem | None
    findings: tuple[Finding, ...]
    can_check_again: bool  # a rig file has been written, and `doctor` found a problem
    objective: str | None = None  # the label of the one in place, if it is one of those fitted
    focus_range_um: tuple[float, float] | None = None  # where the focus may go now
    focus_moved_um: float = 0  # by the latest steps in one direction
    deepest_um: float | None = None  # the suggested nearest safe height
    simulated_gap_um: float | None = None  # what a person would see at a real microscope
