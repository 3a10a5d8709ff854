"""The WHO/IUATLD and CDC scales for Ziehl-Neelsen smears, applied to an area of smear."""

import math
from dataclasses import dataclass
from typing import Literal

SCALE = "WHO/IUATLD"
Grade = Literal["negative", "scanty", "1+", "2+", "3+"]
MINIMUM_FIELDS: dict[Grade, int] = {"negative": 100, "scanty": 100, "1+": 100, "2+": 50, "3+": 20}
_CDC_FIELDS = 300
ROUNDING = 1e-6  # areas are sums of many floats


@dataclass(frozen=True)
class Tally:
    """The area of smear that was read, and the bacilli that were counted."""

    standard_fields: float  # unique, in-focus, readable smear
    graded_afb: int  # bacilli within that area
    other_afb: int = 0  # bacilli seen elsewhere: they rule out a negative, but are not graded

    @property
    def afb(self) -> int:
        return self.graded_afb + self.other_afb

    @property
    def whole_fields(self) -> int:
        """The area as reports print it. Grades use it too, so they follow from what is printed."""
        return math.floor(self.standard_fields + ROUNDING)


def indicated_grade(tally: Tally) -> Grade:
    """Return the grade that the count points to, whether or not enough has been read to give it."""
    afb, fields = tally.graded_afb, tally.whole_fields
    if afb == 0:
        return "scanty" if tally.other_afb else "negative"
    if afb > 10 * fields:
        return "3+"
    if afb >= fields:
        return "2+"
    return "1+" if 10 * afb >= fields else "scanty"


def fields_needed(tally: Tally, fields_for_negative: float) -> float:
    """Return how many standard fields must be read to give the grade that is indicated."""
    indicated = indicated_grade(tally)
    return max(MINIMUM_FIELDS[indicated], fields_for_negative if indicated == "negative" else 0)


def grade(tally: Tally, fields_for_negative: float) -> Grade | None:
    """Return the grade, or None when the area read is too small to support it."""
    enough = tally.whole_fields >= fields_needed(tally, fields_for_negative)
    return indicated_grade(tally) if enough else None


def on_cdc_scale(tally: Tally) -> str | None:
    """Return the CDC grade of a count that has a WHO grade.

    Under 1 AFB in 100 fields the scale needs 300 fields, and with fewer the answer is None.
    """
    afb, fields = tally.graded_afb, tally.whole_fields
    if 100 * afb < fields:
        if fields < _CDC_FIELDS:
            return None
        return "negative" if tally.afb == 0 else "doubtful" if tally.afb <= 2 else "1+"
    if afb > 9 * fields:
        return "4+"
    return "3+" if afb >= fields else "2+" if 10 * afb >= fields else "1+"


def count_words(tally: Tally, per_100_fields: bool = False) -> str:
    """Return the figures from which the grade follows, as in "3 AFB in 300 fields"."""
    afb, fields = tally.graded_afb, tally.whole_fields
    if tally.other_afb and not afb:
        return f"{tally.other_afb} AFB, none of them in the {fields} fields graded"
    words = f"{afb} AFB in {fields} fields"
    if per_100_fields and afb:
        words += f", or {1000 * afb // fields / 10:g} per 100 fields"  # 9.97 must not print as 10
    return words + (f"; {tally.other_afb} more outside them" if tally.other_afb else "")
