"""What a sputum smear amounts to once a person has judged it, and whether it may be signed."""

from smearscope.analysis import grading
from smearscope.scope.assays.afb.conclusion import decide
from smearscope.scope.assays.review import Code, Measure, Result, Review, Rules, Standing
from smearscope.scope.storage.manifest import Control, Manifest

_WORDS = {
    "negative": "No AFB seen",
    "scanty": "Scanty: {count}",
    "doubtful": "Doubtful: {count}; repeat",
    "AFB seen, not graded": "AFB seen, not graded",
    "inadequate": "Inadequate; repeat the smear",
}
# A full read that finds under a fifth of this many bacilli cannot be of the same smear.
_PLAINLY_POSITIVE_AFB = 10
_READS_DISAGREE = "This read found far fewer AFB than the first, and may be of another slide."


class SputumRules(Rules):
    title = "Sputum smear for acid-fast bacilli"
    test = Code("11477-7", "Microscopic observation [Identifier] in Sputum by Acid fast stain")
    specimen = Code("SPT", "Sputum")
    has_controls = True

    def assess(self, manifest: Manifest, review: Review) -> Standing:
        earlier, fields = review.earlier, manifest.findings.fields
        counted = review.counted_items()
        own_afb = sum(each.bacilli for each in counted)
        earlier_afb = earlier.confirmed_afb if review.unfit else earlier.afb
        # The two reads may hold the same bacilli, so the earlier ones are never added to these.
        afb, graded_afb = max(own_afb, earlier_afb), sum(e.bacilli for e in counted if e.graded)
        tally = grading.Tally(sum(f.standard_fields for f in fields), graded_afb, afb - graded_afb)
        usual_fields = manifest.protocol["afb"]["fields_for_negative"]
        goal_fields = manifest.protocol["fields"] or usual_fields
        grade, remark, needs_more_fields = decide(fields, tally, goal_fields)
        if review.unfit or manifest.status != "complete":
            grade, remark, needs_more_fields = None, None, False
        elif earlier_afb >= _PLAINLY_POSITIVE_AFB and 5 * own_afb < earlier_afb:
            grade, remark, needs_more_fields = None, _READS_DISAGREE, False
        result: Result = grade or ungraded(afb)
        confirmed = max(sum(e.bacilli for e in counted if e.verdict), earlier.confirmed_afb)
        undecided = sum(each.undecided for each in review.items)
        hangs_on_few = result in ("negative", "scanty")
        blocked = obstacle(undecided * hangs_on_few, afb, confirmed)
        if earlier.unjudged and not review.unfit and (hangs_on_few or (not confirmed and remark)):
            blocked = f"Judge the objects of the earlier read first: {earlier.unjudged} to go."
        can_read_more = needs_more_fields and not manifest.source
        return Standing(
            result=result,
            afb_count=afb,
            graded_afb=graded_afb,
            standard_fields=tally.whole_fields,
            confirmed=confirmed,
            undecided=undecided,
            fields_needed=max(goal_fields, usual_fields) if can_read_more else None,
            obstacle=blocked,
            remark=remark,
        )

    def on_scale(self, standing: Standing, cdc: bool) -> tuple[str, str | None]:
        if not standing.conclusive:
            return standing.result, None
        symbol = grading.on_cdc_scale(_tally(standing)) if cdc else None
        return (symbol, "CDC") if symbol else (standing.result, grading.SCALE)

    def wording(self, symbol: str, scale: str | None, standing: Standing) -> str:
        count = grading.count_words(_tally(standing), per_100_fields=symbol == "scanty")
        words = _WORDS.get(symbol, f"AFB {symbol}").format(count=count)
        return words + (f" ({scale})" if scale else "")

    def tally_line(self, standing: Standing) -> str:
        return f"{grading.count_words(_tally(standing))}, {standing.confirmed} confirmed"

    def measures(self, standing: Standing) -> list[Measure]:
        tally = _tally(standing)
        outside = Measure("AFB-OUTSIDE", "AFB outside those fields", tally.other_afb)
        return [
            Measure("AFB-COUNT", "AFB counted", tally.graded_afb),
            Measure("FIELDS", "Standard fields read", tally.whole_fields),
            *([outside] if tally.other_afb else []),
        ]


def obstacle(undecided: int, afb: int, confirmed: int) -> str | None:
    """Say what a reviewer must do before signing. `undecided` objects could change the result."""
    if undecided:
        return f"Accept or reject every doubtful object first: {undecided} to go."
    return "Accept at least one bacillus first." if afb and not confirmed else None


def ungraded(afb: int) -> Result:
    return "AFB seen, not graded" if afb else "inadequate"


def control_state(control: Control | None, manifest: Manifest, result: str | None) -> str | None:
    """Say whether a control slide passed or failed.

    A scan that broke off says nothing about the stain. A scanty positive control shows it weak.
    """
    if control is None or manifest.status in ("failed", "cancelled"):
        return None
    expected = ("1+", "2+", "3+") if control == "positive" else ("negative",)
    return "passed" if result in expected else "failed"


def _tally(standing: Standing) -> grading.Tally:
    other_afb = standing.afb_count - standing.graded_afb
    return grading.Tally(standing.standard_fields, standing.graded_afb, other_afb)
