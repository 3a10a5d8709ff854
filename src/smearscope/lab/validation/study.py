"""Join typed results with those in the archive, and compare each test with each reference."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date
from itertools import islice
from typing import Any

from sqlalchemy import Row, Select, select

from smearscope.analysis.input_warnings import Note, listed
from smearscope.assays.catalogue import assays_with_quality_control, positive_results
from smearscope.lab.archive.tables import cases, scans, specimens
from smearscope.lab.quality import agreement, rechecks
from smearscope.lab.quality.agreement import GRADES, Agreement, Kappa, Proportion, proportion
from smearscope.lab.session import Transaction
from smearscope.lab.specimens.listing import not_hidden
from smearscope.lab.validation.typed_results import FAILED, NEGATIVE, POSITIVE, Results, result_of
from smearscope.text import identifier_key

TESTS = "machine", "signed", "reader"
REFERENCES = "culture", "xpert", "reader", "signed"
_IDS_AT_ONCE = 5000


@dataclass(frozen=True)
class Comparison:
    """One test against one reference, on the slides for which both gave a result."""

    test: str
    reference: str
    sensitivity: Proportion
    specificity: Proportion
    kappa: Kappa | None  # of positive against negative
    grades: Agreement | None  # where both are grades of a smear
    failures: Proportion  # of the test, among all the slides on which it was tried
    left_out: int  # slides on which both were tried, and either gave no result
    discordant: list[str]  # slide IDs

    def as_json(self) -> dict[str, Any]:
        """Return the figures under the names that `validate --json` gives them."""
        found, spared = self.sensitivity, self.specificity
        rates = {"sensitivity": found, "specificity": spared, "failure_rate": self.failures}
        return {
            **{name: rate.value for name, rate in rates.items()},
            **{f"{name}_95": r.interval_95 if r.total else None for name, r in rates.items()},
            "kappa": self.kappa and self.kappa.value,
            "kappa_95": self.kappa and self.kappa.interval_95,
            "slides": found.total + spared.total,
            "true_positives": found.hits,
            "false_negatives": found.total - found.hits,
            "true_negatives": spared.hits,
            "false_positives": spared.total - spared.hits,
            "left_out": self.left_out,
            "grade_table": self.grades and self.grades.table,
            "discordant": self.discordant,
        }


def add_scans(tx: Transaction, slides: dict[str, Results], note: Note) -> None:
    """Add the machine's grade and the signed result to each slide that has been scanned."""
    found, ids = _scans_by_slide(tx, list(map(identifier_key, slides))), defaultdict(list)
    for slide_id, results in slides.items():
        if not (own := found.get(identifier_key(slide_id))):
            ids["have no scan, and count only for the reader"].append(slide_id)
            continue
        patients = {identifier_key(each.specimen.get("patient_id", "")) for each in own} - {""}
        if len(patients) > 1:
            ids["were scanned for several patients, so their scans are left out"].append(slide_id)
            continue
        if sum(not each.reading for each in own) > 1:
            ids["were scanned more than once, and their latest result is used"].append(slide_id)
        if any(each.simulated for each in own):
            ids["are simulated, and are no evidence about real smears"].append(slide_id)
        results |= results_of_scans(own) | results  # a typed reading stands
    for words, names in ids.items():
        note(f"These slides {words}: {listed(names)}.")


def from_register(tx: Transaction, since: date, until: date, note: Note) -> dict[str, Results]:
    """Return all the results of the specimens that were received between two days."""
    received = specimens.c.day.between(since, until), *not_hidden(tx)
    chosen = select(specimens.c.specimen_id).where(*received)
    own, slides = defaultdict(list), dict[str, Results]()
    for row in tx.db.execute(_sputum_scans(tx).where(cases.c.specimen_id.in_(chosen))):
        own[row.specimen_id].append(row)
    columns = (specimens.c[name] for name in ("specimen_id", "number", "xpert", "culture"))
    for row in tx.db.execute(select(*columns).where(*received).order_by(specimens.c.received_at)):
        attached = {"xpert": row.xpert, "culture": row.culture}
        results = {test: result_of(test, words or "") for test, words in attached.items()}
        if found := results_of_scans(own[row.specimen_id]):
            name = f"{row.number} ({row.specimen_id[:8]})" if row.number in slides else row.number
            slides[name] = found | {test: each for test, each in results.items() if each}
    if count := sum(any(each.simulated for each in rows) for rows in own.values()):
        note(f"Simulated slides are no evidence about real smears. This report has {count}.")
    return slides


