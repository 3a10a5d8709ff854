"""Compare two readers' grades of the same slides."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from scipy.special import betaincinv

Grade = Literal["negative", "scanty", "1+", "2+", "3+"]  # that the classes of error are defined on
GRADES: tuple[str, ...] = get_args(Grade)
ERRORS = "HFP", "HFN", "LFP", "LFN", "QE"


@dataclass(frozen=True)
class Proportion:
    """A number of hits out of a total, with its 95% confidence interval."""

    hits: int
    total: int
    interval_95: tuple[float, float]  # Clopper-Pearson


@dataclass(frozen=True)
class Agreement:
    """The table of two readers' grades, and the errors that it shows."""

    table: list[list[int]]  # rows are the first reader's grades, columns the reference's
    errors: dict[str, int]
    sensitivity: Proportion
    specificity: Proportion


def error_class(first: str, reference: str) -> str | None:
    """Return the class of error that a grade makes against the reference's, if any."""
    ours, theirs = GRADES.index(first), GRADES.index(reference)
    if ours and not theirs:
        return "HFP" if ours > 1 else "LFP"
    if theirs and not ours:
        return "HFN" if theirs > 1 else "LFN"
    return "QE" if abs(ours - theirs) > 1 else None


def compare(counts: Mapping[tuple[str, str], int]) -> Agreement:
    """Tabulate counts of slides, keyed by the first reader's grade and the reference's."""
    table = [[counts.get((first, reference), 0) for reference in GRADES] for first in GRADES]
    errors: Counter[str | None] = Counter()
    for row, first in zip(table, GRADES, strict=True):
        for count, reference in zip(row, GRADES, strict=True):
            errors[error_class(first, reference)] += count
    positives, negatives = sum(sum(row[1:]) for row in table), sum(row[0] for row in table)
    return Agreement(
        table,
        {name: errors[name] for name in ERRORS},
        _proportion(positives - sum(table[0][1:]), positives),
        _proportion(table[0][0], negatives),
    )


def _proportion(hits: int, total: int) -> Proportion:
    low = betaincinv(hits, total - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, total - hits, 0.975) if hits < total else 1
    return Proportion(hits, total, (float(low), float(high)))
