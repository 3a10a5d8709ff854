"""Write a report that consists of tables, as a PDF or as plain text."""

from collections.abc import Sequence
from typing import NamedTuple

from fpdf.fonts import FontFace

from smearscope.lab.reports.page import INK, QUIET, Page, pages_for

Cell = str | int | float
_SIDE_MARGINS_MM = 4


class Section(NamedTuple):
    """A heading, a paragraph and a table, whose first row is its header. Each may be empty."""

    title: str
    text: str = ""
    table: Sequence[Sequence[Cell]] = ()


class Document(NamedTuple):
    """A report. The station's pages show the same sections that are printed."""

    title: str
    subtitle: str
    sections: list[Section]

    def words(self) -> str:
        """Return all the text, from which the fonts are chosen."""
        parts = ([title, text, *(c for row in t for c in row)] for title, text, t in self.sections)
        return " ".join([self.title, self.subtitle, *(str(c) for part in parts for c in part)])


def as_text(document: Document) -> str:
    """Return a document for a terminal."""
    lines = [document.title, document.subtitle]
    for title, text, table in document.sections:
        lines += ["", *filter(None, [title, text])]
        widths = _widths(table)
        lines += ["  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in table]
    return "\n".join(lines)


def as_pdf(document: Document) -> bytes:
    """Return a document as a PDF of as many pages as it needs."""
    with pages_for(words := document.words()) as new_page:
        page = new_page(1)
        page.set_text_shaping(max(words) > "\u024f")  # which is slow, and Latin can do without
        page.set_auto_page_break(True, 28)  # so that it also fits Letter paper
        page.set_title(document.title)
        page.put(document.title, 17)
        page.put(document.subtitle, 10, QUIET)
        for section in document.sections:
            _print_section(page, section)
        return bytes(page.output())


def _print_section(page: Page, section: Section) -> None:
    page.ln(4)
    if page.will_page_break(20 + 6 * min(len(section.table), 12)):
        page.add_page()
    if section.title:
        page.put(section.title, 12)
    if section.text:
        page.put(section.text, 9, QUIET)
    if not section.table:
        return
    page.ln(1)
    page.set_font_size(8.5)
    page.set_text_color(*INK)
    with page.table(
        col_widths=[min(width, 30) + _SIDE_MARGINS_MM for width in _widths(section.table)],
        headings_style=FontFace(fill_color=(230, 234, 239)),
        borders_layout="HORIZONTAL_LINES",
        line_height=4.2,
        padding=(0.8, 1),
        text_align="LEFT",
    ) as table:
        for row in section.table:
            table.row([page.printable(str(cell)) for cell in row])


def _widths(table: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(len(str(cell)) for cell in column) for column in zip(*table, strict=True)]
