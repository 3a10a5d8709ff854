"""Reads the table in an Excel workbook, as the person who has it open sees it."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from itertools import chain, pairwise
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from openpyxl import load_workbook, utils

from smearscope.analysis.csv_lines import Line
from smearscope.analysis.input_warnings import Note, listed
from smearscope.analysis.tables import Row, column_name, find_header, rows_below
from smearscope.errors import InputError

MAX_UNPACKED_BYTES, MAX_STYLE_BYTES = 30_000_000, 3_000_000
_STREAMED = re.compile(r".*(worksheets/[^/]*|sharedStrings)\.xml", re.IGNORECASE)
_MOST_COLUMNS = 100
_MOST_ROWS = 50_000  # hidden ones included
_RETYPE = "Format the column as text, and type it again"


def read_workbook(
    path: Path, key: str, optional: Sequence[str], most_rows: int, note: Note
) -> list[Row]:
    """Return the visible rows of the one visible sheet that has the column `key`."""
    try:
        _check_size(path)
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and the like
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheets = [_Sheet(path, each, key, optional) for each in book.worksheets]
            sheets = [sheet for sheet in sheets if sheet.header]
            tables = {sheet: sheet.rows(most_rows) for sheet in sheets if sheet.visible}
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # a damaged file can raise anything in the XML parser
        raise InputError(f"{path}: damaged, protected by a password, or no workbook") from error
    filled = [sheet for sheet, rows in tables.items() if rows]
    if len(filled) > 1:
        titles = listed([sheet.title for sheet in filled])
        raise InputError(f"{path}: the sheets {titles} all list slides; keep one")
    if not tables:
        raise InputError(f"{path}: found no header with the column {key} on a visible sheet")
    if hidden := [sheet.title for sheet in sheets if not sheet.visible]:
        note(f"{path}: left out the hidden sheets: {listed(hidden)}.")
    sheet = (filled or list(tables))[0]
    if sheet.left_out:
        note(f"{path}: left out the hidden or filtered rows: {listed(sheet.left_out)}.")
    return tables[sheet]


def _check_size(path: Path) -> None:
    """Refuse a workbook that openpyxl would need much memory for.

    It streams a sheet row by row and the shared texts one by one, and builds all else whole.
    """
    with ZipFile(path) as packed:
        parts = [each for each in packed.infolist() if "/media/" not in each.filename]
        streamed = [each for each in parts if _STREAMED.fullmatch(each.filename)]
        all_bytes, streamed_bytes = (
            sum(part.file_size for part in each) for each in (parts, streamed)
        )
        if (
            all_bytes > MAX_UNPACKED_BYTES
            or all_bytes - streamed_bytes > MAX_STYLE_BYTES
            or any(_has_long_row(packed.read(each)) for each in streamed)
        ):
            raise InputError(
                f"{path}: holds over {MAX_UNPACKED_BYTES // 10**6} MB unpacked, or over "
                f"{MAX_STYLE_BYTES // 10**6} MB of formatting or in one row. Copy the slides to "
                "a new workbook"
            )


def _has_long_row(xml: bytes) -> bool:
    starts = (each.start() for each in re.finditer(rb"<(\w+:)?(row|si)\b", xml))
    return any(b - a > MAX_STYLE_BYTES for a, b in pairwise(chain([0], starts, [len(xml)])))


@dataclass
class _Layout:
    """What openpyxl's streaming reader leaves out. Rows and columns count from 1."""

    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    uncalculated: set[tuple[int, int]] = field(default_factory=set)  # formulas with no result
    merged_down: set[tuple[int, int]] = field(default_factory=set)  # the top cell of each
    last_row: int = 0  # that holds anything


def _layout_of(path: Path, sheet: Any) -> _Layout:
    layout, number = _Layout(), 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag, keys = element.tag.rpartition("}")[2], element.attrib
            if tag not in ("row", "col", "mergeCell"):
                continue
            size = float(keys.get("ht", keys.get("width", 1)))
            hidden = keys.get("hidden") in ("1", "true") or size == 0
            if tag == "col" and hidden:
                last = min(int(keys["max"]), _MOST_COLUMNS)
                layout.hidden_columns.update(range(int(keys["min"]), last + 1))
            elif tag == "mergeCell":
                left, top, _, bottom = utils.range_boundaries(keys["ref"])
                layout.merged_down.update([(top, left)] * (bottom > top))
            elif tag == "row":
                number = int(keys.get("r", number + 1))
                layout.hidden_rows.update([number] * hidden)
                layout.last_row = number if any(map(len, element)) else layout.last_row
                for cell in element.iterfind("{*}c[{*}f]"):
                    if cell.get("r") and cell.get("t") != "str" and not cell.findtext("{*}v"):
                        layout.uncalculated.add((number, utils.range_boundaries(cell.get("r"))[0]))
            element.clear()
    if layout.last_row > _MOST_ROWS:
        raise InputError(f"{path}: the sheet {sheet.title} has more than {_MOST_ROWS} rows")
    return layout


