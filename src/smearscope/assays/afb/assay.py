"""The sputum assay as a plug-in."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from smearscope.assays.afb import grading
from smearscope.assays.afb.conclusion import conclude, tally_of
from smearscope.assays.afb.rules import SputumRules
from smearscope.assays.afb.settings import AfbSettings
from smearscope.assays.plugin import ImageAssay, ScanPlan
from smearscope.scans.manifest import FieldRecord, Findings, ObjectRecord

if TYPE_CHECKING:
    from smearscope.analysis.bacilli.detector import Detector
    from smearscope.analysis.bacilli.jobs import Examiner


class BacillusAssay(ImageAssay):
    """What sputum and tissue share: the bacillus detector, and its settings."""

    settings = AfbSettings

    def examiner(self, settings: AfbSettings) -> "Examiner":
        from smearscope.analysis.bacilli.jobs import Examiner

        return Examiner.of(settings.model, settings.method, None, settings.detector)

    def standard_field_mm2(self, settings: AfbSettings) -> float:
        return settings.standard_field_mm2

    def conclude_images(
        self,
        protocol: Mapping[str, Any],
        fields: Sequence[FieldRecord],
        objects: Sequence[ObjectRecord],
        areas_mm2: Mapping[Any, float],
        model: str,
    ) -> Findings:
        goal_fields = protocol["fields"] or protocol["afb"]["fields_for_negative"]
        field_mm2 = protocol["afb"]["standard_field_mm2"]
        return conclude(fields, objects, Counter(), goal_fields, field_mm2, model)


class SputumAssay(BacillusAssay):
    """Reads a Ziehl-Neelsen sputum smear, and grades it."""

    label = "Sputum: AFB"
    rules = SputumRules()
    can_be_read_by_hand = True

    def fields_wanted(
        self,
        protocol: Mapping[str, Any],
        fields: Sequence[FieldRecord],
        objects: Sequence[ObjectRecord],
    ) -> float:
        tally = tally_of(fields, objects)
        return grading.fields_needed(tally, protocol["afb"]["fields_for_negative"])

    def plan_scan(self, settings: AfbSettings, fields: int | None) -> ScanPlan:
        from smearscope.analysis.screening import ScreenNetwork
        from smearscope.assays.afb.screening_reader import ScreeningReader

        if settings.screen_model:
            ScreenNetwork(settings.screen_model)  # refuses a wrong file before anything moves
        start = partial(ScreeningReader, settings, detector := _detector(settings), fields=fields)
        return ScanPlan(start, fields or settings.fields_for_negative, detector.version)


@lru_cache(2)
def _detector(settings: AfbSettings) -> "Detector":
    from smearscope.analysis.bacilli.jobs import chosen_detector

    return chosen_detector(settings.model, settings.method, settings.detector)