def results_of_scans(own: list[Row]) -> Results:
    """Return the latest result of each kind among one slide's scans, which come oldest first."""
    scanned = [each for each in own if not each.reading]
    tried = {
        "machine": [each.grade or FAILED for each in scanned if each.status != "cancelled"],
        "signed": [_signed(each.result) for each in scanned if each.revision],
        "reader": [_signed(each.result) for each in own if each.reading],
    }
    return {
        test: next((each for each in reversed(results) if each != FAILED), FAILED)
        for test, results in tried.items()
        if results
    }


def compare_all(slides: dict[str, Results]) -> list[Comparison]:
    """Compare every test with every reference that was tried on any of the same slides."""
    pairs = ((test, reference) for test in TESTS for reference in REFERENCES if test != reference)
    return [
        _compare(slides, *pair)
        for pair in pairs
        if any(results.keys() >= set(pair) for results in slides.values())
    ]


def as_json(comparisons: list[Comparison]) -> dict[str, dict[str, Any]]:
    """Return the comparisons by test, and then by reference."""
    figures: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for each in comparisons:
        figures[each.test][each.reference] = each.as_json()
    return dict(figures)


def failure_rate(slides: dict[str, Results], test: str) -> Proportion:
    """Return the share of the slides on which a test was tried and gave no result."""
    tried = [results[test] for results in slides.values() if test in results]
    return proportion(tried.count(FAILED), len(tried))


def _compare(slides: dict[str, Results], test: str, reference: str) -> Comparison:
    tried = {
        name: (r[test], r[reference]) for name, r in slides.items() if test in r and reference in r
    }
    pairs = {name: pair for name, pair in tried.items() if FAILED not in pair}
    signs = {name: (a != NEGATIVE, b != NEGATIVE) for name, (a, b) in pairs.items()}
    counts = Counter(signs.values())
    table = [[counts[ours, theirs] for theirs in (True, False)] for ours in (True, False)]
    (true_positives, false_positives), (false_negatives, true_negatives) = table
    # Without any positive grade, a table of grades would show the negatives alone.
    has_grades = all(
        POSITIVE not in column or not set(column).isdisjoint(GRADES[1:])
        for column in zip(*pairs.values(), strict=True)
    )
    return Comparison(
        test,
        reference,
        sensitivity=proportion(true_positives, true_positives + false_negatives),
        specificity=proportion(true_negatives, true_negatives + false_positives),
        kappa=agreement.kappa(table),
        grades=agreement.compare(Counter(pairs.values()))
        if reference in TESTS and pairs and has_grades
        else None,
        failures=failure_rate(slides, test),
        left_out=len(tried) - len(pairs),
        discordant=[name for name, (ours, theirs) in signs.items() if ours != theirs],
    )


def _signed(result: str) -> str:
    return result if result in GRADES else POSITIVE if result in positive_results() else FAILED


def _sputum_scans(tx: Transaction) -> Select:
    names = "slide_key", "specimen_id", "specimen", "result", "revision", "reading"
    query = select(*(cases.c[name] for name in names))
    query = query.add_columns(scans.c.grade, scans.c.status, scans.c.simulated)
    query = query.join_from(cases, scans).order_by(cases.c.started_at)
    return query.where(
        cases.c.assay.in_(assays_with_quality_control()),
        cases.c.state != "re-analysis",
        cases.c.control.is_(None),
        *rechecks.not_hidden(tx),
    )


def _scans_by_slide(tx: Transaction, keys: list[str]) -> dict[str, list[Row]]:
    found, waiting = defaultdict(list), iter(keys)
    while batch := list(islice(waiting, _IDS_AT_ONCE)):
        for row in tx.db.execute(_sputum_scans(tx).where(cases.c.slide_key.in_(batch))):
            found[row.slide_key].append(row)
    return found
