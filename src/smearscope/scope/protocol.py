"""The protocol file: how a slide is read, on any rig."""

from pathlib import Path

from smearscope.frozen import Frozen
from smearscope.scope.acquisition.autofocus import AutofocusSettings
from smearscope.scope.acquisition.pilot import SurveySettings
from smearscope.scope.assays.afb.settings import AfbSettings
from smearscope.scope.settings import read_toml, validate


class ScanProtocol(Frozen):
    survey: SurveySettings = SurveySettings()
    autofocus: AutofocusSettings = AutofocusSettings()
    afb: AfbSettings = AfbSettings()


def load_protocol(path: Path | None) -> ScanProtocol:
    return validate(ScanProtocol, read_toml(path), path) if path else ScanProtocol()
