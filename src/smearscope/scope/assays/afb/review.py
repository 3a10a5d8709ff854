"""What a scan amounts to once a person has judged its objects, and whether it may be signed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from smearscope.analysis import grading
from smearscope.frozen import Frozen
from smearscope.scope.storage.manifest import Control, Manifest, State

Verdict = Literal["accepted", "rejected"]
Result = Literal["negative", "scanty", "1+", "2+", "3+", "AFB seen, not graded", "inadequate"]
POSITIVE: tuple[Result, ...] = ("scanty", "1+", "2+", "3+", "AFB seen, not graded")
_WORDS = {
    "negative": "No AFB seen",
    "scanty": "Scanty: {afb} AFB in {fields:.0f} fields",
    "doubtful": "Doubtful: {afb} AFB in {fields:.0f} fields; repeat",
    "AFB seen, not graded": "AFB seen, not graded",
    "inadequate": "Inadequate; repeat the smear",
}


class Mark(Frozen):
    """A person's verdict. One with a place is on an object that they added."""

    verdict: Verdict
    field: int | None = None
    x_px: float | None = None
    y_px: float | None = None


class Item(NamedTuple):
    number: int
    field: int
    x_px: float
    y_px: float
    bacilli: int
    graded: bool
    machine: State | None  # None for an added object
    verdict: Verdict | None
    score: float | None = None
    note: str | None = None
    planes: int = 0


class Standing(Frozen):
    result: Result
    afb_count: int
    graded_afb: int
    standard_fields: float
    confirmed: int  # bacilli that a person has accepted
    undecided: int  # doubtful objects that nobody has judged
    fields_needed: int | None  # where reading so many would give a grade
    obstacle: str | None  # to signing

    @property
    def tally(self) -> grading.Tally:
        return grading.Tally(
            self.standard_fields, self.graded_afb, self.afb_count - self.graded_afb
        )


def machine_items(manifest: Manifest) -> list[Item]:
    return [
        Item(
            n,
            o.field,
            o.x_px,
            o.y_px,
            o.count,
            o.graded,
            o.state,
            None,
            o.score,
            o.note,
            len(o.stack),
        )
        for n, o in enumerate(manifest.findings.objects)
    ]


def marked(manifest: Manifest, found: Sequence[Item], marks: Mapping[int, Mark]) -> list[Item]:
    """The machine's items with a person's verdicts and additions, in the order of their numbers."""
    items = list(found)
    read = {field.number for field in manifest.findings.fields if field.standard_fields}
    for number, mark in sorted(marks.items()):
        if mark.field is None:
            items[number] = items[number]._replace(verdict=mark.verdict)
        else:
            place = mark.field, mark.x_px or 0, mark.y_px or 0
            items.append(Item(number, *place, 1, mark.field in read, None, mark.verdict))
    return items


def assess(
    manifest: Manifest, objects: Sequence[Item], earlier_afb: int = 0, unfit: bool = False
) -> Standing:
    """`earlier_afb` were confirmed in the read that this one replaces. `unfit` forgoes a grade."""
    accepted = [each for each in objects if (each.verdict or each.machine) == "accepted"]
    graded_afb = sum(each.bacilli for each in accepted if each.graded)
    # The two reads may hold the same bacilli, so the earlier ones are never added to these.
    afb = max(sum(each.bacilli for each in accepted), earlier_afb)
    fields = sum(field.standard_fields for field in manifest.findings.fields)
    tally = grading.Tally(fields, graded_afb, afb - graded_afb)
    for_negative = manifest.protocol["fields"] or manifest.protocol["afb"]["fields_for_negative"]
    grade = grading.grade(tally, for_negative)
    gradable = manifest.status == "complete" and not unfit
    if _is_misstained(manifest) and grade not in ("2+", "3+"):
        gradable = False
    result: Result = grade if grade and gradable else _ungraded(afb)
    confirmed = earlier_afb + sum(each.bacilli for each in accepted if each.verdict)
    undecided = sum(each.machine == "doubtful" and not each.verdict for each in objects)
    obstacle = None
    if undecided and result in ("negative", "scanty"):
        obstacle = f"Accept or reject every doubtful object first: {undecided} to go."
    elif afb and not confirmed:
        obstacle = "Accept at least one bacillus first."
    full_read = max(for_negative, manifest.protocol["afb"]["fields_for_negative"])
    return Standing(
        result=result,
        afb_count=afb,
        graded_afb=graded_afb,
        standard_fields=fields,
        confirmed=confirmed,
        undecided=undecided,
        fields_needed=full_read if gradable and not grade else None,
        obstacle=obstacle,
    )


def machine_result(manifest: Manifest) -> Result | None:
    """None for a scan that broke off with nothing to look at."""
    findings = manifest.findings
    standing = any(each.state != "rejected" for each in findings.objects)
    if manifest.status in ("failed", "cancelled") and not standing:
        return None
    return findings.grade or _ungraded(findings.afb_count)  # type: ignore[return-value]


def control_state(control: Control | None, manifest: Manifest, result: str | None) -> str | None:
    """A scan that broke off says nothing about the stain. A scanty says that it is weak."""
    if control is None or manifest.status in ("failed", "cancelled"):
        return None
    expected = ("1+", "2+", "3+") if control == "positive" else ("negative",)
    return "passed" if result in expected else "failed"


def on_scale(result: Result, tally: grading.Tally, cdc: bool) -> tuple[str, str | None]:
    """The result's symbol, and the name of its scale if it is a grade."""
    if result not in grading.MINIMUM_FIELDS:
        return result, None
    symbol = grading.on_cdc_scale(tally) if cdc else None
    return (symbol, "CDC") if symbol else (result, grading.SCALE)


def wording(symbol: str, scale: str | None, tally: grading.Tally) -> str:
    words = _WORDS.get(symbol, f"AFB {symbol}") + (f" ({scale})" if scale else "")
    return words.format(afb=tally.afb, fields=tally.standard_fields)


def _ungraded(afb: int) -> Result:
    return "AFB seen, not graded" if afb else "inadequate"


def _is_misstained(manifest: Manifest) -> bool:
    faults = Counter(field.fault for field in manifest.findings.fields)
    return 2 * faults["wrong colour"] > faults.total() - faults["empty"]
