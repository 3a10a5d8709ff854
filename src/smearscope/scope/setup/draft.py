"""What a set-up has learnt so far, and the rig file that follows from it."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from smearscope.drivers.inventory import Inventory
from smearscope.drivers.rig import Objectives, Point, Rect
from smearscope.drivers.wiring import SerialSettings, UsbSettings
from smearscope.frozen import Frozen
from smearscope.scope.settings_files import merged
from smearscope.scope.setup.steps import STEPS, Step

# The labels of devices that no .cfg file names.
SERIAL_STAGE, SERIAL_FOCUS, USB_CAMERA = "Serial XY", "Serial Z", "USB camera"
BayerOrder = Literal["RGGB", "BGGR", "GRBG", "GBRG"]
# Cameras see from 6 to 20 mm of the objective's image. Calibration measures the true pixel size.
_USUAL_IMAGE_WIDTH_UM = 14_000
_USABLE_WORKING_DISTANCE = 0.77  # the rest allows for objectives that do not focus quite alike
_SLOW_DRIVES = {"stage": {"slowest_um_s": 30}, "focus": {"slowest_um_s": 20}}  # a Sangaboard's
_ANSWERS: dict[Step, str] = {
    "objectives": "objectives_confirmed",
    "direction": "larger_is_nearer",
    "focus": "focus_um",
    "nearest": "nearest_um",
    "clearance": "clearance_um",
    "area": "corners_um",
}


class Source(Frozen):
    """Where the devices come from."""

    config: Path | None = None
    serial: SerialSettings | None = None
    usb_camera: UsbSettings | None = None
    simulator: str | None = None  # the value of `simulator.built_from`


class Parts(Frozen):
    """The label of the device that plays each part."""

    camera: str = USB_CAMERA
    xy_stage: str = SERIAL_STAGE
    focus: str = SERIAL_FOCUS
    turret: str | None = None
    lamp: str | None = None


class Engraving(Frozen):
    """What is engraved on an objective, and its position on the turret if that has a motor."""

    position: str | None = Field(default=None, max_length=200)
    magnification: float = Field(ge=2, le=150)
    na: float = Field(ge=0.02, le=1.7)
    immersion: Literal["air", "oil"] = "air"

    @property
    def label(self) -> str:
        return self.position or f"{self.magnification:g}x"

    def table(self, sensor_width_px: int, exposure_ms: float) -> dict[str, Any]:
        """Return this objective's table in a rig file, with a rough pixel size."""
        um_per_px = _USUAL_IMAGE_WIDTH_UM / self.magnification / sensor_width_px
        return {
            "label": self.label,
            "na": self.na,
            "um_per_px": float(f"{min(max(um_per_px, 0.01), 20):.2g}"),
            "exposure_ms": exposure_ms,
            "immersion": self.immersion,
        }


