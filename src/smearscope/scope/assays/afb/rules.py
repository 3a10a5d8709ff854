"""What a sputum smear amounts to once a person has judged it, and whether it may be signed."""

from collections import Counter
from collections.abc import Sequence

from smearscope.analysis import grading
from smearscope.scope.assays.afb.conclusion import HEAVY, faults_of, is_misstained
from smearscope.scope.assays.review import Code, Item, Measure, Result, Rules, Standing
from smearscope.scope.storage.manifest import Control, Manifest

_WORDS = {
    "negative": "No AFB seen",
    "scanty": "Scanty: {afb} AFB in {fields:.0f} fields",
    "doubtful": "Doubtful: {afb} AFB in {fields:.0f} fields; repeat",
    "AFB seen, not graded": "AFB seen, not graded",
    "inadequate": "Inadequate; repeat the smear",
}


class SputumRules(Rules):
    title = "Sputum smear for acid-fast bacilli"
    test = Code("11477-7", "Microscopic observation [Identifier] in Sputum by Acid fast stain")
    specimen = Code("SPT", "Sputum")
    has_controls = True

    def assess(
        self, manifest: Manifest, items: Sequence[Item], earlier: int = 0, unfit: bool = False
    ) -> Standing:
        accepted = [each for each in items if each.counts]
        graded_afb = sum(each.bacilli for each in accepted if each.graded)
        # The two reads may hold the same bacilli, so the earlier ones are never added to these.
        afb = max(sum(each.bacilli for each in accepted), earlier)
        fields = sum(field.standard_fields for field in manifest.findings.fields)
        for_negative = (
            manifest.protocol["fields"] or manifest.protocol["afb"]["fields_for_negative"]
        )
        grade = grading.grade(grading.Tally(fields, graded_afb, afb - graded_afb), for_negative)
        gradable = manifest.status == "complete" and not unfit
        if is_misstained(*faults_of(manifest.findings.fields, Counter())) and grade not in HEAVY:
            gradable = False
        result: Result = grade if grade and gradable else _ungraded(afb)
        confirmed = earlier + sum(each.bacilli for each in accepted if each.verdict)
        undecided = sum(each.undecided for each in items)
        full_read = max(for_negative, manifest.protocol["afb"]["fields_for_negative"])
        return Standing(
            result=result,
            afb_count=afb,
            graded_afb=graded_afb,
            standard_fields=fields,
            confirmed=confirmed,
            undecided=undecided,
            fields_needed=full_read if gradable and not grade and not manifest.source else None,
            obstacle=obstacle(undecided * (result in ("negative", "scanty")), afb, confirmed),
        )

    def on_scale(self, standing: Standing, cdc: bool) -> tuple[str, str | None]:
        if not standing.conclusive:
            return standing.result, None
        other_afb = standing.afb_count - standing.graded_afb
        tally = grading.Tally(standing.standard_fields, standing.graded_afb, other_afb)
        symbol = grading.on_cdc_scale(tally) if cdc else None
        return (symbol, "CDC") if symbol else (standing.result, grading.SCALE)

    def wording(self, symbol: str, scale: str | None, standing: Standing) -> str:
        words = _WORDS.get(symbol, f"AFB {symbol}") + (f" ({scale})" if scale else "")
        return words.format(afb=standing.afb_count, fields=standing.standard_fields)

    def tally_line(self, standing: Standing) -> str:
        fields = f"{standing.standard_fields:.0f} fields"
        return f"{standing.afb_count} AFB in {fields}, {standing.confirmed} confirmed"

    def measures(self, standing: Standing) -> list[Measure]:
        return [
            Measure("AFB-COUNT", "AFB counted", standing.afb_count),
            Measure("FIELDS", "Standard fields read", round(standing.standard_fields)),
        ]


def obstacle(undecided: int, afb: int, confirmed: int) -> str | None:
    """`undecided` are the doubtful objects that the result hangs on."""
    if undecided:
        return f"Accept or reject every doubtful object first: {undecided} to go."
    return "Accept at least one bacillus first." if afb and not confirmed else None


def control_state(control: Control | None, manifest: Manifest, result: str | None) -> str | None:
    """A scan that broke off says nothing about the stain. A scanty says that it is weak."""
    if control is None or manifest.status in ("failed", "cancelled"):
        return None
    expected = ("1+", "2+", "3+") if control == "positive" else ("negative",)
    return "passed" if result in expected else "failed"


def _ungraded(afb: int) -> Result:
    return "AFB seen, not graded" if afb else "inadequate"
