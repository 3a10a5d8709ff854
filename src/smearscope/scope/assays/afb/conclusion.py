"""The grade that a set of fields and objects supports, or the reason for none."""

import math
from collections import Counter
from collections.abc import Sequence

from smearscope.analysis import grading
from smearscope.scope.assays.afb import advice
from smearscope.scope.storage.manifest import FieldRecord, Findings, ObjectRecord

HEAVY: tuple[grading.Grade, ...] = ("3+", "2+")


def tally_of(fields: Sequence[FieldRecord], objects: Sequence[ObjectRecord]) -> grading.Tally:
    accepted = [each for each in objects if each.state == "accepted"]
    return grading.Tally(
        standard_fields=sum(field.standard_fields for field in fields),
        graded_afb=sum(each.count for each in accepted if each.graded),
        other_afb=sum(each.count for each in accepted if not each.graded),
    )


def faults_of(fields: Sequence[FieldRecord], misses: Counter[str]) -> tuple[Counter[str], int]:
    """What spoilt fields, and how many were visited."""
    return misses + Counter(f.fault for f in fields if f.fault), misses.total() + len(fields)


def is_misstained(faults: Counter[str], visits: int) -> bool:
    return 2 * faults["wrong colour"] > visits - faults["empty"]


def conclude(
    fields: Sequence[FieldRecord],
    objects: Sequence[ObjectRecord],
    misses: Counter[str],
    goal_fields: float,
    standard_field_mm2: float,
    model: str,
) -> Findings:
    tally, (faults, visits) = tally_of(fields, objects), faults_of(fields, misses)
    grade, shortfall = grading.grade(tally, goal_fields), None
    if is_misstained(faults, visits) and grade not in HEAVY:
        grade, shortfall = None, "Most of the smear is not the colour of a Ziehl-Neelsen stain."
    elif grade is None:
        shortfall = (
            f"Only {math.floor(tally.standard_fields)} standard fields were read, "
            f"and a result needs {grading.fields_needed(tally, goal_fields):.0f}."
        )
    seen = [f"{tally.afb} AFB seen, not graded."] if tally.afb else []
    return Findings(
        grade=grade,
        scale=grading.SCALE,
        reason=shortfall and " ".join([shortfall, *advice.describe(faults, visits), *seen]),
        advice=advice.advise(faults, visits),
        afb_count=tally.afb,
        standard_fields=round(tally.standard_fields, 2),
        standard_field_mm2=standard_field_mm2,
        model=model,
        fields=tuple(fields),
        objects=tuple(objects),
    )
