"""Defines every JSON message that crosses the daemon's sockets."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from smearscope.assays.catalogue import DEFAULT_ASSAY
from smearscope.drivers.manual_steps import Prompt
from smearscope.frozen import Frozen
from smearscope.scans.manifest import MAX_FIELDS, Order
from smearscope.scans.slides import SlideId
from smearscope.scope.batch.worklist import MAX_SLIDES, Entry
from smearscope.scope.setup.messages import Action, SetupState

PROTOCOL_VERSION = 1
MAX_COMMAND_BYTES = 2_000_000
MAX_COMMANDS_PER_S = 200
FieldCount = Annotated[int, Field(ge=1, le=MAX_FIELDS)]


class Controlled(Frozen):
    """The base of every command."""

    token: str | None = Field(default=None, max_length=100)  # needed during a consultation


class SimpleCommand(Controlled):
    """A command that takes no arguments of its own."""

    command: Literal["status", "pause", "resume", "cancel", "snap", "park", "latest", "release"]
    job_id: str | None = None  # pause, resume and cancel are then refused for any other job


class _ScanOptions(Controlled):
    assay: str | None = None  # by default, the protocol file's
    fields: FieldCount | None = None
    oiled: bool | None = None
    ask_about_oil: bool = False  # refuse with a question if only the record says that it is oiled
    order: Order | None = None


class Start(_ScanOptions):
    """Starts the scan of one slide."""

    command: Literal["start"] = "start"
    slide_id: SlideId
    slot: PositiveInt | None = None
    sample: str | None = None


class StartBatch(_ScanOptions):
    """Starts a batch."""

    command: Literal["batch"] = "batch"
    name: str
    slides: tuple[Entry, ...] = Field(min_length=1, max_length=MAX_SLIDES)
    resume: bool = False
    rescan: bool = False


class Answer(Controlled):
    """Confirms a prompt."""

    command: Literal["answer"] = "answer"
    prompt_id: str


class Move(Controlled):
    """Moves the stage."""

    command: Literal["move"] = "move"
    x_um: float
    y_um: float


class Focus(Controlled):
    """Moves the focus."""

    command: Literal["focus"] = "focus"
    z_um: float


class Visit(Controlled):
    """Returns to a point in a stored field."""

    command: Literal["visit"] = "visit"
    scan_id: str
    field: int
    x_px: float
    y_px: float


class Grant(Controlled):
    """Begins a consultation, or passes or renews its token."""

    command: Literal["grant"] = "grant"
    new_token: str = Field(min_length=16, max_length=100)
    holder: str = Field(max_length=100)
    slide_id: SlideId
    slot: PositiveInt | None = None
    oiled: bool = False  # false leaves it to the record


ViewFraction = Annotated[float, Field(ge=-1, le=2)]  # a share of the view, or of one next to it


class Steering(Frozen):
    """One action of the person who steers. The last three are for a stored slide."""

    action: Literal["centre", "objective", "focus", "autofocus", "lamp", "zoom", "field", "object"]
    at: tuple[ViewFraction, ViewFraction] = (0.5, 0.5)
    by: float = Field(default=0, ge=-20, le=20)  # depths of field; for the lamp, 0 is off
    objective: Literal["pilot", "detail"] = "detail"


class Steer(Controlled):
    """Steers the microscope during a consultation."""

    command: Literal["steer"] = "steer"
    how: Steering


class SetUp(Controlled):
    """Take one action in the set-up of a microscope or, with none, only a new picture."""

    command: Literal["set-up"] = "set-up"
    action: Action | None = None
    revision: str = Field(default="", max_length=100)  # of the state that the person saw


Command = Annotated[
    SimpleCommand | Start | StartBatch | Answer | Move | Focus | Visit | Grant | Steer | SetUp,
    Field(discriminator="command"),
]


class Question(Frozen):
    """A prompt that waits for the operator."""

    prompt_id: str
    kind: Prompt
    message: str


class SlideStatus(Frozen):
    """A slide of the job. One that has been read has its scan's ID."""

    slide_id: str
    scan_id: str | None = None
    status: str = "waiting"
    grade: str | None = None
    read_earlier_at: str | None = None  # if its result is from before the batch was resumed


class Status(Frozen):
    """What the daemon is doing."""

    protocol: int = PROTOCOL_VERSION
    state: Literal["idle", "busy", "paused", "waiting"] = "idle"
    job_id: str | None = None  # of the scan or batch under way, or the last
    job_assay: str | None = None
    slide_id: str | None = None
    slides_done: int = 0
    slides_total: int = 0
    step: str = ""
    done: float = 0
    total: float | None = None
    note: str = ""
    left_s: float | None = None  # of this step, at its pace so far
    prompt: Question | None = None
    error: str | None = None  # why that job stopped early
    result: dict[str, Any] | None = None  # its latest slide's, without `fields`
    slides: tuple[SlideStatus, ...] = ()  # those around the one under way
    loaded: tuple[str, ...] = ()  # scans whose slides were left on the stage
    wipe_owed: bool = False  # the oil objective will have to be wiped before the next slide
    unfinished_batch: str | None = None  # says which batch stopped part-way
    simulated: bool = False
    assay: str = DEFAULT_ASSAY  # the default one
    slots: int = 0  # of the holder or the loader, where there is one
    controller: str | None = None  # who has the token; empty if a consultation has it for nobody
    undelivered: int = 0  # scans that a station elsewhere has yet to receive
    position_um: tuple[float, float, float] | None = None
    objectives: dict[str, str] = Field(default_factory=dict)  # their labels, by key
    objective: str | None = None  # the label of the one that took the latest frame
    can_set_up: bool = False  # the daemon serves whichever rig is connected in the browser
    setup: SetupState | None = None  # while the microscope is being connected


class Reply(Frozen):
    """The answer to any command."""

    status: Status
    error: str | None = None
    kind: Literal["input", "refused", "device"] | None = None  # of the error
    question: str | None = None  # the topic of a choice, if the refusal asks for one


class FrameHeader(Frozen):
    """Describes the image whose bytes follow it."""

    number: int
    x_um: float
    y_um: float
    z_um: float
    frame_px: tuple[int, int]  # before any reduction
    um_per_px: float | None = None
    time_s: float = 0  # of the exposure, on the daemon's monotonic clock
