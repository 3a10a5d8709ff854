"""Register the specimens that a worklist's patient columns describe."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.tables import Row
from smearscope.assays.catalogue import rules_of
from smearscope.errors import InputError
from smearscope.lab.records import Specimen
from smearscope.lab.review.details import check_dates
from smearscope.lab.session import Transaction
from smearscope.lab.specimens import links, registration
from smearscope.lab.specimens.registration import NewSpecimen
from smearscope.scans.slide_lists.rows import (
    parse_rows,
    raise_problems,
    read_slide_rows,
    slide_id_in,
    text_in,
)

_MOST_ROWS = 4000
_SYNONYMS = {
    "family_name": ("surname", "last_name", "name", "patient_name", "nom"),
    "given_name": ("first_name", "prénom", "prenom"),
    "birth_date": ("date_of_birth", "dob", "date_de_naissance"),
    "age_years": ("age", "âge"),
    "sex": ("gender", "sexe"),
    "purpose": ("motif",),
    "collected_on": ("date_collected", "collection_date"),
    "follow_up_month": ("month_of_follow_up",),
    "sample_number": ("specimen_number",),
}
_FIELDS = {
    each: name for name in Specimen.model_fields for each in (name, *_SYNONYMS.get(name, ()))
}
_DATES = "birth_date", "collected_on"
_CHOICES = {
    "sex": {"f": "female", "m": "male", "féminin": "female", "masculin": "male"},
    "purpose": {
        "follow up": "follow-up",
        "followup": "follow-up",
        "fu": "follow-up",
        "dx": "diagnosis",
        "diagnostic": "diagnosis",
        "suivi": "follow-up",
    },
    "appearance": {"blood stained": "blood-stained", "saliva": "salivary"},
}
_OF_THE_MICROSCOPE = "slide_id", "slot", "oiled", "simulated_sample"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([ T]\d\d:\d\d.*)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")


def read_specimens(path: Path, assay: str, note: Note) -> list[NewSpecimen]:
    """Return a specimen for each row that names a patient, and note the columns that are unused."""
    texts = [column for column, name in _FIELDS.items() if name not in _DATES]
    rows = read_slide_rows(path, texts, _MOST_ROWS, lambda _: None)  # the batch notes footers
    filled = dict.fromkeys(column for row in rows for column, cell in row.cells.items() if cell)
    columns: dict[str, str] = {}
    for column in filter(_FIELDS.__contains__, filled if rules_of(assay).has_controls else ()):
        if (other := columns.setdefault(_FIELDS[column], column)) != column:
            raise InputError(f"{path}: the columns {other} and {column} mean the same; keep one")
    used = {*_OF_THE_MICROSCOPE, *columns.values()}
    if unused := [column for column in filled if column not in used and column[0] != "#"]:
        note(f"{path}: these columns are not stored: {listed(unused)}.")
    day_first = _is_day_first(
        [row.cells.get(columns.get(n, ""), "") for row in rows for n in _DATES]
    )
    found = parse_rows(rows, lambda row: _specimen(row, columns, day_first))
    if unnamed := [e.number for e in found if e.specimen.stored() and not e.specimen.has_patient]:
        note(f"{path}: no details are stored for the slides with no patient: {listed(unnamed)}.")
    return [each for each in found if each.specimen.has_patient]


def register_all(tx: Transaction, listed_specimens: Sequence[NewSpecimen]) -> None:
    """Register each specimen, unless it has been already, as when a batch is resumed."""
    problems, today = [], date.today()
    for new in listed_specimens:
        earlier = links.latest_registered(tx.db, new.number, today)
        if earlier and earlier.day >= today - timedelta(links.OPEN_DAYS):
            if new.specimen.same_patient(Specimen.from_stored(earlier.details)):
                continue
            if links.awaiting_scan(tx.db, new.number, today):
                problems.append(
                    f"{new.number} was registered on {earlier.day} for another patient. Give the "
                    "slide another ID, or correct that specimen."
                )
                continue
        registration.add(tx, new)
    raise_problems(problems)


def _specimen(row: Row, columns: dict[str, str], day_first: bool | None) -> NewSpecimen:
    values: dict[str, Any] = {}
    for name, column in columns.items():
        if not (cell := row.cells.get(column)):
            continue
        if name in _DATES:
            values[name] = _date(row, column, day_first)
        elif name in _CHOICES:
            values[name] = _CHOICES[name].get(cell.casefold(), cell.casefold())
        else:
            values[name] = cell if name == "remarks" else text_in(row, column)
    number = slide_id_in(row)
    try:
        if not (specimen := Specimen.model_validate(values)).has_patient:
            return NewSpecimen.model_construct(number=number, specimen=specimen)
        check_dates(Specimen(), specimen)
        return NewSpecimen(number=number, specimen=specimen)
    except ValidationError as error:
        first = error.errors()[0]
        column, cause = columns.get(str(first["loc"][0]), "slide_id"), first["msg"]
        raise InputError(f"{row.place}: {column} = {row.cells[column][:80]!r}: {cause}") from error
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error


def _is_day_first(cells: list[str]) -> bool | None:
    """Say whether a file's dates begin with the day, or None if they do not show it."""
    pairs = [(int(m[1]), int(m[2])) for m in map(_YEAR_LAST.fullmatch, cells) if m]
    shown = {first > 12 for first, second in pairs if max(first, second) > 12}
    return shown.pop() if len(shown) == 1 else None


def _date(row: Row, column: str, day_first: bool | None) -> date:
    cell = row.cells[column]
    with suppress(ValueError):
        if parts := _YEAR_FIRST.fullmatch(cell):
            return date(*map(int, parts.groups()[:3]))
        if parts := _YEAR_LAST.fullmatch(cell):
            first, second, year = map(int, parts.groups())
            if day_first is not None or first == second:
                return date(year, second, first) if day_first else date(year, first, second)
    raise InputError(
        f"{row.place}: {column} = {cell[:80]!r} is no date, or could be read in two ways. "
        "Write it as year-month-day, such as 1990-12-31"
    )
