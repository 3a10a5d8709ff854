"""The [afb] table of a protocol file."""

from pydantic import Field

from smearscope.analysis.bacilli.methods import Method
from smearscope.frozen import Frozen, SettingsPath
from smearscope.scans.manifest import MAX_FIELDS, STANDARD_FIELD_MM2


class AfbSettings(Frozen):
    fields_for_negative: int = Field(default=300, ge=100, le=MAX_FIELDS)
    stop_early: bool = True
    standard_field_mm2: float = Field(default=STANDARD_FIELD_MM2, ge=0.01, le=0.1)
    run_fields: int = Field(default=10, ge=1, le=100)
    second_looks: int = Field(default=30, ge=0, le=500)
    screen_candidates: int = Field(default=60, ge=0, le=500)
    screen_score: float = Field(default=0.9, gt=0, le=0.999)
    screen_model: SettingsPath | None = None
    compact_images: bool = True
    method: Method | None = None  # by default the model's, or else the network
    model: SettingsPath | None = None
    detector: str | None = None  # "module:function", in place of a method and model
