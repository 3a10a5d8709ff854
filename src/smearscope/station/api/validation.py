"""The routes that compare smear results with Xpert, culture and a reader."""

from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from smearscope.lab.reports import documents
from smearscope.lab.validation import report, study
from smearscope.lab.validation.typed_results import Results, read_results
from smearscope.station.context import Technician
from smearscope.station.languages import language_of
from smearscope.station.rendering import render
from smearscope.station.uploads import Upload, uploaded
from smearscope.text import Remark
from smearscope.translation.translator import translator

router = APIRouter()
Form = Literal["json", "pdf", "html"]


@router.get("/validation.{form}", response_class=Response)
def validate_register(
    request: Request, session: Technician, form: Form, since: date, until: date
) -> Response:
    """Compare the results in the register, of the specimens received between two days."""
    notes: list[str] = []
    with session.transaction() as tx:
        slides = study.from_register(tx, since, until, notes.append)
    return _answer(request, form, slides, f"Specimens received from {since} to {until}", notes)


@router.post("/validation.{form}", response_class=Response)
def validate_file(
    request: Request,
    session: Technician,
    form: Form,
    name: Annotated[Remark, Query(description="The file's name")] = "results.csv",
    results: Upload = b"",
) -> Response:
    """Compare the results in a CSV or xlsx file with the archive's. Nothing is stored."""
    notes: list[str] = []
    with uploaded(results, name, notes) as (file, note):
        slides = read_results(file, note)
    with session.transaction() as tx:
        study.add_scans(tx, slides, notes.append)
    return _answer(request, form, slides, name, notes)


def _answer(
    request: Request, form: Form, slides: dict[str, Results], source: str, notes: list[str]
) -> Response:
    if form == "json":
        return JSONResponse(study.as_json(study.compare_all(slides)))
    document = report.describe(slides, source, notes)
    if form == "html":
        return render(request, "document", document=document)
    document = document.translated(translator(language_of(request)))
    return Response(documents.as_pdf(document), media_type="application/pdf")