class Optics(Frozen):
    """The objectives that scans will use."""

    pilot: Engraving | None = Engraving(magnification=10, na=0.25)
    detail: Engraving = Engraving(magnification=100, na=1.25, immersion="oil")
    working_distance_um: float = Field(default=130, ge=50, le=1000)  # of the detail objective

    @property
    def fitted(self) -> dict[str, Engraving]:
        return {key: each for key, each in self if isinstance(each, Engraving)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.detail.immersion == "air" and self.detail.na >= 1:
            raise ValueError("An objective with an aperture of 1 or more needs oil.")
        if self.pilot and (self.pilot.immersion == "oil" or self.pilot.na >= 1):
            raise ValueError("The low-power objective must be a dry one, with an aperture below 1.")
        if self.pilot and self.pilot.magnification >= self.detail.magnification:
            raise ValueError("The low-power objective must magnify less than the high-power one.")
        if self.pilot and self.pilot.label == self.detail.label:
            raise ValueError("The two objectives cannot be at the same position of the turret.")
        Objectives.model_validate({key: each.table(1000, 1) for key, each in self.fitted.items()})
        return self


class Draft(Frozen):
    """The answers so far. Heights and corners are in the controller's own coordinates."""

    source: Source = Source()
    inventory: Inventory | None = None
    parts: Parts = Parts()
    optics: Optics = Optics()
    objectives_confirmed: bool | None = None

    sensor_width_px: int = 1920
    bayer: BayerOrder | None = None  # of a raw camera, once its mosaic has been recognised
    bayer_is_chosen: bool = False  # by a person, so that it is not guessed again
    exposure_ms: float = 10

    larger_is_nearer: bool | None = None
    focus_um: float | None = None
    nearest_um: float | None = None
    clearance_um: float | None = None
    first_corner_um: Point | None = None
    corners_um: Rect | None = None

    position_um: tuple[float, float, float] | None = None  # where the drives were last seen
    heights_seen_um: tuple[float, ...] = ()  # the lowest and the highest, in the present count
    rig_file: Path | None = None  # once it has been written

    @property
    def next_step(self) -> Step:
        """The first step after the devices that has no answer yet."""
        unanswered = (step for step, key in _ANSWERS.items() if getattr(self, key) is None)
        return next(unanswered, "calibration")

    @property
    def toward_slide(self) -> int:
        return -1 if self.larger_is_nearer is False else 1

    @property
    def gives_rgb(self) -> bool:
        """Whether the camera's adapter gives colour by itself."""
        return self.inventory is None or self.inventory.cameras[self.parts.camera].in_colour

    @property
    def deepest_um(self) -> float | None:
        """The height past focus that the high-power objective's working distance allows."""
        if self.focus_um is None:
            return None
        depth_um = round(_USABLE_WORKING_DISTANCE * self.optics.working_distance_um)
        return round(self.focus_um + depth_um * self.toward_slide, 1)

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def at(self, position_um: tuple[float, float, float]) -> Self:
        """Return the draft with the drives seen at this position."""
        heights_um = round(position_um[2], 1), *self.heights_seen_um
        seen_um = min(heights_um), max(heights_um)
        return self.changed(position_um=position_um, heights_seen_um=seen_um)

    def without(self, first: Step, last: Step = "area") -> Self:
        """Return the draft without the answers of these steps and those between them."""
        steps = STEPS[STEPS.index(first) : STEPS.index(last) + 1]
        forgotten = {_ANSWERS[step]: None for step in steps if step in _ANSWERS}
        return self.changed(**forgotten, **({"first_corner_um": None} if "area" in steps else {}))

    def device_tables(self) -> dict[str, Any]:
        """Return the tables of the rig file that do not depend on any position."""
        source, mode = self.source, self.inventory and self.inventory.cameras[self.parts.camera]
        tables = {
            "devices": {"config": source.config and str(source.config)} | self.parts.model_dump(),
            "serial": source.serial and source.serial.model_dump(exclude_defaults=True),
            "usb_camera": source.usb_camera and source.usb_camera.model_dump(),
            "camera": {
                "pixel_type": mode and mode.pixel_type,
                # Any order shows a monochrome camera's picture, which is refused later.
                "bayer": None if self.gives_rgb else self.bayer or "RGGB",
            },
            "objectives": {
                key: each.table(self.sensor_width_px, self.exposure_ms)
                for key, each in self.optics.fitted.items()
            },
            "simulator": source.simulator and {"built_from": source.simulator},
        }
        is_slow = source.serial and source.serial.controller == "sangaboard"
        return _without_empty(merged(tables, _SLOW_DRIVES if is_slow else {}))

    def rig_tables(self) -> dict[str, Any]:
        """Return the whole rig file. Every step before the calibration must have its answer."""
        assert self.nearest_um is not None
        assert self.clearance_um is not None
        # The drive may stand as far off as it has been seen, such as where it is switched on.
        heights_um = self.clearance_um, *self.heights_seen_um
        furthest_um = min(heights_um) if self.larger_is_nearer else max(heights_um)
        focus = {
            "limits_um": sorted((furthest_um, self.nearest_um)),
            "retract_um": self.clearance_um,
            "slide_um": self.focus_um,
            "larger_is_nearer": self.larger_is_nearer,
        }
        slide = {"search_area_um": self.corners_um}
        return merged(self.device_tables(), {"focus": focus, "slide": slide})


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    """Return a table without its empty values and tables, which TOML cannot hold or need not."""
    inner = {k: _without_empty(v) if isinstance(v, dict) else v for k, v in table.items()}
    return {key: value for key, value in inner.items() if value not in (None, {})}
