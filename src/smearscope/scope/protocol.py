"""Reads the protocol file, which says how a slide is read on any rig."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, create_model

from smearscope.acquisition.autofocus import AutofocusSettings
from smearscope.acquisition.pilot import SurveySettings
from smearscope.assays.catalogue import (
    DEFAULT_ASSAY,
    assay_named,
    installed_assays,
    scannable_assays,
)
from smearscope.assays.plugin import ScanPlan
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scope.settings_files import read_toml, validate


def _scannable(name: str) -> str:
    if name not in scannable_assays():
        raise ValueError(f"should be {' or '.join(scannable_assays())}")
    return name


class ScanProtocol(Frozen):
    """A protocol file. Each installed assay adds a table of its own."""

    assay: Annotated[str, AfterValidator(_scannable)] = DEFAULT_ASSAY
    survey: SurveySettings = SurveySettings()
    autofocus: AutofocusSettings = AutofocusSettings()

    def for_assay(self, assay: str | None) -> Self:
        """Return the protocol for another assay, if one is named."""
        try:
            return self.model_copy(update={"assay": _scannable(assay or self.assay)})
        except ValueError as error:
            raise InputError(f"The assay {error}, not {assay}.") from error

    def settings_of(self, assay: str) -> Any:
        """Return an assay's table."""
        return getattr(self, assay_named(assay).settings_table or assay)

    def plan_scan(self, fields: int | None = None) -> ScanPlan:
        """Load the assay's model, or refuse the scan before anything has moved."""
        return assay_named(self.assay).plan_scan(self.settings_of(self.assay), fields)


def load_protocol(source: Path | str | Mapping[str, Any] | None = None) -> ScanProtocol:
    """Read a protocol file, or its tables. With neither, return the defaults."""
    if isinstance(source, Path | str):
        return validate(_with_assay_tables(), read_toml(Path(source)), Path(source))
    return validate(_with_assay_tables(), dict(source or {}), Path("protocol"))


@cache
def _with_assay_tables() -> type[ScanProtocol]:
    tables: dict[str, Any] = {
        name: (assay.settings, assay.settings())
        for name, assay in installed_assays().items()
        if not assay.settings_table
    }
    return create_model("ScanProtocol", __base__=ScanProtocol, **tables)
