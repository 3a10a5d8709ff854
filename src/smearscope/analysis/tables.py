"""CSV files, read as spreadsheets really save them and written so that text stays text."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from smearscope.errors import InputError

MAX_TEXT_BYTES = 200_000_000
_HEADER_WITHIN_LINES = 20
_FORMULA_STARTS = tuple("=+-@\t\r")
# A space, or whichever mark is not the decimal one that follows.
_THOUSANDS = re.compile(r" (?=\d{3})|,(?=(\d{3},)*\d{3}\.)|\.(?=(\d{3}\.)*\d{3},)")


@dataclass(frozen=True)
class Row:
    place: str  # file and line, for messages
    cells: dict[str, str]

    def text(self, column: str) -> str:
        if not (cell := self.cells.get(column, "")):
            raise InputError(f"{self.place}: {column} is empty")
        return cell

    def number(self, column: str) -> float:
        cell = self.text(column)
        whole, comma, fraction = cell.lstrip("+-").partition(",")
        if comma and len(fraction) == 3 and len(whole) <= 3 and whole != "0":
            raise InputError(f"{self.place}: is the comma in {column} = {cell} a decimal mark?")
        try:
            value = float(_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell)).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.place}: {column} = {cell!r} is not a number")
        return value


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 10**6} MB")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it again with that encoding") from error


def read_table(path: Path, columns: Sequence[str]) -> list[Row]:
    """The rows below the first line that names all `columns`, in any order and letter case."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = ((f"{path}, line {reader.line_num}", cells) for cells in reader)
        try:
            if (rows := below_header(lines, columns)) is not None:
                return rows
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}") from error
    raise InputError(f"{path}: found no header with the columns {', '.join(columns)}")


def below_header(
    lines: Iterator[tuple[str, list[str]]], columns: Sequence[str]
) -> list[Row] | None:
    """Each line comes with its place. Gives None if no header is near the top."""
    for place, cells in islice(lines, _HEADER_WITHIN_LINES + 1):
        header = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
        if set(columns) <= set(header):
            if twice := [name for name in columns if header.count(name) > 1]:
                raise InputError(f"{place}: there are two columns named {twice[0]}")
            rows = (_row(place, header, cells) for place, cells in lines)
            return [row for row in rows if any(row.cells.values())]
    return None


def _row(place: str, header: list[str], cells: list[str]) -> Row:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{place}: more cells than the header has; is there a stray separator?")
    return Row(place, {name: cell.strip() for name, cell in zip(header, cells, strict=False)})


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], encoding: str = "utf-8"
) -> None:
    """An existing file is replaced only once every row has been written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("w", encoding=encoding, errors="surrogateescape", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            writer.writerows(rows)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def inert_path(path: str) -> str:
    """The same relative path, in a spelling that no spreadsheet takes for a formula."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def inert_text(text: str) -> str:
    """Text that no spreadsheet takes for a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
