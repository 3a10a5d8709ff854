"""One slide, from cold to a manifest. Whatever happens, the microscope ends parked."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from smearscope.analysis.smear_map import SmearMap
from smearscope.analysis.surface import FocusSurface
from smearscope.drivers.microscope import Microscope
from smearscope.drivers.rig import Objective
from smearscope.errors import SmearscopeError
from smearscope.scope.acquisition import cold_start, pilot
from smearscope.scope.acquisition.assay import Assay
from smearscope.scope.acquisition.autofocus import Autofocus, AutofocusSettings
from smearscope.scope.acquisition.detail import read_fields
from smearscope.scope.acquisition.eye import Eye
from smearscope.scope.acquisition.operator import CancelledError, Operator
from smearscope.scope.storage.folder import ScanFolder
from smearscope.scope.storage.manifest import Findings, MapRecord, Status
from smearscope.scope.storage.slides import OilRecord

_NO_SMEAR = (
    "No smear could be brought into focus. Check that the slide is loaded with the smear "
    "upward, and that the smear lies in the search area."
)


class _NoSmearError(SmearscopeError):
    pass


@dataclass(frozen=True)
class Outcome:
    status: Status
    findings: Findings
    map: MapRecord | None
    rig_time_s: float


class Scan:
    def __init__(
        self,
        microscope: Microscope,
        assay: Assay,
        folder: ScanFolder,
        oil: OilRecord,
        operator: Operator,
        survey: pilot.SurveySettings,
        autofocus: AutofocusSettings,
    ) -> None:
        self._microscope = microscope
        self._assay = assay
        self._folder = folder
        self._oil = oil
        self._operator = operator
        self._survey = survey
        self._measure = autofocus.measure
        self._surface = FocusSurface()
        self._map: Future[MapRecord] | None = None
        self._prompts_s = 0.0

    def run(self) -> Outcome:
        started_s = self._microscope.clock.now_s()
        stop: tuple[Status, str] | None = None
        with ThreadPoolExecutor(1, "map") as background:
            try:
                self._acquire(background)
            except Exception as error:
                stop = _explain(error)
            finally:
                try:
                    self._microscope.park()
                except SmearscopeError as error:
                    stop = stop if stop and stop[0] == "failed" else _explain(error)
            rig_time_s = self._microscope.clock.now_s() - started_s - self._prompts_s
        map_record = None
        try:
            with suppress(CancelledError):
                map_record = self._map.result() if self._map else None
        except Exception as error:
            stop = stop or _explain(error)
        findings = self._assay.conclude()
        if stop:
            findings = findings.model_copy(update={"grade": None, "reason": stop[1]})
        status: Status = stop[0] if stop else "inadequate" if findings.reason else "complete"
        return Outcome(status, findings, map_record, rig_time_s)

    def _acquire(self, background: ThreadPoolExecutor) -> None:
        microscope, detail = self._microscope, self._microscope.rig.objectives.detail
        microscope.slide_is_oiled = self._oil.oiled
        microscope.light(True)
        smear_map = None if microscope.slide_is_oiled else self._map_slide(background)
        if detail.immersion == "oil":
            self._ask_for_oil()
        autofocus = self._through(detail)
        if smear_map is None:
            self._operator.progress("Finding focus", 0, None)
            if not cold_start.find_focus_in_oil(autofocus):
                raise _NoSmearError(_NO_SMEAR)
        read_fields(autofocus, self._assay, smear_map, self._folder, self._operator)
        self._assay.revisit(autofocus, self._operator)

    def _map_slide(self, background: ThreadPoolExecutor) -> SmearMap:
        centres_um = pilot.tile_centres(self._microscope, self._survey)
        self._operator.progress("Finding focus", 0, None)
        autofocus = self._through(self._microscope.rig.objectives.pilot)
        if not cold_start.find_focus_dry(autofocus, centres_um):
            raise _NoSmearError(_NO_SMEAR)
        survey = pilot.survey(autofocus, centres_um, self._folder.path / "tiles", self._operator)
        self._map = background.submit(survey.write_map, self._folder, self._operator.check)
        return survey.smear_map

    def _ask_for_oil(self) -> None:
        microscope = self._microscope
        message = "Put a drop of immersion oil on the smear, without touching the slide."
        if microscope.slide_is_oiled:
            message = "This slide is recorded as oiled. Make sure that the smear has oil on it."
        microscope.retract()
        # Recorded first: the drop may have fallen though the answer never comes.
        self._oil.set(True)
        microscope.slide_is_oiled = True
        asked_s = microscope.clock.now_s()
        self._operator.confirm("oil", message)
        self._prompts_s += microscope.clock.now_s() - asked_s

    def _through(self, objective: Objective) -> Autofocus:
        self._microscope.select(objective)
        eye = Eye(self._microscope, objective, self._measure, self._operator)
        return Autofocus(eye, self._surface)


def _explain(error: Exception) -> tuple[Status, str]:
    if isinstance(error, CancelledError):
        return "cancelled", str(error)
    if isinstance(error, _NoSmearError):
        return "inadequate", str(error)
    if isinstance(error, SmearscopeError):
        return "failed", str(error)
    if isinstance(error, OSError):
        return "failed", f"The scan could not be stored: {error.strerror}."
    logging.getLogger(__name__).error("A defect stopped the scan", exc_info=error)
    return "failed", f"A defect in Smearscope stopped the scan: {error!r}"
