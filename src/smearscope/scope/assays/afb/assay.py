"""When a sputum smear has been read enough, and what it then amounts to."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from smearscope.analysis import grading
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.verdict import any_is_real
from smearscope.analysis.sampling import plan_runs
from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Rig
from smearscope.scope.acquisition.autofocus import Autofocus, Miss
from smearscope.scope.acquisition.operator import Operator
from smearscope.scope.assays.afb import advice
from smearscope.scope.assays.afb.ledger import Ledger
from smearscope.scope.assays.afb.second_look import SecondLook
from smearscope.scope.assays.afb.settings import AfbSettings
from smearscope.scope.storage.folder import ScanFolder
from smearscope.scope.storage.manifest import Findings

_HEAVY: tuple[grading.Grade, ...] = ("3+", "2+")
_CHECK_EVERY_FIELDS = 25
_FOCUS_TRIAL_VISITS = 20
_FAIR_TRIAL_VISITS = 60
_TOO_WEAK_ALONE = {"state": "doubtful", "note": "Not clear enough to make the slide positive."}
_LEAST_YIELD = 0.15  # below this share of useful visits, a slide is given up


class AfbAssay:
    name = "afb"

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
        self._detector = detector
        self._folder = folder
        self._goal_fields = fields or settings.fields_for_negative
        self._stop_early = settings.stop_early and fields is None
        self._area_um = rig.slide.search_area_um
        um_per_px = rig.objectives.detail.um_per_px
        width_px, height_px = frame_px
        self._frame_um = width_px * um_per_px, height_px * um_per_px
        self._ledger = Ledger(detector, folder, um_per_px, settings.standard_field_mm2 * 1e6)
        self._misses: Counter[str] = Counter()
        self._mapped = False
        self._afb_so_far = 0

    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        self._mapped = not smear_map.coarse
        return plan_runs(self._area_um, self._frame_um, self._settings.run_fields, smear_map)

    def analyse(self, field: Frame) -> None:
        known = len(self._ledger.objects)
        self._ledger.add(field)
        self._afb_so_far += sum(
            o.count for o in self._ledger.objects[known:] if o.state == "accepted"
        )

    def missed(self, why: Miss) -> None:
        self._misses[why] += 1

    def visits_wanted(self) -> int:
        self._ledger.reject_dust()
        tally = self._ledger.tally()
        self._afb_so_far = tally.afb
        if self._stop_early and grading.grade(tally, self._goal_fields) in _HEAVY:
            return 0
        faults, visits = self._faults()
        barren = visits - faults.total() < _LEAST_YIELD * visits
        if visits >= _FOCUS_TRIAL_VISITS and not self._ledger.fields:
            return 0
        if visits >= _FAIR_TRIAL_VISITS and (barren or self._is_misstained()):
            return 0
        marks = [grading.MINIMUM_FIELDS[grade] for grade in _HEAVY if self._stop_early]
        marks = [mark for mark in marks if mark > tally.standard_fields + grading.ROUNDING]
        next_mark = min(*marks, self._goal_fields, tally.standard_fields + _CHECK_EVERY_FIELDS)
        per_frame = math.prod(self._frame_um) / (self._settings.standard_field_mm2 * 1e6)
        return max(math.ceil((next_mark - tally.standard_fields - grading.ROUNDING) / per_frame), 0)

    def progress(self) -> tuple[float, float, str]:
        read = sum(field.standard_fields for field in self._ledger.fields)
        return read, self._goal_fields, f"{self._afb_so_far} AFB so far"

    def revisit(self, autofocus: Autofocus, operator: Operator) -> None:
        """Look again if the result hangs on a few objects, strongest first."""
        self._ledger.reject_dust()
        objects, most = self._ledger.objects, self._settings.second_looks
        if sum(each.state == "accepted" for each in objects) > most:
            return
        standing = [index for index, each in enumerate(objects) if each.state != "rejected"]
        chosen = sorted(standing, key=lambda index: -objects[index].score)[:most]
        chosen.sort(key=lambda index: objects[index].x_um)  # one pass along the smear
        fields = {field.number: field for field in self._ledger.fields}
        look = SecondLook(autofocus, self._detector, self._folder)
        for done, index in enumerate(chosen, 1):
            objects[index] = look(f"{index:06}", objects[index], fields[objects[index].field])
            operator.progress("Taking a second look", done, len(chosen))
        accepted = [index for index in standing if objects[index].state == "accepted"]
        # An object that could not be looked at again keeps its first verdict.
        if all(objects[index].stack for index in accepted) and not any_is_real(
            [objects[index].score for index in accepted], self._settings.lone_score
        ):
            for index in accepted:
                objects[index] = objects[index].model_copy(update=_TOO_WEAK_ALONE)

    def conclude(self) -> Findings:
        self._ledger.reject_dust()
        tally, (faults, visits) = self._ledger.tally(), self._faults()
        grade = grading.grade(tally, self._goal_fields)
        shortfall = None
        if self._is_misstained() and grade not in _HEAVY:
            grade, shortfall = None, "Most of the smear is not the colour of a Ziehl-Neelsen stain."
        elif grade is None:
            needed = grading.fields_needed(tally, self._goal_fields)
            shortfall = (
                f"Only {math.floor(tally.standard_fields)} standard fields were read, "
                f"and a result needs {needed:.0f}."
            )
        seen = [f"{tally.afb} AFB seen, not graded."] if tally.afb else []
        return Findings(
            grade=grade,
            scale=grading.SCALE,
            reason=shortfall and " ".join([shortfall, *advice.describe(faults, visits), *seen]),
            advice=advice.advise(faults, visits),
            afb_count=tally.afb,
            standard_fields=round(tally.standard_fields, 2),
            standard_field_mm2=self._settings.standard_field_mm2,
            model=self._detector.version,
            fields=tuple(self._ledger.fields),
            objects=tuple(self._ledger.objects),
        )

    def _is_misstained(self) -> bool:
        faults, visits = self._faults()
        return 2 * faults["wrong colour"] > visits - faults["empty"]

    def _faults(self) -> tuple[Counter[str], int]:
        """What spoilt fields, and how many were visited."""
        misses = self._misses.copy()
        # On a coarse map the smear is found by trial, and bare glass is no fault of the smear's.
        if not self._mapped and misses["empty"] < 10 * len(self._ledger.fields) + 100:
            del misses["empty"]
        return misses + self._ledger.faults(), misses.total() + len(self._ledger.fields)
