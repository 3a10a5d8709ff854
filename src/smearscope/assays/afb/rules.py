"""What a sputum smear amounts to once a person has judged it, and whether it may be signed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from smearscope.assays.afb import grading
from smearscope.assays.afb.conclusion import decide, tally_of
from smearscope.assays.rules import (
    INADEQUATE,
    Assessment,
    Code,
    Interpretation,
    Measure,
    OwnAssessment,
    PathogenLoad,
    Review,
    ReviewedObject,
    Rules,
)
from smearscope.scans.manifest import Control, Findings, Manifest, ObjectRecord

NOT_GRADED = "AFB seen, not graded"
_WORDS = {
    "negative": "No AFB seen",
    "scanty": "Scanty: {count}",
    "doubtful": "Doubtful: {count}; repeat",
    NOT_GRADED: NOT_GRADED,
    INADEQUATE: "Inadequate; repeat the smear",
}
# A full read that finds under a fifth of this many bacilli cannot be of the same smear.
_PLAINLY_POSITIVE_AFB = 10
_READS_DISAGREE = "This read found far fewer AFB than the first, and may be of another slide."


class BacillusRules(Rules[OwnAssessment]):
    """What sputum and tissue share."""

    stain = "Ziehl-Neelsen"
    noun = "bacillus", "bacilli"
    caveat = "The stain shows acid-fast bacilli (AFB) and cannot name their species."
    inconclusive_results = INADEQUATE, NOT_GRADED
    atlas_kind = "bacillus"

    def figures(self, findings: Findings) -> dict[str, Any]:
        tally = tally_of(findings.fields, findings.objects)
        words = grading.count_words(tally) if findings.scale else None
        return {"afb_count": tally.afb, "graded_afb": tally.graded_afb, "tally": words}

    def pathogen_load(self, findings: Findings) -> PathogenLoad:
        if not (afb := tally_of(findings.fields, findings.objects).afb):
            return "none"
        if findings.grade == "scanty":
            return "scanty"
        return "heavy" if afb >= max(findings.standard_fields, 1) else "moderate"


class SputumAssessment(Assessment):
    """The result of a sputum smear, with the figures that it follows from."""

    afb_count: int
    graded_afb: int  # those of them that lie in the area read
    standard_fields: float
    screened_mm2: float | None = None  # None if there is no whole-smear finding
    screen_afb: int = 0  # the bacilli that only that search found

    @property
    def tally(self) -> grading.Tally:
        return grading.Tally(
            self.standard_fields, self.graded_afb, self.afb_count - self.graded_afb
        )


class SputumRules(BacillusRules[SputumAssessment]):
    """The rules by which a sputum smear is reviewed, graded and worded."""

    title = "Sputum smear for acid-fast bacilli"
    test = Code("11477-7", "Microscopic observation [Identifier] in Sputum by Acid fast stain")
    specimen = Code("SPT", "Sputum")
    assessment_type = SputumAssessment
    report_section = Path(__file__).with_name("report.html")
    positive_results = "scanty", "1+", "2+", "3+", NOT_GRADED
    negative_results = ("negative",)
    has_controls = True

    def figures(self, findings: Findings) -> dict[str, Any]:
        found = _screen_afb(findings, [o for o in findings.objects if o.state == "accepted"])
        words = _search_words(_searched_mm2(findings), found)
        return super().figures(findings) | {"screen_afb": found, "whole_smear": words}

    def assess(self, manifest: Manifest, review: Review) -> SputumAssessment:
        earlier, fields, own_afb = review.earlier, manifest.findings.fields, review.total()
        earlier_afb = earlier.confirmed if review.unfit else earlier.counted
        # The two reads may hold the same bacilli, so the earlier ones are never added to these.
        afb, confirmed = max(own_afb, earlier_afb), max(review.confirmed(), earlier.confirmed)
        graded_afb = sum(each.count for each in review.counted_objects() if each.graded)
        tally = grading.Tally(sum(f.standard_fields for f in fields), graded_afb, afb - graded_afb)
        usual_fields = manifest.protocol["afb"]["fields_for_negative"]
        goal_fields = manifest.protocol["fields"] or usual_fields
        grade, remark, needs_more_fields = decide(fields, tally, goal_fields)
        if manifest.by_hand and manifest.status == "inadequate" and not review.unfit:
            grade, remark, needs_more_fields = None, None, needs_more_fields or bool(grade)
        elif review.unfit or manifest.status != "complete":
            grade, remark, needs_more_fields = None, None, False
        elif earlier_afb >= _PLAINLY_POSITIVE_AFB and 5 * own_afb < earlier_afb:
            grade, remark, needs_more_fields = None, _READS_DISAGREE, False
        depends_on_few = grade in ("negative", "scanty")
        blocked = obstacle(review.undecided() * depends_on_few, afb, confirmed)
        if earlier.unjudged and (depends_on_few or (remark and not confirmed)):
            blocked = f"Judge the objects of the earlier read first: {earlier.unjudged} to go."
        can_read_more = needs_more_fields and (manifest.by_hand or not manifest.source)
        return SputumAssessment(
            result=grade or ungraded(afb),
            afb_count=afb,
            graded_afb=graded_afb,
            standard_fields=tally.whole_fields,
            screened_mm2=_searched_mm2(manifest.findings),
            screen_afb=_screen_afb(manifest.findings, review.counted_objects()),
            confirmed=confirmed,
            undecided=review.undecided(),
            fields_needed=max(goal_fields, usual_fields) if can_read_more else None,
            obstacle=blocked,
            remark=remark,
        )

    def on_scale(self, assessment: SputumAssessment, preferred: str) -> tuple[str, str | None]:
        if not self.is_conclusive(assessment):
            return assessment.result, None
        symbol = grading.on_cdc_scale(assessment.tally) if preferred == "CDC" else None
        return (symbol, "CDC") if symbol else (assessment.result, grading.SCALE)

    def wording(self, symbol: str, scale: str | None, assessment: SputumAssessment) -> str:
        if symbol == INADEQUATE and assessment.fields_needed:
            return "Inadequate; too few fields were read"
        count = grading.count_words(assessment.tally, per_100_fields=symbol == "scanty")
        return result_words(symbol, scale, count)

    def tally_line(self, assessment: SputumAssessment) -> str:
        line = f"{grading.count_words(assessment.tally)}, {assessment.confirmed} confirmed"
        search = _search_words(assessment.screened_mm2, assessment.screen_afb)
        return f"{line}. {search}" if search else line

    def measures(self, assessment: SputumAssessment) -> list[Measure]:
        search = []
        if assessment.screened_mm2 is not None:
            search = [
                Measure("SCREEN-AREA", "Whole-smear search", assessment.screened_mm2, "mm2"),
                Measure("AFB-SCREEN", "AFB from that search", assessment.screen_afb),
            ]
        if not self.is_conclusive(assessment):
            return [Measure("AFB-SEEN", "AFB seen", assessment.afb_count), *search]
        tally = assessment.tally
        outside = Measure("AFB-OUTSIDE", "AFB outside those fields", tally.other_afb)
        return [
            Measure("AFB-COUNT", "AFB counted", tally.graded_afb),
            Measure("FIELDS", "Standard fields read", tally.whole_fields),
            *([outside] if tally.other_afb else []),
            *search,
        ]

    def interpretation(self, symbol: str, result: str) -> Interpretation | None:
        return "indeterminate" if symbol == "doubtful" else super().interpretation(symbol, result)

    def control_passes(self, control: Control, result: str | None) -> bool:
        """Say whether a control passed. A positive one that is only scanty shows a weak stain."""
        return result in (("1+", "2+", "3+") if control == "positive" else ("negative",))


def result_words(symbol: str, scale: str | None, count: str) -> str:
    """Return a sputum result as a report's headline. Only the lowest grades give their count."""
    words = _WORDS.get(symbol, f"AFB {symbol}").format(count=count)
    return words + (f" ({scale})" if scale else "")


