"""The protocol file: how a slide is read, on any rig."""

from pathlib import Path
from typing import Self

from smearscope.frozen import Frozen
from smearscope.scope.acquisition.autofocus import AutofocusSettings
from smearscope.scope.acquisition.pilot import SurveySettings
from smearscope.scope.assays import ScannedAssay
from smearscope.scope.assays.afb.settings import AfbSettings
from smearscope.scope.assays.leukocytes.settings import LeukocyteSettings
from smearscope.scope.settings import read_toml, validate


class ScanProtocol(Frozen):
    assay: ScannedAssay = "afb"
    survey: SurveySettings = SurveySettings()
    autofocus: AutofocusSettings = AutofocusSettings()
    afb: AfbSettings = AfbSettings()
    leukocytes: LeukocyteSettings = LeukocyteSettings()

    def for_assay(self, assay: ScannedAssay | None) -> Self:
        return self.model_copy(update={"assay": assay or self.assay})


def load_protocol(path: Path | None) -> ScanProtocol:
    return validate(ScanProtocol, read_toml(path), path) if path else ScanProtocol()
