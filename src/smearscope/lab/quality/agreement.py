"""Compare two readers' grades of the same slides."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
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

    @property
    def value(self) -> float | None:
        return self.hits / self.total if self.total else None


@dataclass(frozen=True)
class Kappa:
    """Cohen's kappa, with its large-sample 95% interval (Fleiss, Cohen and Everitt 1969)."""

    value: float
    interval_95: tuple[float, float]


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
        proportion(positives - sum(table[0][1:]), positives),
        proportion(table[0][0], negatives),
    )


def proportion(hits: int, total: int) -> Proportion:
    """Return a proportion with its exact 95% interval."""
    low = betaincinv(hits, total - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, total - hits, 0.975) if hits < total else 1
    return Proportion(hits, total, (float(low), float(high)))


def kappa(table: Sequence[Sequence[int]]) -> Kappa | None:
    """Return the kappa of a square table, or None if both readers always said one thing."""
    counts = np.array(table, float)
    if not (total := counts.sum()) or counts.diagonal().max() == total:
        return None
    shares = counts / total
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    by_chance = rows @ columns
    value = (shares.trace() - by_chance) / (1 - by_chance)
    influence = np.eye(len(shares)) - np.add.outer(columns, rows) * (1 - value)
    variance = (shares * influence**2).sum() - (shares * influence).sum() ** 2
    margin = 1.959964 * np.sqrt(max(variance, 0) / total) / (1 - by_chance)
    return Kappa(float(value), (float(max(value - margin, -1)), float(min(value + margin, 1))))
