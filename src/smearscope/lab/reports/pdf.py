"""Print a signed result as a PDF of one page."""

import io
from collections.abc import Sequence
from datetime import datetime

from smearscope.assays.rules import INADEQUATE
from smearscope.lab.records import Signature
from smearscope.lab.reports.page import INK, QUIET, RED, Page, pages_for
from smearscope.translation.translator import Translator

MOST_CROPS = 8
_CROP_MM = 20
_LAST_LINE_MM = 270  # so that it also fits Letter paper


def render(
    signature: Signature, crops: Sequence[bytes], warnings: Sequence[str], translate: Translator
) -> bytes:
    """Return the report as a PDF. Long texts make the type smaller, and are never cut."""
    with pages_for(signature.model_dump_json() + translate.letters) as new_page:
        for shrink in (1, 0.8, 0.6, 0.45, 0.3):
            page = new_page(shrink)
            _lay_out(page, signature, crops, warnings, translate)
            if page.y < _LAST_LINE_MM:
                break
        return bytes(page.output())


def _lay_out(
    page: Page, signed: Signature, crops: Sequence[bytes], warnings: Sequence[str], _: Translator
) -> None:
    specimen, assessment, rules = signed.specimen, signed.assessment, signed.rules
    title = _(rules.title)

    def rows(values: dict[str, object]) -> None:
        page.rows({_(label): value for label, value in values.items()})

    page.set_title(f"{title}, {signed.slide_id}")
    if signed.laboratory:
        page.put(signed.laboratory, 12, QUIET)
    page.put(
        _("Amended report: {0}").format(title[0].lower() + title[1:])
        if signed.amendment
        else title,
        17,
    )
    for line in (*warnings, *([f"This is a {signed.control} control."] if signed.control else [])):
        page.put(_(line), 12, RED)
    page.rule()
    rows(
        {
            "Slide": signed.slide_id,
            "Patient": specimen.name,
            "Patient ID": specimen.patient_id,
            "Date of birth": specimen.birth_date,
            "Age in years": specimen.age_years,
            "Sex": _(specimen.sex or ""),
            "Facility": specimen.facility,
            "Requested by": specimen.requester,
            "Order number": specimen.order_number,
            "Collected": specimen.collected_on,
            "Purpose": _(specimen.purpose or ""),
            "Month of follow-up": specimen.follow_up_month,
            "Sample": specimen.sample_number,
            "Appearance": _(specimen.appearance or ""),
            "Remarks": specimen.remarks,
        }
    )
    page.rule()
    page.put(
        _(signed.wording), 19, RED if signed.interpretation in ("positive", "abnormal") else INK
    )
    if assessment.result == INADEQUATE:
        page.put(_("This is not a negative result."))
    for note in signed.translated_notes(_):
        page.put(note)
    page.ln(3)
    rows(
        {
            **{m.name: f"{m.value} {m.unit.replace('2', '²')}" for m in signed.measures},
            "Standard field": f"{signed.standard_field_mm2} mm²"
            if signed.scale and not signed.reading
            else None,
            "Stain": rules.stain + (f", lot {signed.lot}" if signed.lot else ""),
            "Read" if signed.reading else "Scanned": _local(signed.scanned_at),
        }
    )
    if crops:
        for index, crop in enumerate(crops):
            page.image(
                io.BytesIO(crop), page.x + 1 + index * (_CROP_MM + 1.5), page.y + 3, _CROP_MM
            )
        page.ln(_CROP_MM + 4)
        page.put(
            _(
                f"{rules.noun[1].capitalize()} that the reviewer confirmed. "
                f"Each picture is {rules.crop_um} µm wide."
            ),
            8,
            QUIET,
        )
    page.rule()
    rows({"Signed by": signed.signer, "Signed": _local(signed.signed_at)})
    page.rule()
    page.put(
        _(
            f"Smearscope is not a certified diagnostic device. {rules.caveat} "
            f"Scan {signed.scan_id}, revision {signed.revision}; "
            f"Smearscope {signed.software}, model {signed.model}."
        ),
        8,
        QUIET,
    )
    if _.messages:
        page.put(
            _("A language model translated this report. In English the result is “{0}”.").format(
                signed.wording
            ),
            8,
            QUIET,
        )


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %z}"
