"""Work out the workload, positivity and agreement of recent sputum smears, without controls."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

from sqlalchemy import func, select

from smearscope.assays.catalogue import assays_with_quality_control, positive_results
from smearscope.assays.rules import INADEQUATE
from smearscope.lab.archive.tables import cases, scans
from smearscope.lab.quality import rechecks
from smearscope.lab.quality.agreement import Agreement, compare
from smearscope.lab.session import Transaction


@dataclass
class Week:
    """The slides scanned in one week, and what became of them."""

    monday: date
    scanned: int = 0
    signed: int = 0
    positive: int = 0
    inadequate: int = 0


@dataclass(frozen=True)
class Quality:
    """The figures of the Quality page."""

    weeks: list[Week]
    machine_against_signed: Agreement
    signed_against_recheck: Agreement
    machine_against_recheck: Agreement


def first_monday(weeks: int) -> date:
    """Return the day on which a period of so many weeks, ending with this one, began."""
    return date.today() - timedelta(date.today().weekday(), weeks=weeks - 1)


def measure(tx: Transaction, weeks: int) -> Quality:
    """Work out the figures of the last so many weeks."""
    since = first_monday(weeks)
    recent = (
        cases.c.day.between(since, date.today()),
        cases.c.control.is_(None),
        cases.c.assay.in_(assays_with_quality_control()),
        *rechecks.not_hidden(tx),
    )
    signed = cases.c.state.in_(["signed", "amending"])
    found = [Week(since + timedelta(weeks=index)) for index in range(weeks)]
    keys = cases.c.day, signed, cases.c.result
    for day, is_signed, result, count in tx.db.execute(
        select(*keys, func.count())
        .where(*recent, cases.c.state.not_in(["superseded", "re-analysis"]))
        .group_by(*keys)
    ):
        week = found[(day - since).days // 7]
        week.scanned += count
        week.signed += count * is_signed
        week.positive += count * (is_signed and result in positive_results())
        week.inadequate += count * (is_signed and result == INADEQUATE)
    pair = scans.c.grade, cases.c.result
    # As a condition, `signed` would have SQLite read the signed slides of every year.
    pairs = select(*pair, func.count().filter(signed)).select_from(cases.join(scans)).where(*recent)
    reread = rechecks.listing(tx, since)["finished"]
    return Quality(
        found,
        compare({(a, b): count for a, b, count in tx.db.execute(pairs.group_by(*pair))}),
        compare(Counter((row["first_grade"], row["final_grade"]) for row in reread)),
        compare(Counter((row["machine_grade"], row["final_grade"]) for row in reread)),
    )
