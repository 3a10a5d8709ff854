"""Decide a sputum smear's grade. A scan, an import and a review all decide it here."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from smearscope.assays.afb import advice, grading
from smearscope.scans.manifest import FieldRecord, Findings, ObjectRecord

HEAVY: tuple[grading.Grade, ...] = ("3+", "2+")
# Fields with these faults are simply not counted. Any other fault is one of the smear or its
# stain, and casts doubt on the fields that passed, since it hides bacilli or imitates them.
_HARMLESS_FAULTS = "empty", "out of focus"
_MOST_SPOILT_FOR_NEGATIVE, _MOST_SPOILT_FOR_POSITIVE = 0.2, 0.5


class Decision(NamedTuple):
    """A grade, or the reason why there is none."""

    grade: grading.Grade | None
    shortfall: str | None = None  # why there is no grade
    needs_more_fields: bool = False


def decide(fields: Sequence[FieldRecord], tally: grading.Tally, goal_fields: float) -> Decision:
    """Return the grade that these fields and this count support, or the reason for none."""
    grade = grading.grade(tally, goal_fields)
    if grade in HEAVY:
        return Decision(grade)
    with_smear = [field.fault for field in _sampled(fields) if field.fault not in _HARMLESS_FAULTS]
    spoilt = Counter(filter(None, with_smear))
    most_spoilt = _MOST_SPOILT_FOR_POSITIVE if tally.afb else _MOST_SPOILT_FOR_NEGATIVE
    if spoilt.total() > most_spoilt * len(with_smear):
        if 2 * spoilt["wrong colour"] > len(with_smear):
            return Decision(None, "Most of the smear is not the colour of a Ziehl-Neelsen stain.")
        return Decision(None, "Too much of the smear cannot be read.")
    if grade:
        return Decision(grade)
    needed = grading.fields_needed(tally, goal_fields)
    shortfall = (
        f"Only {tally.whole_fields} standard fields were read, "
        f"and a result needs {needed:.0f} of them."
    )
    return Decision(None, shortfall, needs_more_fields=True)


def tally_of(fields: Sequence[FieldRecord], objects: Sequence[ObjectRecord]) -> grading.Tally:
    """Add up the area read and the accepted bacilli."""
    accepted = [each for each in objects if each.state == "accepted"]
    return grading.Tally(
        standard_fields=sum(field.standard_fields for field in fields),
        graded_afb=sum(each.count for each in accepted if each.graded),
        other_afb=sum(each.count for each in accepted if not each.graded),
    )


def faults_of(fields: Sequence[FieldRecord], misses: Counter[str]) -> tuple[Counter[str], int]:
    """Return how many fields each fault spoilt, and how many were visited."""
    fields = _sampled(fields)
    return misses + Counter(f.fault for f in fields if f.fault), misses.total() + len(fields)


def is_misstained(faults: Counter[str], visits: int) -> bool:
    """Say whether most of the fields with smear had the wrong colour."""
    return 2 * faults["wrong colour"] > visits - faults["empty"]


def conclude(
    fields: Sequence[FieldRecord],
    objects: Sequence[ObjectRecord],
    misses: Counter[str],
    goal_fields: float,
    standard_field_mm2: float,
    model: str,
) -> Findings:
    """Return the machine's findings, before any review."""
    tally, (faults, visits) = tally_of(fields, objects), faults_of(fields, misses)
    grade, shortfall, _ = decide(fields, tally, goal_fields)
    seen = [f"AFB seen, not graded: {tally.afb}."] if tally.afb else []
    return Findings(
        grade=grade,
        scale=grading.SCALE,
        reason=shortfall and " ".join([shortfall, *advice.describe(faults, visits), *seen]),
        advice=advice.advise(faults, visits),
        # Rounded down, so that 299.996 fields are never shown as 300.
        standard_fields=int(100 * (tally.standard_fields + grading.ROUNDING)) / 100,
        standard_field_mm2=standard_field_mm2,
        model=model,
        fields=tuple(fields),
        objects=tuple(objects),
    )


def _sampled(fields: Sequence[FieldRecord]) -> list[FieldRecord]:
    """Return the fields that were chosen without regard to what they hold."""
    return [field for field in fields if not field.targeted]
