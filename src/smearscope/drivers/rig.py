"""The rig file: which devices make up a microscope, and how far they may go."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from smearscope.frozen import Frozen, SettingsPath

Rect = tuple[float, float, float, float]  # x0, y0, x1, y1
_LONGEST_SEARCH_UM = 80_000  # a slide is 76 mm long


class Devices(Frozen):
    config: SettingsPath | None = None  # only a simulated rig goes without
    camera: str
    xy_stage: str
    focus: str
    turret: str
    lamp: str


class Focus(Frozen):
    limits_um: tuple[float, float]
    retract_um: float
    slide_um: float
    larger_is_nearer: bool = True
    search_um: PositiveFloat = 150  # each side of slide_um
    parfocal_um: PositiveFloat = 25  # how far apart the objectives may focus
    overshoot_um: NonNegativeFloat = 1  # must exceed the backlash
    tolerance_um: PositiveFloat = 1
    settle_ms: NonNegativeFloat = 0

    @property
    def toward_slide(self) -> int:
        return 1 if self.larger_is_nearer else -1

    def clip(self, z_um: float) -> float:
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
    limits_um: Rect | None = None
    tolerance_um: PositiveFloat = 10
    settle_ms: NonNegativeFloat = 5


class SlideArea(Frozen):
    search_area_um: Rect

    @model_validator(mode="after")
    def _check(self) -> Self:
        x0, y0, x1, y1 = self.search_area_um
        if x0 >= x1 or y0 >= y1:
            raise ValueError("search_area_um must be [x0, y0, x1, y1] with x0 < x1 and y0 < y1")
        if max(x1 - x0, y1 - y0) > _LONGEST_SEARCH_UM:
            raise ValueError(f"search_area_um is longer than a slide ({_LONGEST_SEARCH_UM} um)")
        return self


class Objective(Frozen):
    label: str
    na: float = Field(ge=0.02, le=1.7)
    um_per_px: float = Field(ge=0.01, le=20)
    exposure_ms: float = Field(gt=0, le=10_000)
    immersion: Literal["air", "oil"] = "air"

    @property
    def depth_of_field_um(self) -> float:
        refractive_index = 1.515 if self.immersion == "oil" else 1
        return 0.55 * refractive_index / self.na**2


class Objectives(Frozen):
    pilot: Objective
    detail: Objective

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pilot.immersion != "air":
            raise ValueError(
                "pilot.immersion must be 'air': the slide is mapped before it is oiled"
            )
        if self.pilot.label == self.detail.label:
            raise ValueError("pilot.label and detail.label must differ")
        if self.detail.immersion == "air" and self.detail.na >= 1:
            raise ValueError('detail.na of 1 or more needs immersion = "oil"')
        return self


class Camera(Frozen):
    bit_depth: int | None = Field(default=None, ge=8, le=16)  # if the adapter overstates it


class Timing(Frozen):
    timeout_s: PositiveFloat = 5  # for any wait, on top of the time that the travel may take
    lamp_warmup_ms: NonNegativeFloat = 500


class Rig(Frozen):
    devices: Devices
    focus: Focus
    slide: SlideArea
    objectives: Objectives
    stage: Stage = Stage()
    camera: Camera = Camera()
    timing: Timing = Timing()

    @property
    def xy_limits_um(self) -> Rect:
        return self.stage.limits_um or self.slide.search_area_um

    @model_validator(mode="after")
    def _check(self) -> Self:
        x0, y0, x1, y1 = self.slide.search_area_um
        left, top, right, bottom = self.xy_limits_um
        if x0 < left or y0 < top or x1 > right or y1 > bottom:
            raise ValueError("slide.search_area_um reaches outside stage.limits_um")
        return self
