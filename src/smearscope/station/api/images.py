"""The routes that serve a scan's images, and say where each lies on the slide."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from fastapi.responses import FileResponse

from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case
from smearscope.station.context import Technician

router = APIRouter(prefix="/slides/{scan_id}")
Index = Annotated[int, Path(ge=0)]
_KEPT_BRIEFLY = {"Cache-Control": "private, max-age=600"}  # signing out clears them


@router.get("/layout")
def layout(session: Technician, scan_id: str) -> dict[str, Any]:
    """Return the fields' centres and the map's extent in micrometres, and the map's levels."""
    with session.transaction() as tx:
        manifest = (case := Case(tx, scan_id)).manifest
    return {
        "frame_px": manifest.frame_px,
        "um_per_px": manifest.um_per_px,
        "area_um": manifest.map.area_um
        if manifest.map
        else manifest.rig["slide"]["search_area_um"],
        "crop_um": case.rules.crop_um,
        "has_overview": manifest.map is not None,
        "has_field_images": not case.row["fields_deleted"],
        "levels": pictures.map_levels(case),
        "screen": manifest.findings.screen,
        "fields": [field.model_dump(exclude={"image"}) for field in manifest.findings.fields],
    }


@router.get("/objects/{number}/crop", response_class=Response)
def crop(session: Technician, scan_id: str, number: Index) -> Response:
    """Return the picture of one object."""
    with session.transaction() as tx:
        case = Case(tx, scan_id)
        # An added object's number is used again if its amendment is dropped.
        headers = _KEPT_BRIEFLY if number < len(case.manifest.findings.objects) else None
        return Response(pictures.crop(case, number), 200, headers, "image/png")


@router.get("/objects/{number}/planes/{index}", response_class=Response)
def plane(session: Technician, scan_id: str, number: Index, index: Index) -> Response:
    """Return one plane of an object's second look. The first is furthest from the slide."""
    with session.transaction() as tx:
        return FileResponse(pictures.plane(Case(tx, scan_id), number, index), 200, _KEPT_BRIEFLY)


@router.get("/fields/{number}", response_class=Response)
def field(session: Technician, scan_id: str, number: Index) -> Response:
    """Return the image of one field."""
    with session.transaction() as tx:
        case = Case(tx, scan_id)
    return FileResponse(pictures.stored(case, case.field(number).image), 200, _KEPT_BRIEFLY)


@router.get("/overview", response_class=Response)
def overview(session: Technician, scan_id: str) -> Response:
    """Return the whole map as one small image."""
    with session.transaction() as tx:
        record = (case := Case(tx, scan_id)).manifest.map
    return FileResponse(
        pictures.stored(case, record.overview if record else None), 200, _KEPT_BRIEFLY
    )


@router.get("/heat-map", response_class=Response)
def heat_map(session: Technician, scan_id: str) -> Response:
    """Return the heat map of an imported whole slide."""
    with session.transaction() as tx:
        record = (case := Case(tx, scan_id)).manifest.map
    return FileResponse(
        pictures.stored(case, record.heat_map if record else None), 200, _KEPT_BRIEFLY
    )


@router.get("/tiles/{level}/{column}/{row}", response_class=Response)
def tile(session: Technician, scan_id: str, level: Index, column: Index, row: Index) -> Response:
    """Return one tile of the map."""
    with session.transaction() as tx:
        case = Case(tx, scan_id)
    return Response(pictures.map_tile(case, level, column, row), 200, _KEPT_BRIEFLY, "image/jpeg")
