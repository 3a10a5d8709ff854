"""When a sputum smear has been read enough, and what it then amounts to."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from smearscope.acquisition.autofocus import Autofocus, Miss
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.reader import SlideReader, field_record
from smearscope.analysis import overlay
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.sampling import plan_runs
from smearscope.analysis.smear_map import SmearMap
from smearscope.assays.afb import conclusion, grading
from smearscope.assays.afb.conclusion import HEAVY
from smearscope.assays.afb.second_look import SecondLook
from smearscope.assays.afb.settings import AfbSettings
from smearscope.assays.field_log import FieldLog
from smearscope.assays.rules import Rules
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Rig
from smearscope.scans.folder import MOST_CROPS, ScanFolder
from smearscope.scans.manifest import Findings

_CHECK_EVERY_FIELDS = 25
_FOCUS_TRIAL_VISITS = 20
_FAIR_TRIAL_VISITS = 60
_LEAST_YIELD = 0.15  # below this share of useful visits, a slide is given up


class SputumReader(SlideReader):
    def __init__(
        self,
        settings: AfbSettings,
        detector: Detector,
        rig: Rig,
        frame_px: tuple[int, int],
        folder: ScanFolder,
        fields: int | None = None,
    ) -> None:
        """`fields` reads that many standard fields, with no early stop."""
        self._settings = settings
        self.compact_images = settings.compact_images
        self._detector = detector
        self._folder = folder
        self._goal_fields = fields or settings.fields_for_negative
        self._stop_early = settings.stop_early and fields is None
        self._area_um = rig.slide.search_area_um
        self._um_per_px = um_per_px = rig.objectives.detail.um_per_px
        width_px, height_px = frame_px
        self._frame_um = width_px * um_per_px, height_px * um_per_px
        self._field_log = FieldLog(
            frame_px, um_per_px, settings.standard_field_mm2, detector.doubt_score
        )
        self._misses: Counter[str] = Counter()
        self._mapped = False
        self._afb_so_far = self._crops = 0

    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        self._mapped = not smear_map.coarse
        return plan_runs(self._area_um, self._frame_um, self._settings.run_fields, smear_map)

    def analyse(self, field: Frame) -> None:
        objects, known = self._field_log.objects, len(self._field_log.objects)
        seen = self._detector.examine(field.pixels, self._um_per_px, check_scale=False)
        self._field_log.add(field_record(field), *seen)
        for index, each in enumerate(objects[known:], known):
            self._afb_so_far += each.count * (each.state == "accepted")
            if self._crops < MOST_CROPS:
                self._crops += 1
                side_px = round(Rules.crop_um / self._um_per_px)
                pixels = overlay.crop(field.pixels, each.x_px, each.y_px, side_px)
                name = self._folder.save_crop(index, pixels)
                objects[index] = each.model_copy(update={"crop": name})
        self._folder.log_field(self._field_log.fields[-1], objects[known:])

    def missed(self, why: Miss) -> None:
        self._misses[why] += 1

    def visits_wanted(self) -> int:
        self._reject_dust()
        tally = conclusion.tally_of(self._field_log.fields, self._field_log.objects)
        self._afb_so_far = tally.afb
        if self._stop_early and grading.grade(tally, self._goal_fields) in HEAVY:
            return 0
        faults, visits = conclusion.faults_of(self._field_log.fields, self._true_misses())
        barren = visits - faults.total() < _LEAST_YIELD * visits
        if visits >= _FOCUS_TRIAL_VISITS and not self._field_log.fields:
            return 0
        if visits >= _FAIR_TRIAL_VISITS and (barren or conclusion.is_misstained(faults, visits)):
            return 0
        marks = [grading.MINIMUM_FIELDS[grade] for grade in HEAVY if self._stop_early]
        marks = [mark for mark in marks if mark > tally.standard_fields + grading.ROUNDING]
        next_mark = min(*marks, self._goal_fields, tally.standard_fields + _CHECK_EVERY_FIELDS)
        per_frame = math.prod(self._frame_um) / (self._settings.standard_field_mm2 * 1e6)
        return max(math.ceil((next_mark - tally.standard_fields - grading.ROUNDING) / per_frame), 0)

    def progress(self) -> tuple[float, float, str]:
        read = sum(field.standard_fields for field in self._field_log.fields)
        return read, self._goal_fields, f"{self._afb_so_far} AFB so far"

    def revisit(self, autofocus: Autofocus, operator: Operator) -> None:
        """Look again if the result hangs on a few objects, strongest first."""
        self._reject_dust()
        objects, most = self._field_log.objects, self._settings.second_looks
        if sum(each.state == "accepted" for each in objects) > most:
            return
        standing = [index for index, each in enumerate(objects) if each.state != "rejected"]
        chosen = sorted(standing, key=lambda index: -objects[index].score)[:most]
        chosen.sort(key=lambda index: objects[index].x_um)  # one pass along the smear
        fields = {field.number: field for field in self._field_log.fields}
        look = SecondLook(autofocus, self._detector, self._folder)
        for done, index in enumerate(chosen, 1):
            objects[index] = look(f"{index:06}", objects[index], fields[objects[index].field])
            operator.progress("Taking a second look", done, len(chosen))

    def conclude(self) -> Findings:
        self._reject_dust()
        read, field_mm2 = (
            (self._field_log.fields, self._field_log.objects),
            self._settings.standard_field_mm2,
        )
        return conclusion.conclude(
            *read, self._true_misses(), self._goal_fields, field_mm2, self._detector.version
        )

    def _reject_dust(self) -> None:
        for crop in self._field_log.reject_dust():
            (self._folder.path / crop).unlink()
            self._crops -= 1

    def _true_misses(self) -> Counter[str]:
        misses = self._misses.copy()
        # On a coarse map the smear is found by trial, and bare glass is no fault of the smear's.
        if not self._mapped and misses["empty"] < 10 * len(self._field_log.fields) + 100:
            del misses["empty"]
        return misses
