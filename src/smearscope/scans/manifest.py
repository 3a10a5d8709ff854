"""Defines the manifest, which records one scan of any assay and never changes once written.

Paths are relative to the scan's folder, and positions are those that the stage reported.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator

from smearscope.frozen import Frozen

FORMAT_VERSION = 4
STANDARD_FIELD_MM2 = 0.02  # the unit of area, unless an assay's settings choose another
MAX_FIELDS = 10_000  # a whole smear
Status = Literal["complete", "inadequate", "failed", "cancelled"]
State = Literal["accepted", "doubtful", "rejected"]
Control = Literal["positive", "negative"]


Outlines = tuple[tuple[tuple[int, int], ...], ...]  # polygons; one inside another is a hole


class HandPlacement(Frozen):
    """Where a field that was read by hand lies, and which part of it no other field counts."""

    patch: int  # only fields of one patch have known places relative to each other
    angle_rad: float  # of its image on the slide
    counted_px: Outlines
    searched_px: Outlines = ()  # smear that adds no area, and that no other field shows better


class FieldRecord(Frozen):
    """One stored image from the detail objective, and how much of it counted."""

    number: int
    x_um: float
    y_um: float
    z_um: float
    image: str
    standard_fields: float  # 0 for a field that did not count
    fault: str | None = None  # why it did not
    source: str | None = None  # the name of the file that it was imported from
    targeted: bool = False  # taken of a candidate of the screen, and so no part of the area read
    by_hand: HandPlacement | None = None

    def place_um(
        self, x_px: float, y_px: float, frame_px: tuple[int, int], um_per_px: float
    ) -> tuple[float, float]:
        """Return where a point of this field's image lies on the slide."""
        return (
            round(self.x_um + (x_px - frame_px[0] / 2) * um_per_px, 2),
            round(self.y_um + (y_px - frame_px[1] / 2) * um_per_px, 2),
        )


class ObjectRecord(Frozen):
    """One thing that the analysis found in a field, such as a bacillus or a cell."""

    field: int
    x_px: float
    y_px: float
    box_px: tuple[float, float, float, float]
    x_um: float
    y_um: float
    kind: str
    count: int
    score: float
    state: State
    graded: bool  # lies in the area read, and so enters the density
    crop: str | None = None
    note: str | None = None
    first_score: float | None = None  # before a second look
    stack: tuple[str, ...] = ()  # the second look's planes, furthest from the slide first


class MapRecord(Frozen):
    """The low-power pictures of the whole slide."""

    image: str | None  # a survey through the detail objective gives only an overview
    overview: str
    area_um: tuple[float, float, float, float]  # what both images cover
    tiles: int
    matched_tiles: int
    heat_map: str | None = None  # of an imported whole slide


class CandidateRecord(Frozen):
    """A place that the screen picked, and what came of the visit to it."""

    x_um: float
    y_um: float
    score: float  # through the dry objective, where it only ranks
    examined: bool  # False if the place could not be found again
    object: int | None = None  # the index of what was seen there, if it was worth keeping


class ScreenRecord(Frozen):
    """The search of the whole smear through a dry objective."""

    objective: str
    readable_mm2: float  # as the map shows it
    screened_mm2: float  # the part of that which was searched in focus
    stopped_early: bool  # because the slide was plainly positive
    strips_um: tuple[tuple[float, float, float, float], ...]  # the rectangles searched
    candidates: tuple[CandidateRecord, ...] | None  # None unless they have all been visited


class Findings(Frozen):
    """The machine's conclusion. The assay's own figures, such as `afb_count`, are further keys."""

    model_config = ConfigDict(extra="allow")

    grade: str | None = None
    scale: str  # empty where the assay gives no grade
    headline: str | None = None  # such an assay's result, in words
    reason: str | None = None  # why there is no grade
    advice: tuple[str, ...] = ()  # how to make a better smear
    classes: tuple[str, ...] = ()  # that its objects may have
    standard_fields: float
    standard_field_mm2: float
    model: str
    fields: tuple[FieldRecord, ...]
    objects: tuple[ObjectRecord, ...]
    screen: ScreenRecord | None = None

    @field_validator("fields")
    @classmethod
    def _numbered_once(cls, fields: tuple[FieldRecord, ...]) -> tuple[FieldRecord, ...]:
        if len({field.number for field in fields}) < len(fields):
            raise ValueError("two fields have the same number")
        return fields


class Order(Frozen):
    """What the station knew when Start was pressed. It is stored with the scan."""

    started_by: str
    control: Control | None = None
    continues: str | None = None  # the scan whose review left too little area
    lot: str | None = None  # the stain lot in use


class Manifest(Frozen):
    """Everything that is recorded about one scan."""

    format_version: int = FORMAT_VERSION
    scan_id: str
    slide_id: str
    assay: str
    status: Status
    started_at: datetime
    finished_at: datetime
    rig_time_s: float  # prompts aside
    simulated: bool
    software: str
    rig: dict[str, Any]
    protocol: dict[str, Any]
    frame_px: tuple[int, int]
    um_per_px: float
    map: MapRecord | None
    findings: Findings
    flags: tuple[str, ...] = ()  # what a person should know before signing
    held: bool = False  # left unread, because it may not be the slide that its ID names
    batch_id: str | None = None
    slot: int | None = None
    order: Order | None = None
    lot: str | None = None  # the stain lot in use at the start, if the microscope knew of one
    source: str | None = None  # the name of the file or folder that was imported
    by_hand: bool = False  # a person moved the stage; it includes any scan that it continues
    # The scan whose folder holds the fields and the map.
    reanalysis_of: str | None = Field(default=None, pattern="^[0-9a-f-]{36}$")
