"""Write a report that consists of tables, as a PDF, a spreadsheet or plain text."""

import io
from collections.abc import Sequence
from typing import NamedTuple, Self

from fpdf.fonts import FontFace

from smearscope.lab.reports.page import INK, QUIET, Page, pages_for
from smearscope.translation.translator import Translator

Cell = str | int | float
_SPARE_LETTERS = 4  # in the width of each column
_PLOT_MM = 40


class Section(NamedTuple):
    """A heading, a paragraph and a table, whose first row is its header. Each may be empty."""

    title: str
    text: str = ""
    table: Sequence[Sequence[Cell]] = ()
    is_plotted: bool = False  # the last column holds percentages, which are also drawn as bars
    has_ids: bool = False  # the first column holds identifiers, which are never translated

    def translated(self, translate: Translator) -> Self:
        """Return this section in another language."""
        table = [
            [
                cell
                if not isinstance(cell, str) or (self.has_ids and y and not x)
                else translate(cell)
                for x, cell in enumerate(row)
            ]
            for y, row in enumerate(self.table)
        ]
        return self._replace(title=translate(self.title), text=translate(self.text), table=table)

    def bars(self) -> list[tuple[Cell, float]]:
        """Return the name and the height of each bar of the plot."""
        return [(row[0], float(row[-1] or 0)) for row in self.table[1:]]


class Document(NamedTuple):
    """A report. The station's pages show the same sections that are printed."""

    title: str
    subtitle: str
    sections: list[Section]
    laboratory: str = ""

    @property
    def byline(self) -> str:
        return ". ".join(filter(None, [self.laboratory, self.subtitle]))

    def translated(self, translate: Translator) -> Self:
        """Return this document in another language."""
        sections = [each.translated(translate) for each in self.sections]
        note = " A language model translated this report." * bool(translate.messages)
        title, subtitle = translate(self.title), translate(self.subtitle + note)
        return self._replace(title=title, subtitle=subtitle, sections=sections)

    def words(self) -> str:
        """Return all the text, from which the fonts are chosen."""
        parts = (
            [title, text, *(c for row in t for c in row)] for title, text, t, *_ in self.sections
        )
        return " ".join([self.title, self.byline, *(str(c) for part in parts for c in part)])


def as_text(document: Document) -> str:
    """Return a document for a terminal."""
    lines = [document.title, document.byline]
    for title, text, table, *_ in document.sections:
        lines += ["", *filter(None, [title, text])]
        widths = _widths(table)
        lines += ["  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in table]
    return "\n".join(lines)


def as_workbook(document: Document) -> bytes:
    """Return a document as an xlsx file with one sheet, in which numbers are numbers."""
    from openpyxl import Workbook  # slow to import
    from openpyxl.styles import Alignment, Font

    sheet = (book := Workbook()).active

    def add(row: Sequence[Cell], bold: bool = False, wrap: bool = False) -> None:
        sheet.append([None if value == "" else value for value in row])
        for cell in sheet[sheet.max_row]:
            cell.font, cell.alignment = Font(bold=bold), Alignment(wrap_text=wrap)
            if cell.data_type == "f":  # a name that begins with = is still a name
                cell.data_type = "s"

    add([document.title], bold=True)
    add([document.byline])
    for section in document.sections:
        add([""])
        for line in filter(None, [section.title, section.text]):
            add([line], bold=line == section.title)
        for index, row in enumerate(section.table):
            add(row, bold=not index, wrap=not index)
    for letter in "ABCDEFG":
        sheet.column_dimensions[letter].width = 38 if letter == "A" else 13
    book.save(content := io.BytesIO())
    return content.getvalue()


def as_pdf(document: Document) -> bytes:
    """Return a document as a PDF of as many pages as it needs."""
    with pages_for(words := document.words()) as new_page:
        page = new_page(1)
        page.set_text_shaping(max(words) > "\u024f")  # which is slow, and Latin can do without
        page.set_auto_page_break(True, 28)  # so that it also fits Letter paper
        page.set_title(document.title)
        page.put(document.title, 17)
        page.put(document.byline, 10, QUIET)
        for section in document.sections:
            _print_section(page, section)
        return bytes(page.output())


def _print_section(page: Page, section: Section) -> None:
    page.ln(4)
    if page.will_page_break(20 + 6 * min(len(section.table), 12) + _PLOT_MM * section.is_plotted):
        page.add_page()
    if section.title:
        page.put(section.title, 12)
    if section.text:
        page.put(section.text, 9, QUIET)
    if not section.table:
        return
    if section.is_plotted:
        _plot(page, section.bars())
    page.ln(1)
    page.set_font_size(8.5)
    page.set_text_color(*INK)
    with page.table(
        col_widths=[min(width, 30) + _SPARE_LETTERS for width in _widths(section.table)],
        headings_style=FontFace(fill_color=(230, 234, 239)),
        borders_layout="HORIZONTAL_LINES",
        line_height=4.2,
        padding=(0.8, 1),
        text_align="LEFT",
    ) as table:
        for row in section.table:
            table.row([page.printable(str(cell)) for cell in row])


def _plot(page: Page, bars: list[tuple[Cell, float]]) -> None:
    highest, step_mm = max(1, *(value for _, value in bars)), page.epw / len(bars)
    base_mm = page.y + _PLOT_MM - 6
    page.set_font_size(7)
    page.set_fill_color(22, 83, 126)
    for index, (name, value) in enumerate(bars):
        left_mm, height_mm = page.l_margin + index * step_mm, (_PLOT_MM - 12) * value / highest
        page.rect(left_mm + 2, base_mm - height_mm, step_mm - 4, height_mm, style="F")
        for text, y_mm in ((f"{value:g}%" * bool(value), base_mm - height_mm - 4), (name, base_mm)):
            page.set_xy(left_mm, y_mm)
            page.cell(step_mm, 4, str(text), align="C")
    page.set_fill_color(255)
    page.line(page.l_margin, base_mm, page.w - page.r_margin, base_mm)
    page.set_y(base_mm + 6)


def _widths(table: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(len(str(cell)) for cell in column) for column in zip(*table, strict=True)]
