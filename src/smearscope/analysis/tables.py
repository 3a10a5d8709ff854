"""Reads CSV files as spreadsheets really save them, and writes them so that text stays text."""

import csv
import locale
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import charset_normalizer

from smearscope.analysis.csv_lines import CsvLines, Line
from smearscope.analysis.input_warnings import Note, warn
from smearscope.atomic_files import replacing
from smearscope.errors import InputError

MAX_STORED_BYTES, MAX_TYPED_BYTES = 200_000_000, 30_000_000
MAX_ROWS, MAX_CELLS = 500_000, 4_000_000
_HEADER_WITHIN_LINES = 20
_FORMULA_MARKS = "=+-@\uff1d\uff0b\uff0d\uff20"
_FORMULA = re.compile(rf"[\t\r]|\s*[{re.escape(_FORMULA_MARKS)}]")
# Where a spreadsheet that expects another separator than the comma would begin a new cell.
_FORMULA_WITHIN = re.compile(rf'(?<=[;\t|\r\n])(?=[ "]*[{re.escape(_FORMULA_MARKS)}])')
# A space or apostrophe, or whichever mark is not the decimal one that follows.
_THOUSANDS = re.compile(r"[ '\u2019](?=\d{3})|,(?=(\d{3},)*\d{3}\.)|\.(?=(\d{3}\.)*\d{3},)")
_DECIMAL_POINT = re.compile(r"(?m)(^|;) *-?(\d+\.(\d\d?|\d{4,})|(0|\d{4,})\.\d+) *(;|$)")


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a table, with its cells by column name."""

    place: str  # file and line, for messages
    cells: dict[str, str]
    after_gap: bool = False  # an empty row lies above it
    dots_group_digits: bool = False  # its file may write 1250 as 1.250

    def text(self, column: str) -> str:
        """Return a cell's text, or refuse if it is empty."""
        if not (cell := self.cells.get(column, "")):
            raise InputError(f"{self.place}: {column} is empty")
        return cell

    def number(self, column: str) -> float:
        """Return a cell's number, in any country's notation, or refuse if it is ambiguous."""
        cell = self.text(column)
        typed = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
        ambiguous = re.fullmatch(r"[+-]?[1-9]\d{0,2}([,.])\d{3}", typed)
        if ambiguous and (ambiguous[1] == "," or self.dots_group_digits):
            raise InputError(
                f"{self.place}: is the mark in {column} = {cell} a decimal mark? "
                "Add a 0 at the end if it is, and leave the mark out if it is not"
            )
        try:
            value = float(_THOUSANDS.sub("", typed).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.place}: {column} = {cell!r} is not a number")
        return value


def read_text(path: Path) -> str:
    """Return the text of a file that Smearscope wrote, which is always UTF-8."""
    try:
        return read_bytes(path, MAX_STORED_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again with that encoding") from error


def read_typed_text(path: Path, most_bytes: int = MAX_TYPED_BYTES) -> str:
    """Return the text of a user's file, in any encoding that Excel and Notepad save."""
    # A few short lines cannot show their language, so the first encoding that is valid is taken:
    # with a sample of one character, the library has no statistics to weigh against that.
    text = charset_normalizer.from_bytes(
        read_bytes(path, most_bytes),
        cp_isolation=["utf_8", "utf_16", locale.getencoding() if os.name == "nt" else "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path}: not a text file, or in an unknown encoding; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", str(text))


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """Return a file's content, or refuse it if it is larger than `most_bytes`."""
    try:
        if path.stat().st_size > most_bytes:
            raise InputError(f"{path}: larger than the limit of {most_bytes // 10**6} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_table(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    most_rows: int = MAX_ROWS,
    note: Note = warn,
) -> list[Row]:
    """Return the rows below the first line that names all `columns`, in any order and case."""
    if not (text := read_typed_text(path)).strip():
        raise InputError(f"{path}: the file is empty")
    for delimiter in ",;\t|":
        lines = CsvLines(path, text, delimiter, note)
        if header := find_header(lines.one_by_one(), columns, optional):
            # Spreadsheets separate cells with semicolons where the decimal mark is a comma.
            dots_group_digits = delimiter == ";" and not _DECIMAL_POINT.search(text)
            return rows_below(header, lines.rows(len(header)), most_rows, dots_group_digits)
    raise InputError(f"{path}: found no header with the columns {', '.join(columns)}")


def column_name(cell: str) -> str:
    """Spell a header's cell as the product names its columns: `Slide ID:` gives `slide_id`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", cell))
    return "_".join(re.findall(r"[^\W_]+", words.lower()))


def find_header(
    lines: Iterator[Line], columns: Sequence[str], optional: Sequence[str] = ()
) -> list[str] | None:
    """Take lines up to the header, and return its names, or None if it is not near the top."""
    for place, cells in islice(lines, _HEADER_WITHIN_LINES + 1):
        if set(columns) <= set(header := list(map(column_name, cells))):
            if twice := [name for name in (*columns, *optional) if header.count(name) > 1]:
                raise InputError(f"{place}: there are two columns named {twice[0]}")
            return header
    return None


def rows_below(
    header: list[str], lines: Iterable[Line], most_rows: int, dots_group_digits: bool = False
) -> list[Row]:
    """Return the rows that hold anything, but not a repeat of the header on a new page."""
    most_rows = min(most_rows, MAX_CELLS // len(header))
    # A column with no name, or a repeated one, is kept under its position.
    counts = Counter(header)
    names = [name if name and counts[name] == 1 else f"#{n}" for n, name in enumerate(header)]
    rows: list[Row] = []
    after_gap, named = False, next(n for n, name in enumerate(header) if name)
    for place, cells in lines:
        if not any(cells := [cell.strip() for cell in cells]):
            after_gap = True
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{place}: more cells than the header has; is there a stray separator?"
            )
        if len(rows) == most_rows:
            raise InputError(f"{place}: past the limit of {most_rows} rows")
        repeats = len(cells) > named and cells[named][:1].lower() == header[named][0]
        if not (repeats and list(map(column_name, cells)) == header[: len(cells)]):
            rows.append(
                Row(place, dict(zip(names, cells, strict=False)), after_gap, dots_group_digits)
            )
        after_gap = False
    return rows


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8"
) -> None:
    """Write a CSV file. An existing file is replaced only once every row has been written."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding=encoding, errors="surrogateescape", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def inert_path(path: str) -> str:
    """Spell a relative path so that no spreadsheet takes any part of it for a formula."""
    return inert_text(f"./{path}" if _FORMULA.match(path) else path)


def inert_text(text: str) -> str:
    """Put an apostrophe wherever a spreadsheet could take what follows for a formula.

    That is at the start, and after any character at which a spreadsheet set up for another
    country splits cells. Quoting the cell does not prevent that.
    """
    text = _FORMULA_WITHIN.sub("'", text)
    return f"'{text}" if _FORMULA.match(text) else text
