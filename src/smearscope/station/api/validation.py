"""The routes that compare smear results with Xpert, culture and a reader."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from smearscope.lab.reports import documents
from smearscope.lab.validation import report, study
from smearscope.lab.validation.typed_results import read_results
from smearscope.station.context import Technician
from smearscope.station.rendering import render
from smearscope.station.uploads import Upload, uploaded
from smearscope.text import Remark

router = APIRouter()


@router.post("/validation.{form}", response_class=Response)
def validate_file(
    request: Request,
    session: Technician,
    form: Literal["json", "pdf", "html"],
    name: Annotated[Remark, Query(description="The file's name")] = "results.csv",
    results: Upload = b"",
) -> Response:
    """Compare the results in a CSV or xlsx file with the archive's. Nothing is stored."""
    notes: list[str] = []
    with uploaded(results, name, notes) as (file, note):
        slides = read_results(file, note)
    with session.transaction() as tx:
        study.add_scans(tx, slides, notes.append)
    if form == "json":
        return JSONResponse(study.as_json(study.compare_all(slides)))
    document = report.describe(slides, name, notes)
    if form == "html":
        return render(request, "document", document=document)
    return Response(documents.as_pdf(document), media_type="application/pdf")
