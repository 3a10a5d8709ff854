"""The WHO/IUATLD scale for Ziehl-Neelsen smears, applied to an area instead of eyepiece fields."""

from dataclasses import dataclass
from typing import Literal

SCALE = "WHO/IUATLD"
Grade = Literal["negative", "scanty", "1+", "2+", "3+"]
MINIMUM_FIELDS: dict[Grade, int] = {"negative": 100, "scanty": 100, "1+": 100, "2+": 50, "3+": 20}
_CDC_FIELDS = 300
ROUNDING = 1e-6  # areas are sums of many floats


@dataclass(frozen=True)
class Tally:
    standard_fields: float  # unique, in-focus, readable smear
    graded_afb: int  # bacilli within that area
    other_afb: int = 0  # bacilli seen elsewhere: they forbid a negative, but are no density

    @property
    def afb(self) -> int:
        return self.graded_afb + self.other_afb


def indicated_grade(tally: Tally) -> Grade:
    """What the count points to, whether or not enough has been read to say so."""
    if tally.afb == 0:
        return "negative"
    per_field = tally.graded_afb / max(tally.standard_fields, ROUNDING)
    if per_field > 10 + ROUNDING:
        return "3+"
    if per_field >= 1 - ROUNDING:
        return "2+"
    return "1+" if per_field >= 0.1 - ROUNDING else "scanty"


def fields_needed(tally: Tally, fields_for_negative: float) -> float:
    indicated = indicated_grade(tally)
    return max(MINIMUM_FIELDS[indicated], fields_for_negative if indicated == "negative" else 0)


def grade(tally: Tally, fields_for_negative: float) -> Grade | None:
    """The grade, or None when the area read is too small to support it."""
    enough = tally.standard_fields + ROUNDING >= fields_needed(tally, fields_for_negative)
    return indicated_grade(tally) if enough else None


def on_cdc_scale(tally: Tally) -> str | None:
    """For an area that supports a WHO grade. None if it is too small for a CDC negative."""
    if tally.afb == 0:
        return "negative" if tally.standard_fields + ROUNDING >= _CDC_FIELDS else None
    per_field = tally.graded_afb / tally.standard_fields
    if per_field < 0.01 - ROUNDING and tally.afb <= 2:
        return "doubtful"
    return f"{1 + sum(per_field >= step - ROUNDING for step in (0.1, 1, 10))}+"