class _Sheet:
    def __init__(self, path: Path, sheet: Any, key: str, optional: Sequence[str]) -> None:
        self.title, self.visible = sheet.title, sheet.sheet_state == "visible"
        self.left_out: list[str] = []
        self._path, self._key, self._used = path, key, (key, *optional)
        self._hidden_names: set[str] = set()
        self._layout = _layout_of(path, sheet)
        self.header: list[str] | None = None
        self._lines = self._read(sheet)
        self.header = find_header(self._lines, [key], optional)

    def rows(self, most_rows: int) -> list[Row]:
        """Return the rows below the header. A column that decides anything must be in sight."""
        header = self.header or []
        if unseen := [name for name in self._used if name in self._hidden_names - set(header)]:
            raise InputError(f"{self._path}: the column {unseen[0]} is hidden; show or delete it")
        return rows_below(header, self._lines, most_rows)

    def _read(self, sheet: Any) -> Iterator[Line]:
        sheet.reset_dimensions()  # some programs state them wrongly
        rows = sheet.iter_rows(max_col=_MOST_COLUMNS, max_row=self._layout.last_row or 1)
        hidden_columns = self._layout.hidden_columns
        for number, cells in enumerate(rows, 1):
            place, texts = f"{self._path}, row {number}", list(map(_text, cells))
            if self.header is None:
                self._hidden_names = {column_name(texts[n - 1]) for n in hidden_columns}
            for column in hidden_columns:
                texts[column - 1] = ""
            if self.header and number in self._layout.hidden_rows:
                if any(texts):
                    self.left_out.append(f"row {number} ({texts[self.header.index(self._key)]})")
                continue
            for name in self._used if self.header else ():
                if name in (header := self.header or []):
                    column = header.index(name)
                    self._check(place, name, cells[column], (number, column + 1))
            yield place, texts
            if self.header is None and self._key in self._hidden_names and self.visible:
                raise InputError(f"{self._path}: the column {self._key} is hidden; show it")

    def _check(self, place: str, name: str, cell: Any, position: tuple[int, int]) -> None:
        """Refuse a cell whose stored value may not be what its reader sees."""
        if position in self._layout.uncalculated:
            trouble = "is a formula with no result. Open the workbook in Excel, and save it"
        elif cell.value is None:
            return
        elif cell.data_type == "e":
            trouble = f"shows the error {cell.value}"
        elif name != self._key and position in self._layout.merged_down:
            trouble = "is merged with the cells below. Give each row its own"
        elif name == self._key and cell.font and cell.font.strike:
            trouble = f"{cell.value} is struck through. Delete the row, or remove the line"
        elif isinstance(cell.value, date | time | timedelta):
            kind = "date" if isinstance(cell.value, date) else "time"
            trouble = (
                f"is stored as the {kind} {str(cell.value).removesuffix(' 00:00:00')}. {_RETYPE}"
            )
        elif name == self._key and (doubt := _doubt_about_number(cell)):
            trouble = f"is stored as {doubt}. {_RETYPE}"
        else:
            return
        raise InputError(f"{place}: {name} {trouble}")


def _text(cell: Any) -> str:
    if not _is_number(cell.value) or cell.value % 1:
        return "" if cell.value is None else str(cell.value)
    zeros = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
    return f"{int(cell.value):0{zeros}}"


def _doubt_about_number(cell: Any) -> str | None:
    if not _is_number(cell.value):
        return None
    if abs(cell.value) >= 1e15:
        return "a number too long for a spreadsheet to keep whole"
    if cell.value % 1 or re.fullmatch(r"General|@|0+|[#,]*0(\.0+)?", cell.number_format):
        return None
    return f"the number {cell.value}, and shown in another form"


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
