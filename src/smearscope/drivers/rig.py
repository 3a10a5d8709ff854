"""Defines the rig file, which says what devices a microscope has and how far they may move."""

import math
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from smearscope.drivers.wiring import Devices, SerialSettings, UsbSettings
from smearscope.frozen import Frozen

Rect = tuple[float, float, float, float]  # x0, y0, x1, y1
Point = tuple[float, float]
Gain = Annotated[float, Field(ge=1, lt=4)]
_LONGEST_SEARCH_UM = 80_000  # a slide is 76 mm long


class Focus(Frozen):
    """The `[focus]` table: the focus drive's limits, and the height at which slides lie."""

    limits_um: tuple[float, float]
    retract_um: float
    slide_um: float
    larger_is_nearer: bool = True
    search_um: PositiveFloat = 150  # each side of slide_um
    parfocal_um: PositiveFloat = 25  # how far apart the objectives may focus
    overshoot_um: NonNegativeFloat = 1  # must exceed the backlash
    tolerance_um: PositiveFloat = 1
    settle_ms: NonNegativeFloat = 0
    slowest_um_s: PositiveFloat = 50  # sets how long a move may take
    homes_itself: bool = False  # its zero outlasts a power cut

    @property
    def toward_slide(self) -> int:
        """Return the sign of a move that brings the objective nearer to the slide."""
        return 1 if self.larger_is_nearer else -1

    def is_retracted(self, z_um: float) -> bool:
        """Say whether a height is at `retract_um`, or further still from the slide."""
        return (z_um - self.retract_um) * self.toward_slide <= self.tolerance_um

    def clip(self, z_um: float) -> float:
        """Return the nearest height that is within the limits."""
        return min(max(z_um, self.limits_um[0]), self.limits_um[1])

    @model_validator(mode="after")
    def _check(self) -> Self:
        low_um, high_um = self.limits_um
        if low_um >= high_um:
            raise ValueError("limits_um must be [lowest, highest]")
        for key, z_um in (("retract_um", self.retract_um), ("slide_um", self.slide_um)):
            if self.clip(z_um) != z_um:
                raise ValueError(f"{key} = {z_um:g} lies outside limits_um")
        if (self.slide_um - self.retract_um) * self.toward_slide <= 0:
            raise ValueError(
                "retract_um must be further from the slide than slide_um; "
                "check both, and larger_is_nearer"
            )
        return self


class Stage(Frozen):
    """The `[stage]` table: the XY stage's limits and mechanics."""

    limits_um: Rect | None = None
    tolerance_um: PositiveFloat = 10
    settle_ms: NonNegativeFloat = 0
    overshoot_um: NonNegativeFloat = 0
    slowest_um_s: PositiveFloat = 500
    homes_itself: bool = False


class SlideArea(Frozen):
    """The `[slide]` table: where on the stage smears, labels and slots lie."""

    search_area_um: Rect
    slots_um: tuple[Point, ...] = Field(default=((0, 0),), min_length=1, max_length=50)
    # How far the stage moves to take a point from the objective to the label camera or the oiler.
    label_offset_um: Point = (0, 0)
    oiler_offset_um: Point = (0, 0)
    exchange_um: Point | None = None  # where slides are put on and taken off

    @property
    def middle_um(self) -> Point:
        """Return the middle of the search area."""
        x0, y0, x1, y1 = self.search_area_um
        return (x0 + x1) / 2, (y0 + y1) / 2

    @property
    def holder_um(self) -> Rect:
        """Return the rectangle around the search areas of all slots."""
        (x0, y0, x1, y1), (xs, ys) = self.search_area_um, zip(*self.slots_um, strict=True)
        return x0 + min(xs), y0 + min(ys), x1 + max(xs), y1 + max(ys)

    def slot_at(self, x_um: float, y_um: float) -> int:
        """Return the slot nearest to a position. Slots count from 1."""
        offset_um = x_um - self.middle_um[0], y_um - self.middle_um[1]
        return 1 + self.slots_um.index(min(self.slots_um, key=lambda at: math.dist(at, offset_um)))

    @model_validator(mode="after")
    def _check(self) -> Self:
        x0, y0, x1, y1 = self.search_area_um
        if x0 >= x1 or y0 >= y1:
            raise ValueError("search_area_um must be [x0, y0, x1, y1] with x0 < x1 and y0 < y1")
        if max(x1 - x0, y1 - y0) > _LONGEST_SEARCH_UM:
            raise ValueError(f"search_area_um is longer than a slide ({_LONGEST_SEARCH_UM} um)")
        for (ax, ay), (bx, by) in combinations(self.slots_um, 2):
            if abs(ax - bx) < x1 - x0 and abs(ay - by) < y1 - y0:
                raise ValueError("slots_um: the search areas of two slots overlap")
        return self


