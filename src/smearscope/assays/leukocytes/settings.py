"""The [leukocytes] table of a protocol file."""

from typing import Literal

from pydantic import Field, PositiveFloat

from smearscope.frozen import Frozen, SettingsPath

MAX_CELLS = 1000


class Gate(Frozen):
    """The limits of area and roundness within which an object counts as a cell."""

    area_um2: tuple[PositiveFloat, PositiveFloat]
    most_roundness: float = Field(ge=1)  # perimeter² over 4π area


GATES = {
    "leukocyte": Gate(area_um2=(25, 700), most_roundness=2.5),
    "lymphgate": Gate(area_um2=(25, 130), most_roundness=1.35),
}


class LeukocyteSettings(Frozen):
    cells: int = Field(default=100, ge=10, le=MAX_CELLS)
    gate: Literal["leukocyte", "lymphgate"] | Gate = "leukocyte"
    not_leukocytes: tuple[str, ...] = ("erythroblast", "platelet")  # classes counted separately
    model: SettingsPath | None = None
