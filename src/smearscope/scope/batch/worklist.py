"""Reads a worklist, as a laboratory saves it from a spreadsheet."""

from pathlib import Path

from pydantic import PositiveInt

from smearscope.analysis.input_warnings import Note, warn
from smearscope.analysis.tables import Row
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scans.slide_lists.rows import parse_rows, read_slide_rows, slide_id_in
from smearscope.scans.slides import SlideId

MAX_SLIDES = 2000
_YES = {"yes", "y", "true", "1", "x", "oiled", "oil"}
_NO = {"", "no", "n", "false", "0", "dry"}
_OPTIONAL = "slot", "oiled", "simulated_sample"
MOST_ROWS = 2 * MAX_SLIDES  # leaves room for spare rows and footers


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
    return parse_rows(read_slide_rows(path, _OPTIONAL, MOST_ROWS, note), _entry)


def _entry(row: Row) -> Entry:
    slide_id = slide_id_in(row)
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
