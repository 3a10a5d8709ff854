"""Splits CSV text into cells, so that a typed ditto mark or a stray quote swallows no row."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from smearscope.analysis.input_warnings import Note
from smearscope.errors import InputError

MAX_LINE_LENGTH = 100_000
Line = tuple[str, list[str]]  # its place, for messages, and its cells


class CsvLines:
    """Reads CSV text once: call `one_by_one` up to the header, and then `rows`."""

    def __init__(self, path: Path, text: str, delimiter: str, note: Note) -> None:
        self._path, self._delimiter, self._note = path, delimiter, note
        self._lines, self._number = self._numbered(text), 0
        mark = re.escape(delimiter)
        cell = rf'(?: *"(?:[^"]|"")*+" *|[^"{mark}]*)'
        self._well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+\n?")
        # A quote that is a whole cell, or else a well-formed quoted cell, which is left alone.
        self._ditto = re.compile(rf'(?:^|(?<={mark})) *(?:(")(?= *(?:{mark}|$))|"(?:[^"]|"")*+")')

    def one_by_one(self) -> Iterator[Line]:
        """Yield the next lines, for a search for the header."""
        for line in self._lines:
            place, cells = self._place(), self._split(line)
            # A heading may wrap onto a second line, but a title's stray quote must not hide it.
            if _is_open(cells) and len(cells) > 1:
                cells = self._continued_row(place, line)
            yield place, cells

    def rows(self, width: int) -> Iterator[Line]:
        """Yield the remaining rows of a table that has `width` columns."""
        after_ditto = False
        for line in self._lines:
            place, cells = self._place(), self._split(line)
            malformed = '"' in line and not self._well_quoted.fullmatch(line)
            if malformed or ('"' in line and len(cells) < width):
                literal = self._split(self._ditto.sub(_as_text, line))
                if literal != cells and (malformed or len(literal) <= width):
                    cells, after_ditto = literal, _is_open(cells)
            if _is_open(cells):
                cells = self._continued_row(place, line)
                inner = (each for cell in cells for each in cell.split("\n")[1:])
                if any(each.count(self._delimiter) >= width - 1 for each in inner):
                    self._note(f"{place}: quotes make one row of this and line {self._number}.")
            elif after_ditto and any(re.fullmatch(r'[^"]*[^"\d]"', cell) for cell in cells):
                raise self._unpaired(place)  # what looked like a ditto mark opened a cell
            yield place, cells

    def _split(self, line: str) -> list[str]:
        if '"' not in line:
            return line[:-1].split(self._delimiter)
        return next(csv.reader([line], delimiter=self._delimiter, skipinitialspace=True))

    def _continued_row(self, place: str, line: str) -> list[str]:
        """Return the cells of a row in which a quoted cell continues on the next lines."""
        lines = chain([line], self._lines)
        try:
            return next(
                csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
            )
        except csv.Error as error:
            raise self._unpaired(place) from error

    def _unpaired(self, place: str) -> InputError:
        return InputError(f"{place}: a quotation mark has no partner; remove it")

    def _numbered(self, text: str) -> Iterator[str]:
        for self._number, line in enumerate(re.finditer(r"(.*)\n|(.+)", text), 1):
            if len(line[0]) > MAX_LINE_LENGTH:
                raise InputError(f"{self._place()}: longer than {MAX_LINE_LENGTH} characters")
            yield f"{line[1] or line[2] or ''}\n"

    def _place(self) -> str:
        return f"{self._path}, line {self._number}"


def _is_open(cells: list[str]) -> bool:
    """Return whether the line ended inside quotes, which puts its line end into the last cell."""
    return cells[-1].endswith("\n")


def _as_text(found: re.Match[str]) -> str:
    return '""""' if found[1] else found[0]