def obstacle(undecided: int, afb: int, confirmed: int) -> str | None:
    """Say what a reviewer must do before signing. `undecided` objects could change the result."""
    if undecided:
        return f"Accept or reject every doubtful object first: {undecided} to go."
    return "Accept at least one bacillus first." if afb and not confirmed else None


def ungraded(afb: int) -> str:
    """Return the result of a slide that can have no grade."""
    return NOT_GRADED if afb else INADEQUATE


def _screen_afb(findings: Findings, counted: Iterable[ObjectRecord | ReviewedObject]) -> int:
    """Count the bacilli that lie at the candidates of the whole-smear search."""
    targeted = {field.number for field in findings.fields if field.targeted}
    return sum(each.count for each in counted if each.field in targeted)


def _searched_mm2(findings: Findings) -> float | None:
    """Return the area of the whole-smear search. It has no finding until 100x has checked it."""
    screen = findings.screen
    return screen.screened_mm2 if screen and screen.candidates is not None else None


def _search_words(screened_mm2: float | None, afb: int) -> str | None:
    """Word the whole-smear finding, which is always shown apart from the grade's own figures."""
    if screened_mm2 is None:
        return None
    return f"Whole-smear search: {afb or 'no'} further AFB in {screened_mm2:.1f} mm²"
