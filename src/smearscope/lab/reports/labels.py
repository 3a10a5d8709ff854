"""Print barcode labels for specimen cups and slides."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import zxingcpp
from PIL import Image

from smearscope.lab.records import Specimen
from smearscope.lab.reports.page import Page, pages_for

LabelSize = Literal["cup", "slide"]
_SIZES_MM = {"cup": (50, 25), "slide": (22, 22)}
_MARGIN_MM = 1.5
_LONGEST_CODE_128 = 14  # more would make its bars too fine for a 200 dpi label printer


def render(labels: Sequence[tuple[str, Specimen]], size: LabelSize) -> bytes:
    """Return a PDF with a page for each label, whose barcode is the specimen's number.

    A slide's label has no name, because slides go to others for blinded rechecking.
    """
    width_mm, height_mm = _SIZES_MM[size]
    with pages_for(" ".join(f"{n} {each.name} {each.patient_id}" for n, each in labels)) as new:
        page = new(1, (width_mm, height_mm))
        page.set_margin(_MARGIN_MM)
        for index, (number, specimen) in enumerate(labels):
            if index:
                page.add_page()
            is_linear = size == "cup" and number.isascii() and len(number) <= _LONGEST_CODE_128
            code_mm = (width_mm - 2 * _MARGIN_MM, 11) if is_linear else (14, 14)
            page.image(
                _barcode(number, is_linear), (width_mm - code_mm[0]) / 2, _MARGIN_MM, *code_mm
            )
            page.set_y(_MARGIN_MM + code_mm[1] + 0.5)
            _line(page, number, 10)
            if size == "cup":
                _line(page, f"{specimen.name}  {specimen.patient_id}".strip(), 8)
        return bytes(page.output())


def _barcode(text: str, is_linear: bool) -> Image.Image:
    kind = zxingcpp.BarcodeFormat.Code128 if is_linear else zxingcpp.BarcodeFormat.QRCode
    return Image.fromarray(np.asarray(zxingcpp.create_barcode(text, kind).to_image(scale=6)))


def _line(page: Page, text: str, size_pt: float) -> None:
    """Print a centred line, in smaller type if it would not fit."""
    page.set_font("text", size=size_pt)
    width_mm = page.get_string_width(text := page.printable(text))
    page.set_font_size(size_pt * min(1, page.epw / (width_mm + 0.1)))
    page.cell(0, 3.6, text, align="C", new_x="LMARGIN", new_y="NEXT")
