"""Reads a worklist, as a laboratory saves it from a spreadsheet."""

import re
from pathlib import Path

from pydantic import PositiveInt

from smearscope.analysis.notes import Note, listed, warn
from smearscope.analysis.tables import Row, read_table
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scans.slides import SlideId, clean_slide_id
from smearscope.scope.batch.footers import split_footers

MAX_SLIDES = 2000
MAX_BYTES = 5_000_000
_YES = {"yes", "y", "true", "1", "x", "oiled", "oil"}
_NO = {"", "no", "n", "false", "0", "dry"}
_DITTO_MARKS = {'"', "''", "\u201d", "\u3003"}
_OPTIONAL = "slot", "oiled", "simulated_sample"
_MOST_ROWS = 2 * MAX_SLIDES  # leaves room for spare rows and footers
# What is left of letters that were saved in a code page that lacks them, or read in another.
_GARBLED = re.compile(r"\?\?|\ufffd|^[^A-Za-z]*[\xa1-\xff]{2}[^A-Za-z]*$")


class Entry(Frozen):
    """One slide of a worklist."""

    slide_id: SlideId
    slot: PositiveInt | None = None
    oiled: bool = False
    sample: str | None = None  # for a simulated rig
    place: str = "worklist"  # for messages


def read_worklist(path: Path, note: Note = warn) -> list[Entry]:
    """Return the slides of a CSV or xlsx file, or name every faulty row at once.

    `note` is told of what was left out, such as hidden rows and footers.
    """
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: the file is empty")
    if size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from smearscope.scope.batch.workbook import read_workbook  # slow to import

        rows = read_workbook(path, "slide_id", _OPTIONAL, _MOST_ROWS, note)
    else:
        rows = read_table(path, ["slide_id"], _OPTIONAL, _MOST_ROWS, note)
    rows, footers = split_footers(rows)
    entries, problems = [], []
    for row in rows:
        try:
            entries.append(_entry(row))
        except InputError as error:
            problems.append(str(error))
    raise_problems(problems)
    if footers:
        texts = [
            f"{row.place.rpartition(', ')[2]} ({' '.join(filter(None, row.cells.values()))[:60]})"
            for row in footers
        ]
        note(f"{path}: left out as not being slides: {listed(texts)}.")
    if not entries:
        raise InputError(f"{path}: lists no slides")
    return entries


def raise_problems(problems: list[str]) -> None:
    """Raise one error that names the first few problems, if there are any."""
    if problems:
        raise InputError(listed(problems, "\n"))


def _entry(row: Row) -> Entry:
    # Programs that want a spreadsheet to keep leading zeros write ="0042".
    typed = re.sub(r'^="(.*)"$', r"\1", row.text("slide_id"))
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", typed, re.IGNORECASE):
        raise InputError(
            f"{row.place}: a spreadsheet has turned the slide_id into {typed}. "
            "Format the column as text, and type it again"
        )
    if re.fullmatch(r"#[A-Z/0]+[!?]|#N/A|#{3,}", typed) or typed in _DITTO_MARKS:
        raise InputError(f"{row.place}: slide_id = {typed}; type the slide's own ID there")
    if _GARBLED.search(typed):
        raise InputError(
            f"{row.place}: the letters of the slide_id {typed} were lost in saving. "
            "Save the worklist as .xlsx, or as CSV UTF-8"
        )
    try:
        slide_id = clean_slide_id(typed)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from error
    slot = row.number("slot") if row.cells.get("slot") else None
    if slot is not None and (slot < 1 or slot % 1):
        raise InputError(f"{row.place}: slot = {slot:g}; slots are 1, 2, 3 and so on")
    if (oiled := row.cells.get("oiled", "").casefold()) not in _YES | _NO:
        raise InputError(f"{row.place}: oiled = {row.cells['oiled']!r}; write yes or no")
    return Entry(
        slide_id=slide_id,
        slot=int(slot) if slot else None,
        oiled=oiled in _YES,
        sample=row.cells.get("simulated_sample") or None,
        place=row.place,
    )
