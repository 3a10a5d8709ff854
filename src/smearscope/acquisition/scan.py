"""Scans one slide, first dry and then under oil. Each part ends with the objective retracted."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from smearscope.acquisition import cold_start, pilot
from smearscope.acquisition.autofocus import Autofocus, AutofocusSettings
from smearscope.acquisition.detail import read_fields
from smearscope.acquisition.early_stop import EarlyStop, HeldError, explain, no_smear
from smearscope.acquisition.focus_camera import FocusCamera
from smearscope.acquisition.handling import SlideHandler
from smearscope.acquisition.operator import CancelledError, Operator
from smearscope.acquisition.reader import SlideReader
from smearscope.acquisition.screening import ScreeningPass, shortfalls
from smearscope.acquisition.stage_check import StageCheck
from smearscope.analysis.smear_map import SmearMap
from smearscope.analysis.surface import FocusSurface
from smearscope.drivers.rig import Objective
from smearscope.errors import DeviceError, SmearscopeError
from smearscope.scans.folder import ScanFolder
from smearscope.scans.manifest import Findings, MapRecord
from smearscope.scans.slides import OilRecord, same_id

_UNCHECKED = "The pixel size could not be checked on this smear. The area read depends on it."
_ONLY_GUESSED = (
    "This microscope's pixel size is only a guess, and could not be checked on this smear, so the "
    "area read is unknown. Calibrate the microscope, and scan the slide again."
)
_NOT_SCREENED = "The slide was already oiled, so the whole smear could not be searched."
_NO_BARCODE = "No barcode could be read. Check that this is the right slide."


@dataclass(frozen=True)
class Outcome:
    """What a scan found, and how it ended."""

    early_stop: EarlyStop | None  # None if the scan ran its course
    findings: Findings
    map: MapRecord | None
    rig_time_s: float


class Scan:
    """The scan of one slide. Call `survey` and then `read`.

    Neither raises on a fault. The first fault is kept in `early_stop`, and later parts are skipped.
    """

    def __init__(
        self,
        handler: SlideHandler,
        reader: SlideReader,
        folder: ScanFolder,
        oil: OilRecord,
        operator: Operator,
        survey: pilot.SurveySettings,
        autofocus: AutofocusSettings,
    ) -> None:
        self.smear_map: SmearMap | None = None
        self.early_stop: EarlyStop | None = None
        self.flags: list[str] = []
        self._handler, self._microscope = handler, handler.microscope
        self._reader = reader
        self._folder = folder
        self._oil = oil
        self._operator = operator
        self._survey = survey
        self._measure = autofocus.measure
        self._surface = FocusSurface()
        self._background = ThreadPoolExecutor(1, "map")
        self._map: Future[MapRecord] | None = None
        self._screening: ScreeningPass | None = None
        self._rig_time_s = 0.0

    def survey(self) -> None:
        """Check the label and, unless the slide is oiled, map it and screen it."""
        self._run_part(self._dry_part)

    def read(self) -> Outcome:
        """Oil the slide, read its fields, and return the outcome."""
        self._run_part(self._oiled_part)
        map_record = None
        try:
            with suppress(CancelledError):
                map_record = self._map.result() if self._map else None
        except Exception as error:
            self.early_stop = self.early_stop or explain(error)
        self.close()
        findings = self._reader.conclude()
        if self._screening:
            screen = self._screening.record(self._reader.candidates())
            findings = findings.model_copy(update={"screen": screen})
            self.flags += [] if self.early_stop else shortfalls(screen)
        if self.early_stop:
            findings = findings.model_copy(
                update={"grade": None, "headline": None, "reason": self.early_stop.reason}
            )
        return Outcome(self.early_stop, findings, map_record, self._rig_time_s)

    def close(self) -> None:
        """Wait until the map has been written."""
        self._background.shutdown()

    def _run_part(self, part: Callable[[], None]) -> None:
        if self.early_stop:
            return
        microscope = self._microscope
        started_s = microscope.clock.now_s() - microscope.prompts_s
        try:
            self._operator.begin(self._oil.slide_id)
            part()
        except Exception as error:
            self.early_stop = explain(error)
        finally:
            try:
                microscope.retract()
            except SmearscopeError as error:
                self.early_stop = (
                    self.early_stop
                    if self.early_stop and self.early_stop.rig_fault
                    else explain(error)
                )
            self._rig_time_s += microscope.clock.now_s() - microscope.prompts_s - started_s

    def _dry_part(self) -> None:
        objectives, oiled = self._microscope.rig.objectives, self._oil.oiled
        if oiled and objectives.detail.immersion != "oil":
            raise HeldError("This slide is oiled, and this microscope has no oil objective.")
        self._handler.load(oiled)
        self._check_label()
        if objectives.pilot and not oiled:
            self._map_slide(self._select_objective(objectives.pilot))
        if objectives.screen and (screener := self._reader.screener(objectives.screen)):
            if self.smear_map is None:
                self.flags.append(_NOT_SCREENED)
                return
            self._screening = ScreeningPass(
                self._select_objective(objectives.screen), self.smear_map
            )
            if self._screening.run(screener, self._operator):
                self._surface.fix_shape()

    def _oiled_part(self) -> None:
        detail = self._microscope.rig.objectives.detail
        self._handler.load(self._oil.oiled)
        if detail.immersion == "oil":
            self._handler.oil(self._oil)
        autofocus = self._select_objective(detail)
        smear_map, check = (
            self.smear_map or self._sample_slide(autofocus),
            StageCheck(autofocus.focus_camera),
        )
        read_fields(autofocus, self._reader, smear_map, check, self._folder, self._operator)
        self._reader.revisit(autofocus, self._operator)
        if autofocus.sharpest:
            check.verify_still_moves(autofocus.sharpest)
            autofocus.focus_camera.retract_and_verify(autofocus.sharpest)
            if detail.um_per_px_is_guess and not check.passed:
                raise DeviceError(_ONLY_GUESSED)
            self.flags += [] if check.passed else [_UNCHECKED]

    def _check_label(self) -> None:
        slide_id = self._oil.slide_id
        barcodes = self._handler.barcodes(lambda text: same_id(text, slide_id))
        if barcodes == []:
            self.flags.append(_NO_BARCODE)
        elif barcodes and not any(same_id(each, slide_id) for each in barcodes):
            raise HeldError(f"The label on this slide reads {barcodes[0][:120]!r}.")

    def _map_slide(self, autofocus: Autofocus) -> None:
        centres_um = pilot.tile_centres(self._microscope, self._survey)
        self._operator.progress("Finding focus", 0, None)
        if not cold_start.find_focus_dry(autofocus, centres_um):
            raise no_smear(self._microscope)
        assert autofocus.sharpest
        StageCheck(autofocus.focus_camera).check_at(autofocus.sharpest)
        survey = pilot.survey(
            autofocus, centres_um, self._folder.path / "tiles", self._operator, self._reader
        )
        self._map = self._background.submit(survey.write_map, self._folder, self._operator.check)
        self.smear_map = survey.smear_map
        autofocus.focus_camera.retract_and_verify(autofocus.sharpest)

    def _sample_slide(self, autofocus: Autofocus) -> SmearMap:
        samples = cold_start.sample_slide(autofocus.focus_camera, self._operator)
        self._map = self._background.submit(_write_samples, samples, self._folder)
        self._operator.progress("Finding focus", 0, None)
        if not cold_start.find_focus_close(autofocus, samples):
            raise no_smear(self._microscope)
        return samples

    def _select_objective(self, objective: Objective) -> Autofocus:
        self._microscope.select(objective)
        self._microscope.lamp_on()
        focus_camera = FocusCamera(self._microscope, objective, self._measure, self._operator)
        cold_start.check_zero(focus_camera)
        return Autofocus(focus_camera, self._surface)


def _write_samples(samples: SmearMap, folder: ScanFolder) -> MapRecord:
    (x0, y0), (rows, columns) = samples.origin_um, samples.textured.shape
    return MapRecord(
        image=None,
        overview=folder.save_image("overview.png", samples.colour),
        area_um=(x0, y0, x0 + columns * samples.cell_um, y0 + rows * samples.cell_um),
        tiles=samples.textured.size,
        matched_tiles=0,
    )
