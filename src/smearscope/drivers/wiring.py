"""Defines the tables of a rig file that say how its devices are connected."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from smearscope.frozen import Frozen, SettingsPath


class Devices(Frozen):
    """The `[devices]` table: the Micro-Manager label of each device."""

    config: SettingsPath | None = None
    camera: str
    xy_stage: str
    focus: str
    turret: str | None = None  # without one, or a lamp, the operator is asked
    lamp: str | None = None
    loader: str | None = None  # its state is the slot whose slide is on the stage, or 0
    oiler: str | None = None  # gives one drop on going from state 0 to 1
    label_camera: str | None = None


class SerialSettings(Frozen):
    """The `[serial]` table: a stage controller that Smearscope drives itself."""

    controller: Literal["prior", "asi", "grbl", "sangaboard"]
    port: str = Field(min_length=1)
    baud: PositiveInt | None = None
    axes: Literal["xyz", "xy", "z"] = "xyz"
    um_per_step: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    reply_ms: float = Field(default=1000, gt=0, le=60_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.controller == "sangaboard") != (self.um_per_step is not None):
            raise ValueError("um_per_step is needed for a Sangaboard, and for nothing else")
        return self


class UsbSettings(Frozen):
    """The `[usb_camera]` table: a camera that is read through OpenCV."""

    index: NonNegativeInt = 0
    frame_px: tuple[PositiveInt, PositiveInt]
