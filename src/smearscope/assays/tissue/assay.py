"""The tissue assay as a plug-in."""

from collections.abc import Mapping, Sequence
from typing import Any

from smearscope.assays.afb.assay import BacillusAssay
from smearscope.assays.afb.conclusion import tally_of
from smearscope.assays.tissue.rules import TissueRules, count_words
from smearscope.scans.manifest import FieldRecord, Findings, ObjectRecord


class TissueAssay(BacillusAssay):
    rules = TissueRules()
    settings_table = "afb"

    def conclude_images(
        self,
        protocol: Mapping[str, Any],
        fields: Sequence[FieldRecord],
        objects: Sequence[ObjectRecord],
        areas_mm2: Mapping[Any, float],
        model: str,
    ) -> Findings:
        from smearscope.analysis.sections.section import inadequate_reason

        findings = super().conclude_images(protocol, fields, objects, areas_mm2, model)
        afb = tally_of(fields, objects).afb
        area_mm2 = findings.standard_fields * findings.standard_field_mm2
        changes = {"grade": None, "scale": "", "advice": (), "reason": None}
        if reason := inadequate_reason(dict(areas_mm2)) or (
            not area_mm2 and "No tissue was found."
        ):
            changes["reason"] = reason + (f" AFB seen: {afb}." if afb else "")
        else:
            changes["headline"] = count_words(afb, area_mm2)
        return findings.model_copy(update=changes)
