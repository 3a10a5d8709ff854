"""Everything that crosses the daemon's sockets, as JSON."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from smearscope.drivers.hands import Prompt
from smearscope.frozen import Frozen
from smearscope.scope.assays.afb.settings import MAX_FIELDS
from smearscope.scope.batch.worklist import MAX_SLIDES, Entry
from smearscope.scope.storage.manifest import Order
from smearscope.scope.storage.slides import SlideId

PROTOCOL_VERSION = 1
MAX_COMMAND_BYTES = 2_000_000
MAX_COMMANDS_PER_S = 200
FieldCount = Annotated[int, Field(ge=1, le=MAX_FIELDS)]


class Plain(Frozen):
    command: Literal["status", "pause", "resume", "cancel", "snap", "park"]


class Start(Frozen):
    command: Literal["start"] = "start"
    slide_id: SlideId
    fields: FieldCount | None = None
    oiled: bool | None = None
    slot: PositiveInt | None = None
    sample: str | None = None
    order: Order | None = None


class StartBatch(Frozen):
    command: Literal["batch"] = "batch"
    name: str
    slides: tuple[Entry, ...] = Field(min_length=1, max_length=MAX_SLIDES)
    fields: FieldCount | None = None
    rescan: bool = False
    order: Order | None = None


class Answer(Frozen):
    command: Literal["answer"] = "answer"
    prompt_id: str


class Move(Frozen):
    command: Literal["move"] = "move"
    x_um: float
    y_um: float


class Focus(Frozen):
    command: Literal["focus"] = "focus"
    z_um: float


class Visit(Frozen):
    command: Literal["visit"] = "visit"
    scan_id: str
    field: int
    x_px: float
    y_px: float


Command = Annotated[
    Plain | Start | StartBatch | Answer | Move | Focus | Visit, Field(discriminator="command")
]


class Question(Frozen):
    prompt_id: str
    kind: Prompt
    message: str


class Line(Frozen):
    """A slide of the job. One that has been read has its scan's ID."""

    slide_id: str
    scan_id: str | None = None
    status: str = "waiting"
    grade: str | None = None


class Status(Frozen):
    protocol: int = PROTOCOL_VERSION
    state: Literal["idle", "busy", "paused", "waiting"] = "idle"
    job_id: str | None = None  # of the scan or batch under way, or the last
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
    slides: tuple[Line, ...] = ()  # those around the one under way
    loaded: tuple[str, ...] = ()  # scans whose slides were left on the stage
    simulated: bool = False
    slots: int = 0  # of the holder or the loader, where there is one
    position_um: tuple[float, float, float] | None = None


class Reply(Frozen):
    status: Status
    error: str | None = None
    kind: Literal["input", "refused", "device"] | None = None  # of the error


class Picture(Frozen):
    """Goes before an image's bytes."""

    number: int
    x_um: float
    y_um: float
    z_um: float
    frame_px: tuple[int, int]  # before any reduction
