"""Set up a PDF with the fonts that its text needs."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fpdf import FPDF

from smearscope.lab.reports import fonts

INK, QUIET, RED = (28, 37, 48), (86, 98, 112), (179, 32, 63)
_MARGIN_MM, _LABEL_MM = 18, 44


class Page(FPDF):
    """A PDF whose type is scaled by `shrink`. A letter that no font has prints as its number."""

    def __init__(
        self,
        font_files: Sequence[Path],
        unprintable: set[str],
        shrink: float,
        size_mm: tuple[float, float] = (210, 297),
    ) -> None:
        super().__init__(format=size_mm)
        self._shrink = shrink
        self._code_points = {ord(each): f"[U+{ord(each):04X}]" for each in unprintable}
        self.alias_nb_pages("")  # or "{nb}" in a name would print as the number of pages
        names = ["text", *(f"fallback{n}" for n in range(1, len(font_files)))]
        for name, file in zip(names, font_files, strict=True):
            self.add_font(name, fname=file)
        self.set_fallback_fonts(names[1:])
        self.set_text_shaping(True)
        self.set_margin(_MARGIN_MM)
        self.set_auto_page_break(False)
        self.set_draw_color(200)
        self.add_page()

    def printable(self, text: str) -> str:
        return text.translate(self._code_points)

    def put(
        self, text: str, size_pt: float = 10, colour: tuple = INK, beside: bool = False
    ) -> None:
        self.set_font("text", size=size_pt * self._shrink)
        self.set_text_color(*colour)
        width_mm, x, y = (_LABEL_MM, "RIGHT", "TOP") if beside else (0, "LMARGIN", "NEXT")
        text = self.printable(text)
        self.multi_cell(width_mm, 1.55 * self.font_size, text, align="L", new_x=x, new_y=y)

    def rows(self, values: dict[str, object]) -> None:
        for label, value in values.items():
            if value not in (None, ""):
                self.put(label, colour=QUIET, beside=True)
                self.put(str(value))

    def rule(self) -> None:
        self.line(self.l_margin, self.y + 3, self.w - self.r_margin, self.y + 3)
        self.ln(6)


@contextmanager
def pages_for(text: str) -> Iterator[Callable[..., Page]]:
    """Give a function that makes an empty PDF, at a scale of type, in which this text prints."""
    fallbacks, unprintable = fonts.fallbacks_for(text)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        font = Path(folder) / "firago.ttf"  # the shaper reads only files
        font.write_bytes(fonts.main_font())
        yield partial(Page, [font, *fallbacks], unprintable)
