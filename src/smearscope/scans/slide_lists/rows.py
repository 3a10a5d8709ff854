"""Reads a CSV or xlsx file that has a row for each slide."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.tables import Row, read_table
from smearscope.errors import InputError
from smearscope.scans.slide_lists.footers import split_footers
from smearscope.scans.slides import clean_slide_id

MAX_BYTES = 5_000_000
_DITTO_MARKS = {'"', "''", "\u201d", "\u3003"}
# What is left of letters that were saved in a code page that lacks them, or read in another.
_GARBLED = re.compile(r"\?\?|\ufffd|^[^A-Za-z]*[\xa1-\xff]{2}[^A-Za-z]*$")
Parsed = TypeVar("Parsed")


def read_slide_rows(path: Path, optional: Sequence[str], most_rows: int, note: Note) -> list[Row]:
    """Return the rows under a header that has `slide_id`.

    `note` is told of what was left out, such as hidden rows and footers.
    """
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: the file is empty")
    if size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from smearscope.scans.slide_lists.workbook import read_workbook  # slow to import

        rows = read_workbook(path, "slide_id", optional, most_rows, note)
    else:
        rows = read_table(path, ["slide_id"], optional, most_rows, note)
    rows, footers = split_footers(rows)
    if footers:
        texts = [
            f"{row.place.rpartition(', ')[2]} ({' '.join(filter(None, row.cells.values()))[:60]})"
            for row in footers
        ]
        note(f"{path}: left out as not being slides: {listed(texts)}.")
    if not rows:
        raise InputError(f"{path}: lists no slides")
    return rows


def parse_rows(rows: Sequence[Row], parse: Callable[[Row], Parsed]) -> list[Parsed]:
    """Parse every row, or name all the faulty ones at once."""
    parsed, problems = [], []
    for row in rows:
        try:
            parsed.append(parse(row))
        except InputError as error:
            problems.append(str(error))
    raise_problems(problems)
    return parsed


def raise_problems(problems: list[str]) -> None:
    """Raise one error that names the first few problems, if there are any."""
    if problems:
        raise InputError(listed(problems, "\n"))


def text_in(row: Row, column: str) -> str:
    """Return the ID or the name in a cell, or refuse one that a spreadsheet has spoilt."""
    # Programs that want a spreadsheet to keep leading zeros write ="0042".
    typed = re.sub(r'^="(.*)"$', r"\1", row.text(column))
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", typed, re.IGNORECASE):
        raise InputError(
            f"{row.place}: a spreadsheet has turned the {column} into {typed}. "
            "Format the column as text, and type it again"
        )
    if re.fullmatch(r"#[A-Z/0]+[!?]|#N/A|#{3,}", typed) or typed in _DITTO_MARKS:
        raise InputError(f"{row.place}: {column} = {typed}; type the row's own value there")
    if _GARBLED.search(typed):
        raise InputError(
            f"{row.place}: the letters of the {column} {typed} were lost in saving. "
            "Save the file as .xlsx, or as CSV UTF-8"
        )
    return typed


def slide_id_in(row: Row) -> str:
    """Return a row's slide ID."""
    typed = text_in(row, "slide_id")
    try:
        return clean_slide_id(typed)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error
