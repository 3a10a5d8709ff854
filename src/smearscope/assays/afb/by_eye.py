"""The rules for a sputum smear that a person has graded at an ordinary microscope."""

from typing import Any

from smearscope.assays.afb import grading
from smearscope.assays.afb.rules import SputumRules, result_words, ungraded
from smearscope.assays.plugin import Assay
from smearscope.assays.rules import INADEQUATE, Assessment, Measure, Review, Rules
from smearscope.scans.manifest import Control, Findings, Manifest

_SPUTUM = SputumRules()


class EyeAssessment(Assessment):
    afb_count: int | None = None  # in 100 fields, and only of a scanty


class EyeRules(Rules[EyeAssessment]):
    """The reader's grade is the result. It has no count, so it stays on the WHO scale."""

    title, test, specimen = _SPUTUM.title, _SPUTUM.test, _SPUTUM.specimen
    stain, noun, caveat = _SPUTUM.stain, _SPUTUM.noun, _SPUTUM.caveat
    positive_results, negative_results = _SPUTUM.positive_results, _SPUTUM.negative_results
    inconclusive_results = _SPUTUM.inconclusive_results
    assessment_type = EyeAssessment
    has_controls = True

    def assess(self, manifest: Manifest, review: Review) -> EyeAssessment:
        if (reading := review.reading) is None:
            return EyeAssessment(result=INADEQUATE)
        if review.unfit:  # bacilli that were seen are never reported as nothing
            return EyeAssessment(result=ungraded(int(reading.grade != "negative")))
        return EyeAssessment(result=reading.grade, afb_count=reading.afb_count)

    def on_scale(self, assessment: EyeAssessment, preferred: str) -> tuple[str, str | None]:
        return assessment.result, grading.SCALE if self.is_conclusive(assessment) else None

    def wording(self, symbol: str, scale: str | None, assessment: EyeAssessment) -> str:
        count = f"{assessment.afb_count} AFB in 100 fields"
        return result_words(symbol, scale, count)

    def tally_line(self, assessment: EyeAssessment) -> str:
        return "Read by eye"

    def measures(self, assessment: EyeAssessment) -> list[Measure]:
        if assessment.afb_count is None:
            return []
        count = Measure("AFB-COUNT", "AFB counted", assessment.afb_count)
        return [count, Measure("FIELDS", "Fields read", 100)]

    def control_passes(self, control: Control, result: str | None) -> bool:
        return _SPUTUM.control_passes(control, result)

    def figures(self, findings: Findings) -> dict[str, Any]:
        return {"afb_count": 0}  # which the JSON of every built-in assay has


class EyeAssay(Assay):
    """A reading by eye, which is typed in at the station and never scanned."""

    rules = EyeRules()
    settings_table = "afb"
