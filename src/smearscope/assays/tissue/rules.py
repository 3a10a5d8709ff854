"""Review rules for tissue, which gets a count and no grade. One bacillus makes it positive."""

from pathlib import Path

from smearscope.assays.afb.rules import NOT_GRADED, BacillusRules, obstacle, ungraded
from smearscope.assays.rules import Assessment, Code, Measure, Review
from smearscope.scans.manifest import Manifest

_POSITIVE, _NEGATIVE = "AFB in tissue", "no AFB in tissue"


class TissueAssessment(Assessment):
    afb_count: int
    area_mm2: float  # of tissue read


class TissueRules(BacillusRules[TissueAssessment]):
    title = "Tissue section for acid-fast bacilli"
    test = Code("11479-3", "Microscopic observation [Identifier] in Tissue by Acid fast stain")
    specimen = Code("TISS", "Tissue")
    assessment_type = TissueAssessment
    report_section = Path(__file__).with_name("report.html")
    positive_results = _POSITIVE, NOT_GRADED
    negative_results = (_NEGATIVE,)

    def assess(self, manifest: Manifest, review: Review) -> TissueAssessment:
        findings, afb = manifest.findings, review.total()
        result = _POSITIVE if afb else _NEGATIVE
        if review.unfit or manifest.status != "complete":
            result = ungraded(afb)
        return TissueAssessment(
            result=result,
            afb_count=afb,
            area_mm2=round(findings.standard_fields * findings.standard_field_mm2, 2),
            confirmed=review.confirmed(),
            undecided=review.undecided(),
            obstacle=obstacle(review.undecided() * (result == _NEGATIVE), afb, review.confirmed()),
        )

    def wording(self, symbol: str, scale: str | None, assessment: TissueAssessment) -> str:
        if self.is_conclusive(assessment):
            return count_words(assessment.afb_count, assessment.area_mm2)
        if assessment.afb_count:
            return "AFB seen; the section was not read in full"
        return "Inadequate; scan or stain the section again"

    def tally_line(self, assessment: TissueAssessment) -> str:
        return f"{assessment.afb_count} AFB, {assessment.confirmed} confirmed"

    def measures(self, assessment: TissueAssessment) -> list[Measure]:
        return [
            Measure("AFB-COUNT", "AFB counted", assessment.afb_count),
            Measure("TISSUE-AREA", "Tissue read", assessment.area_mm2, "mm2"),
        ]


def count_words(afb: int, area_mm2: float) -> str:
    return f"{afb or 'No'} AFB in {area_mm2:.2f} mm² of tissue"
