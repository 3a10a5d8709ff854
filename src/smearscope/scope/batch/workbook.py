"""The table in an Excel workbook, with each cell as the person who typed it sees it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from smearscope.analysis.tables import Row, below_header
from smearscope.errors import InputError

_MOST_UNPACKED_BYTES = 50_000_000
_MOST_COLUMNS = 100
_MOST_ROWS = 50_000  # formatted empty ones included
_UNCLEAR = "\0"  # marks a cell whose text cannot be known


def read_workbook(path: Path, key: str) -> list[Row]:
    """From the one visible sheet that has the column `key`."""
    try:
        with ZipFile(path) as packed:
            if sum(each.file_size for each in packed.infolist()) > _MOST_UNPACKED_BYTES:
                raise InputError(f"{path}: holds over {_MOST_UNPACKED_BYTES // 10**6} MB unpacked")
        with (
            warnings.catch_warnings(action="ignore"),  # about styles and the like
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tables = {each.title: below_header(_lines(path, each), [key]) for each in sheets}
    except (InputError, OSError):
        raise
    except Exception as error:  # a damaged file can raise anything in the XML parser
        raise InputError(f"{path}: damaged, protected by a password, or no workbook") from error
    filled = {title: rows for title, rows in tables.items() if rows}
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {', '.join(filled)} all list slides; keep one")
    if all(rows is None for rows in tables.values()):
        raise InputError(f"{path}: found no header with the column {key}")
    rows = next(iter(filled.values()), [])
    for row in rows:
        if (cell := row.cells.get(key, "")).startswith(_UNCLEAR):
            raise InputError(
                f"{row.place}: {key} is stored as {cell[1:]}. "
                "Format the column as text, and type it again"
            )
    return rows


def _lines(path: Path, sheet: Any) -> Iterator[tuple[str, list[str]]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    for number, cells in enumerate(sheet.iter_rows(max_col=_MOST_COLUMNS), 1):
        texts = [_text(cell) for cell in cells]
        if number > _MOST_ROWS and any(texts):
            raise InputError(f"{path}: has more than {_MOST_ROWS} rows")
        yield f"{path}, row {number}", texts


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return f"{_UNCLEAR}the date {value:%Y-%m-%d}"
    if cell.data_type == "e":
        return f"{_UNCLEAR}the error {value}"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if abs(value) >= 1e15:
        return f"{_UNCLEAR}a number too long for a spreadsheet to keep whole"
    if value % 1:
        return str(value)
    if re.fullmatch(r"General|@|0+|[#,]*0(\.0+)?", cell.number_format):
        zeros = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return f"{int(value):0{zeros}}"
    return f"{_UNCLEAR}a number shown as {cell.number_format}"