class Objective(Frozen):
    """One objective, and the camera settings to use with it."""

    label: str
    na: float = Field(ge=0.02, le=1.7)
    um_per_px: float = Field(ge=0.01, le=20)
    um_per_px_is_guess: bool = False  # then no result is given unless the stage confirms it
    exposure_ms: float = Field(gt=0, le=10_000)
    immersion: Literal["air", "oil"] = "air"
    offset_um: tuple[float, float, float] = (0, 0, 0)  # added to the pilot's, for the same view
    gain: tuple[tuple[tuple[Gain, Gain, Gain], ...], ...] = ()  # a coarse RGB flat field, by rows

    @property
    def depth_of_field_um(self) -> float:
        """Return the range of heights that looks sharp in green light."""
        refractive_index = 1.515 if self.immersion == "oil" else 1
        return 0.55 * refractive_index / self.na**2


class Objectives(Frozen):
    """The `[objectives]` tables: `pilot` maps the slide, and `detail` reads the fields."""

    pilot: Objective | None = None
    screen: Objective | None = None  # searches the whole smear before it is oiled
    detail: Objective

    @property
    def fitted(self) -> dict[str, Objective]:
        """Return the objectives that the rig has, by their keys."""
        return {key: objective for key, objective in self if objective}

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, objective in (("pilot", self.pilot), ("screen", self.screen)):
            if objective and objective.immersion != "air":
                raise ValueError(f"{key}.immersion must be 'air': it is used before oil is put on")
        for (key, objective), (other_key, other) in combinations(self.fitted.items(), 2):
            if objective.label == other.label:
                raise ValueError(f"{key}.label and {other_key}.label must differ")
        if self.screen and not self.pilot:
            raise ValueError("screen needs a pilot objective too, which finds the smear for it")
        if self.screen and (self.screen.na < 0.4 or self.screen.um_per_px > 1):
            raise ValueError(
                "screen cannot resolve bacilli: it needs an na of 0.4 or more, and a um_per_px "
                "of 1 or less"
            )
        if self.detail.immersion == "air" and self.detail.na >= 1:
            raise ValueError('detail.na of 1 or more needs immersion = "oil"')
        return self


class Camera(Frozen):
    """The `[camera]` table: how to interpret and orient the camera's frames."""

    pixel_type: str | None = None  # for the adapter's PixelType property, over the .cfg file's
    bit_depth: int | None = Field(default=None, ge=8, le=16)  # if the adapter overstates it
    bayer: Literal["RGGB", "BGGR", "GRBG", "GBRG"] | None = None  # the top left four pixels
    # Frames are mirrored left to right and then turned, so that they run with the stage.
    mirrored: bool = False
    angle_deg: float = 0  # from x toward y


class Timing(Frozen):
    """The `[timing]` table: how long to wait for devices."""

    timeout_s: PositiveFloat = 5  # for any wait, on top of the time that the travel may take
    lamp_warmup_ms: NonNegativeFloat = 500


class Rig(Frozen):
    """A whole rig file."""

    devices: Devices
    focus: Focus
    slide: SlideArea
    objectives: Objectives
    stage: Stage = Stage()
    camera: Camera = Camera()
    timing: Timing = Timing()
    serial: SerialSettings | None = None
    usb_camera: UsbSettings | None = None
    simulated: bool = False  # set by a [simulator] table, and by nothing else

    @property
    def xy_limits_um(self) -> Rect:
        """Return the rectangle that the stage may move in."""
        return self.stage.limits_um or self.slide.holder_um

    def reaches(self, x_um: float, y_um: float) -> bool:
        """Say whether a position is within the stage's limits."""
        x0, y0, x1, y1 = self.xy_limits_um
        return x0 <= x_um <= x1 and y0 <= y_um <= y1

    def clip(self, x_um: float, y_um: float) -> Point:
        """Return the nearest position that is within the stage's limits."""
        x0, y0, x1, y1 = self.xy_limits_um
        return min(max(x_um, x0), x1), min(max(y_um, y0), y1)

    def at_slot(self, slot: int) -> Self:
        """Return the same rig with its search area moved to one slot of the holder."""
        (dx, dy), (x0, y0, x1, y1) = self.slide.slots_um[slot - 1], self.slide.search_area_um
        moved = {
            "search_area_um": (x0 + dx, y0 + dy, x1 + dx, y1 + dy),
            "slots_um": tuple((x - dx, y - dy) for x, y in self.slide.slots_um),
        }
        stage = self.stage.model_copy(update={"limits_um": self.xy_limits_um})
        slide = self.slide.model_copy(update=moved)
        return self.model_copy(update={"slide": slide, "stage": stage})

    @model_validator(mode="after")
    def _check(self) -> Self:
        slide = self.slide
        x0, y0, x1, y1 = slide.holder_um
        offsets_um = {
            "search_area_um": (0, 0),
            "label_offset_um": slide.label_offset_um,
            "oiler_offset_um": slide.oiler_offset_um,
        }
        for key, (dx, dy) in offsets_um.items():
            if not (self.reaches(x0 + dx, y0 + dy) and self.reaches(x1 + dx, y1 + dy)):
                raise ValueError(f"slide.{key} reaches outside stage.limits_um")
        if slide.exchange_um and not self.reaches(*slide.exchange_um):
            raise ValueError("slide.exchange_um lies outside stage.limits_um")
        if self.devices.loader and len(slide.slots_um) > 1:
            raise ValueError("devices.loader cannot go with a holder in slide.slots_um")
        return self
