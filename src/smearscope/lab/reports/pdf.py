"""Print a signed result as a PDF of one page."""

import io
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from fpdf import FPDF

from smearscope.assays.rules import INADEQUATE
from smearscope.lab.records import Signature
from smearscope.lab.reports import fonts

MOST_CROPS = 8
_INK, _QUIET, _RED = (28, 37, 48), (86, 98, 112), (179, 32, 63)
_MARGIN_MM, _LABEL_MM, _CROP_MM = 18, 44, 20
_LAST_LINE_MM = 270  # so that it also fits Letter paper


def render(signature: Signature, crops: Sequence[bytes], warnings: Sequence[str] = ()) -> bytes:
    """Return the report as a PDF. Long texts make the type smaller, and are never cut."""
    fallbacks, unprintable = fonts.fallbacks_for(signature.model_dump_json())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        font = Path(folder) / "firago.ttf"  # the shaper reads only files
        font.write_bytes(fonts.main_font())
        for shrink in (1, 0.8, 0.6, 0.45, 0.3):
            page = _Page([font, *fallbacks], unprintable, shrink)
            _lay_out(page, signature, crops, warnings)
            if page.y < _LAST_LINE_MM:
                break
        return bytes(page.output())


class _Page(FPDF):
    def __init__(self, font_files: Sequence[Path], unprintable: set[str], shrink: float) -> None:
        super().__init__()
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

    def put(
        self, text: str, size_pt: float = 10, colour: tuple = _INK, beside: bool = False
    ) -> None:
        self.set_font("text", size=size_pt * self._shrink)
        self.set_text_color(*colour)
        width_mm, x, y = (_LABEL_MM, "RIGHT", "TOP") if beside else (0, "LMARGIN", "NEXT")
        text = text.translate(self._code_points)
        self.multi_cell(width_mm, 1.55 * self.font_size, text, align="L", new_x=x, new_y=y)

    def rows(self, values: dict[str, object]) -> None:
        for label, value in values.items():
            if value not in (None, ""):
                self.put(label, colour=_QUIET, beside=True)
                self.put(str(value))

    def rule(self) -> None:
        self.line(self.l_margin, self.y + 3, self.w - self.r_margin, self.y + 3)
        self.ln(6)


def _lay_out(
    page: _Page, signed: Signature, crops: Sequence[bytes], warnings: Sequence[str]
) -> None:
    specimen, assessment, rules = signed.specimen, signed.assessment, signed.rules
    page.set_title(f"{rules.title}, {signed.slide_id}")
    if signed.laboratory:
        page.put(signed.laboratory, 12, _QUIET)
    page.put(f"Amended report: {rules.title.lower()}" if signed.amendment else rules.title, 17)
    for line in (*warnings, *([f"This is a {signed.control} control."] if signed.control else [])):
        page.put(line, 12, _RED)
    page.rule()
    page.rows(
        {
            "Slide": signed.slide_id,
            "Patient": specimen.name,
            "Patient ID": specimen.patient_id,
            "Date of birth": specimen.birth_date,
            "Sex": specimen.sex,
            "Facility": specimen.facility,
            "Order number": specimen.order_number,
            "Collected": specimen.collected_on,
            "Purpose": specimen.purpose,
            "Appearance": specimen.appearance,
            "Remarks": specimen.remarks,
        }
    )
    page.rule()
    page.put(signed.wording, 19, _RED if signed.interpretation == "positive" else _INK)
    if assessment.result == INADEQUATE:
        page.put("This is not a negative result.")
    for note in signed.notes:
        page.put(note)
    page.ln(3)
    page.rows(
        {
            **{m.name: f"{m.value} {m.unit.replace('2', '²')}" for m in signed.measures},
            "Standard field": f"{signed.standard_field_mm2} mm²" if signed.scale else None,
            "Stain": rules.stain + (f", lot {signed.lot}" if signed.lot else ""),
            "Scanned": _local(signed.scanned_at),
        }
    )
    if crops:
        for index, crop in enumerate(crops):
            page.image(
                io.BytesIO(crop), page.x + 1 + index * (_CROP_MM + 1.5), page.y + 3, _CROP_MM
            )
        page.ln(_CROP_MM + 4)
        page.put(
            f"{rules.noun[1].capitalize()} that the reviewer confirmed. "
            f"Each picture is {rules.crop_um} µm wide.",
            8,
            _QUIET,
        )
    page.rule()
    page.rows({"Signed by": signed.signer, "Signed": _local(signed.signed_at)})
    page.rule()
    page.put(
        f"Smearscope is not a certified diagnostic device. {rules.caveat} "
        f"Scan {signed.scan_id}, revision {signed.revision}; "
        f"Smearscope {signed.software}, model {signed.model}.",
        8,
        _QUIET,
    )


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %z}"
