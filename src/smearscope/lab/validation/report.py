"""Lay out a validation study as a document."""

from collections.abc import Sequence
from datetime import date

from smearscope.lab.quality.agreement import GRADES, Kappa, Proportion
from smearscope.lab.reports.documents import Cell, Document, Section
from smearscope.lab.validation.study import TESTS, Comparison, compare_all, failure_rate
from smearscope.lab.validation.typed_results import Results
from smearscope.version import VERSION

_MOST_DISCORDANT = 500
_NAMES = {name: name.capitalize() for name in (*TESTS, "xpert", "culture")}
_ACCURACY = (
    "Sensitivity is the share of the reference's positives that the test found, and specificity "
    "the share of its negatives that the test called negative. Scanty counts as positive. "
    "Brackets give 95% intervals."
)
_AGREEMENT = (
    "This is not diagnostic accuracy: two readings of one smear can agree and both be wrong, and "
    "a signer sees only the machine's fields."
)
_FAILURES = (
    "A failed or inadequate scan, an invalid Xpert and a contaminated culture give no result. "
    "Such a slide is left out of that test's comparisons, and is never taken as negative."
)


def describe(slides: dict[str, Results], source: str, notes: Sequence[str]) -> Document:
    """Return the report on these slides. `notes` say what was left out of it."""
    comparisons = compare_all(slides)
    sections = [Section("", note) for note in notes]
    if not comparisons:
        sections.append(Section("Nothing to compare", "No slide has the results of two tests."))
    if against_tests := [each for each in comparisons if each.reference not in TESTS]:
        table = _figures(against_tests, "Sensitivity", "Specificity")
        sections.append(Section("Accuracy against culture and Xpert", _ACCURACY, table))
    if between_readers := [each for each in comparisons if each.reference in TESTS]:
        table = _figures(between_readers, "Positives agreed", "Negatives agreed")
        sections.append(Section("Agreement between readings", _AGREEMENT, table))
    rates = {words: failure_rate(slides, name) for name, words in _NAMES.items()}
    if failures := [(name, _percent(rate)) for name, rate in rates.items() if rate.total]:
        sections.append(Section("Failure rate", _FAILURES, [("Test", "No result"), *failures]))
    sections += filter(None, map(_grade_table, comparisons))
    sections += [_discordant(slides, comparisons)] if comparisons else []
    subtitle = f"{source}: {len(slides)} slides. Made on {date.today()} by Smearscope {VERSION}."
    return Document("Validation of sputum microscopy", subtitle, sections)


def _figures(comparisons: list[Comparison], *headings: str) -> list[tuple[str, ...]]:
    rows = [
        (
            *(_NAMES[each.test], _NAMES[each.reference]),
            *(_percent(each.sensitivity), _percent(each.specificity), _kappa(each.kappa)),
        )
        for each in comparisons
    ]
    return [("Test", "Reference", *headings, "Kappa"), *rows]


def _grade_table(each: Comparison) -> Section | None:
    # The reader against the signed result is the same table, turned round.
    if each.grades is None or each.test == "reader":
        return None
    errors = ", ".join(f"{name} {count}" for name, count in each.grades.errors.items())
    rows: list[Sequence[Cell]] = [(g, *n) for g, n in zip(GRADES, each.grades.table, strict=True)]
    return Section(
        f"Grades: {each.test} against {each.reference}",
        f"The columns are the grades of the reference. Positives without a grade are left out. "
        f"Errors by class: {errors}.",
        [(_NAMES[each.test], *GRADES), *rows],
    )


def _discordant(slides: dict[str, Results], comparisons: list[Comparison]) -> Section:
    names = sorted({name for each in comparisons for name in each.discordant})
    if not names:
        return Section("Discordant slides", "No test is positive where another is negative.")
    tests = [test for test in _NAMES if any(test in slides[name] for name in names)]
    rows = [(n, *(slides[n].get(test, "") for test in tests)) for n in names[:_MOST_DISCORDANT]]
    text = f"Slides on which one test is positive and another negative: {len(names)}."
    text += f" The first {_MOST_DISCORDANT} are listed." if names[_MOST_DISCORDANT:] else ""
    header = "Slide", *map(_NAMES.__getitem__, tests)
    return Section("Discordant slides", text, [header, *rows], has_ids=True)


def _percent(share: Proportion) -> str:
    if share.value is None:
        return "no slides"
    low, high = (100 * each for each in share.interval_95)
    return f"{share.value:.1%} ({low:.0f} to {high:.0f}), {share.hits} of {share.total}"


def _kappa(kappa: Kappa | None) -> str:
    if kappa is None:
        return "none"
    low, high = kappa.interval_95
    # With complete agreement the large-sample interval has no width, which claims too much.
    return f"{kappa.value:.2f}" + (f" ({low:.2f} to {high:.2f})" if high - low > 1e-6 else "")
