"""Read a file of smear, Xpert and culture results, in the words in which people type them."""

import re
from collections import defaultdict
from pathlib import Path

from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.tables import Row
from smearscope.errors import InputError
from smearscope.scans.slide_lists.rows import (
    parse_rows,
    raise_problems,
    read_slide_rows,
    slide_id_in,
)
from smearscope.text import identifier_key, search_key

COLUMNS = "reader", "xpert", "culture"
MAX_SLIDES = 20_000
# A result is a grade, or one of these. A test that was not done has no result at all.
POSITIVE, NEGATIVE, FAILED = "positive", "negative", "no result"
Results = dict[str, str]  # of one slide, by the test's name

_NOT_DONE = (
    r"n ?/?a|n ?/?d|not (done|tested|performed|requested|available|read)|pending|awaited"
    r"|non (faite?|realisee?)|en (attente|cours)"
)
_AMOUNT = r"(very low|low|medium|high|traces?|tres faible|faible|moyen|eleve)"
_RIF = r"(rif|rifampicin|rifampin) (resistance |res )?"
_RIFAMPICIN = (
    rf"({_RIF}((not )?detected|indeterminate|resistant|sensitive|susceptible)"
    r"|resistance a la rifampicine ((non )?detectee|indeterminee))"
)
_MTB = r"(mtbc?|m ?tb|m tuberculosis|mycobacterium tuberculosis|tb)( complex)?"
_PLUSES = r"([123] ?\+|\+ ?[123]|\+{1,3})"
_YES, _NO = r"(pos|positive|positif|positivo|\+ ?ve)", r"(neg|negative|negatif|negativo|- ?ve)"
# Each pattern must match a whole cell, so that "not detected" can never pass for "detected".
_ANY_TEST = {
    POSITIVE: rf"{_YES}|p|\+|1|yes|true",
    NEGATIVE: rf"{_NO}|n|0|no|false",
    FAILED: r"invalid|error( \d+)?|no result|indeterminate|inconclusive|failed|insufficient"
    r"|rejected|inadequate|unsatisfactory|invalide|erreur|sans resultat|inadequat",
}
_OWN_WORDS = {
    "reader": {
        NEGATIVE: rf"no afbs?( seen| found)?|afb (not seen|{_NO})|smear {_NO}|nil"
        r"|aucun baar( observe)?|(absence|pas) de baar",
        "scanty": rf"({_YES} )?(scanty|sc)( [1-9]( ?afbs?)?)?|[1-9] ?afbs?( ?/ ?100( fields)?)?"
        r"|[1-9] ?/ ?100|rares?( baar)?|[1-9] ?baar",
        "1+": rf"(afb |baar |{_YES} )?1 ?\+",
        "2+": rf"(afb |baar |{_YES} )?(2 ?\+|\+\+)",
        "3+": rf"(afb |baar |{_YES} )?(3 ?\+|\+\+\+)",
        # "+2" is 2+ in some programmes, and two bacilli in others, so it has no grade.
        POSITIVE: rf"afb (seen|{_YES})|smear {_YES}|presence de baar|(afb |{_YES} )?\+ ?[1-9]",
    },
    "xpert": {
        NEGATIVE: rf"({_MTB} )?(not detected|non detecte|{_NO})|no {_MTB}( detected)?",
        POSITIVE: rf"({_MTB} )?((trace )?detected?|{_YES}|traces?)( {_AMOUNT})?( {_RIFAMPICIN})?"
        rf"|{_AMOUNT}|t|rr|ti|tt",
        FAILED: "i",
    },
    "culture": {
        NEGATIVE: rf"no growth( (at|after) \d+ (days|weeks))?|ng|(culture|{_MTB}) {_NO}"
        rf"|{_MTB} not (detected|isolated)|pas de croissance",
        POSITIVE: rf"({_YES} )?{_MTB}( detected| isolated| isole| grown| {_YES})?"
        rf"|culture {_YES}|growth|({_YES} )?{_PLUSES}|scanty|[1-9]\d* colon(y|ies)",
        FAILED: r"contaminated|contamination|contam|ntm|mott|contaminee?|mnt",
    },
}


def read_results(path: Path, note: Note) -> dict[str, Results]:
    """Return each slide's results by its ID, or name every word that is not known."""
    rows = read_slide_rows(path, COLUMNS, MAX_SLIDES, note)
    names = dict.fromkeys(name for row in rows for name, cell in row.cells.items() if cell)
    if not names.keys() & set(COLUMNS):
        raise InputError(f"{path}: has no results in a column named reader, xpert or culture")
    if near := [n for n in names if n not in COLUMNS and any(each in n for each in COLUMNS)]:
        note(f"{path}: only reader, xpert and culture are read, and not {listed(near)}.")
    slides: dict[str, tuple[str, Results]] = {}
    unknown: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    problems = []
    for row, slide_id in zip(rows, parse_rows(rows, slide_id_in), strict=True):
        _, results = slides.setdefault(identifier_key(slide_id), (slide_id, {}))
        for test in COLUMNS:
            try:
                result = result_of(test, row.cells.get(test, ""))
            except KeyError:
                unknown[test, row.cells[test]].append(row)
                continue
            if result and results.setdefault(test, result) != result:
                problems.append(f"{row.place}: {slide_id} is listed above with another {test}")
    raise_problems([*(_name_unknown(*key, where) for key, where in unknown.items()), *problems])
    return dict(slides.values())


def result_of(test: str, typed: str) -> str | None:
    """Return what a cell means, or None if the test was not done. Raise KeyError if unknown."""
    words = " ".join(
        re.sub(r"[,;:.()_'`]|(?<=\w) ?- ?(?!ve)(?=\w)", " ", search_key(typed)).split()
    )
    if test == "xpert" and re.fullmatch(r"n ?/?d", words):  # "not done", or "not detected"
        raise KeyError(typed)
    if not typed or re.fullmatch(_NOT_DONE, words):
        return None
    for result, pattern in (*_OWN_WORDS[test].items(), *_ANY_TEST.items()):
        if re.fullmatch(pattern, words):
            return result
    raise KeyError(typed)


def _name_unknown(test: str, word: str, rows: list[Row]) -> str:
    more = f", here and in {len(rows) - 1} more rows" if rows[1:] else ""
    choices = "negative, scanty, 1+, 2+, 3+" if test == "reader" else "positive, negative"
    return (
        f"{rows[0].place}: {test} = {word[:60]!r} is not a known result{more}. "
        f"Write {choices} or no result, or leave it empty if it was not done"
    )
