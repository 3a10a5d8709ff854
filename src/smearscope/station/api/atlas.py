"""The routes that search the atlas for similar objects, and change its entries."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Response
from fastapi import Path as InPath
from pydantic import Field

from smearscope.analysis.cells.methods import Similarity
from smearscope.analysis.images import read_rgb
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.lab.atlas import entries, samples, search
from smearscope.lab.review.case import Case
from smearscope.station.context import CurrentStation, Reviewer, Technician
from smearscope.text import Words

router = APIRouter()
EntryId = Annotated[int, Field(ge=0, lt=2**31)]


class NewEntry(entries.Annotation):
    new_class: bool = False  # needed for a label that neither the slide nor the atlas has


class Decision(Frozen):
    ids: list[EntryId] = Field(min_length=1, max_length=1000)
    approved: bool


@router.get("/slides/{scan_id}/objects/{number}/similar")
def similar_to_object(
    session: Technician,
    station: CurrentStation,
    scan_id: str,
    number: int,
    by: Similarity = "embedding",
) -> search.SimilarObjects:
    """Return the eight nearest approved objects, from other slides and other patients."""
    with session.transaction() as tx:
        sample = samples.of_object(case := Case(tx, scan_id), number)
        own = case.row["slide_id"], case.specimen.patient_id
        return search.similar(tx, station.atlas_indexes[sample.kind], sample, by, *own)


@router.post("/atlas/search")
def similar_to_image(
    session: Technician,
    station: CurrentStation,
    image: Annotated[bytes, Body(media_type="application/octet-stream")] = b"",
    name: Annotated[str, Query(max_length=255, description="The image's file name")] = "",
    case: Annotated[Words, Query(description="A slide or patient ID to leave out")] = "",
    um_per_px: Annotated[float | None, Query(ge=0.01, le=2)] = None,
    by: Similarity = "embedding",
) -> search.SimilarObjects:
    """Search for the cell in the middle of a JPEG, PNG, BMP or TIFF image, which is not stored."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / ("cell.tif" if name.lower().endswith((".tif", ".tiff")) else "cell")
        file.write_bytes(image)
        try:
            pixels = read_rgb(file, colour_needed=True)
        except InputError as error:
            raise InputError(str(error).replace(str(file), name or "The image")) from error
    with session.transaction() as tx:
        return search.similar(
            tx, station.atlas_indexes["cell"], samples.of_cell(pixels, um_per_px), by, case, case
        )


@router.post("/slides/{scan_id}/objects/{number}/atlas", status_code=201)
def add_object(session: Reviewer, scan_id: str, number: int, given: NewEntry) -> dict[str, int]:
    """Approve a cell with this label, and with the outline that `similar` shows."""
    with session.transaction() as tx:
        sample = samples.of_object(Case(tx, scan_id), number)
    annotation = entries.Annotation(**given.model_dump(exclude={"new_class"}))
    with session.transaction(writing=True) as tx:
        case = Case(tx, scan_id)
        return {"id": entries.approve_cell(case, number, sample, annotation, given.new_class)}


@router.get("/atlas")
def list_cells(
    session: Technician,
    state: Literal["proposed", "approved"] = "approved",
    label: Words | None = None,
) -> list[dict[str, Any]]:
    """List the newest 200 cells in a state."""
    with session.transaction() as tx:
        return entries.listing(tx, state, label)


@router.put("/atlas", status_code=204)
def decide(session: Reviewer, given: Decision) -> None:
    """Approve proposed entries, or withdraw any."""
    with session.transaction(writing=True) as tx:
        entries.decide(tx, given.ids, given.approved)


@router.get("/atlas/{entry}/picture", response_class=Response)
def picture(session: Technician, entry: Annotated[int, InPath(ge=0, lt=2**31)]) -> Response:
    """Return an entry's picture, with its outline."""
    with session.transaction() as tx:
        return Response(entries.picture(tx, entry), media_type="image/jpeg")
