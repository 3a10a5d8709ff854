"""A worklist, as a laboratory saves it from a spreadsheet."""

import re
from pathlib import Path

from pydantic import PositiveInt

from smearscope.analysis.tables import Row, read_table
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.scope.storage.slides import SlideId, clean_slide_id

MAX_SLIDES = 2000
MAX_BYTES = 5_000_000
_YES = {"yes", "y", "true", "1", "x", "oiled", "oil"}
_NO = {"", "no", "n", "false", "0", "dry"}
_MOST_PROBLEMS = 10


class Entry(Frozen):
    slide_id: SlideId
    slot: PositiveInt | None = None
    oiled: bool = False
    sample: str | None = None  # for a simulated rig
    place: str = "worklist"  # for messages


def read_worklist(path: Path) -> list[Entry]:
    """Names every faulty row at once."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path}: save it as .xlsx or .csv")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from smearscope.scope.batch.workbook import read_workbook  # slow to import

        rows = read_workbook(path, "slide_id")
    else:
        rows = read_table(path, ["slide_id"])
    if rows and rows[-1].cells.get("slide_id", "").casefold().rstrip(":s") in ("total", "sum"):
        rows.pop()
    entries, problems = [], []
    for row in rows:
        try:
            entries.append(_entry(row))
        except InputError as error:
            problems.append(str(error))
    complain_of(problems)
    if not entries:
        raise InputError(f"{path}: lists no slides")
    return entries


def complain_of(problems: list[str]) -> None:
    if more := problems[_MOST_PROBLEMS:]:
        problems = [*problems[:_MOST_PROBLEMS], f"and {len(more)} more"]
    if problems:
        raise InputError("\n".join(problems))


def _entry(row: Row) -> Entry:
    # Programs that want a spreadsheet to keep leading zeros write ="0042".
    typed = re.sub(r'^="(.*)"$', r"\1", row.text("slide_id"))
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", typed, re.IGNORECASE):
        raise InputError(
            f"{row.place}: a spreadsheet has turned the slide_id into {typed}. "
            "Format the column as text, and type it again"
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
