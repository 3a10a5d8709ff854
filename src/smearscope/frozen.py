"""Defines the base class of every validated setting and stored record."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Frozen(BaseModel):
    """An immutable record that refuses unknown keys, so a misspelt setting is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_stored(cls, record: object) -> Self:
        """Open a stored record. Rules for what people type may have changed, and are skipped."""
        return cls.model_validate(record, context={"stored": True})


def is_stored(info: ValidationInfo) -> bool:
    """Say whether the value being validated comes from a stored record, and not from a person."""
    return bool(info.context and info.context.get("stored"))


def _from_settings_folder(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path


SettingsPath = Annotated[Path, AfterValidator(_from_settings_folder)]
