"""A scan's images, and where they lie."""

from typing import Annotated, Any

from fastapi import APIRouter, Path, Response
from fastapi.responses import FileResponse

from smearscope.scope.laboratory import pictures
from smearscope.scope.laboratory.case import Case
from smearscope.scope.station.context import Technician

router = APIRouter(prefix="/slides/{scan_id}")
Index = Annotated[int, Path(ge=0)]
_KEPT_BRIEFLY = {"Cache-Control": "private, max-age=600"}  # signing out clears them


@router.get("/layout")
def layout(desk: Technician, scan_id: str) -> dict[str, Any]:
    """The fields' centres and the map's extent in stage micrometres, and the map's pyramid."""
    with desk() as work:
        manifest = (case := Case(work, scan_id)).manifest
    return {
        "frame_px": manifest.frame_px,
        "um_per_px": manifest.um_per_px,
        "area_um": manifest.map.area_um
        if manifest.map
        else manifest.rig["slide"]["search_area_um"],
        "crop_um": case.rules.crop_um,
        "has_overview": manifest.map is not None,
        "levels": pictures.map_levels(case),
        "fields": [field.model_dump(exclude={"image"}) for field in manifest.findings.fields],
    }


@router.get("/objects/{number}/crop", response_class=Response)
def crop(desk: Technician, scan_id: str, number: Index) -> Response:
    with desk() as work:
        case = Case(work, scan_id)
        # An added object's number is used again if its amendment is dropped.
        headers = _KEPT_BRIEFLY if number < len(case.manifest.findings.objects) else None
        return Response(pictures.crop(case, number), 200, headers, "image/png")


@router.get("/objects/{number}/planes/{index}", response_class=Response)
def plane(desk: Technician, scan_id: str, number: Index, index: Index) -> Response:
    """One plane of a second look, furthest from the slide first."""
    with desk() as work:
        return FileResponse(pictures.plane(Case(work, scan_id), number, index), 200, _KEPT_BRIEFLY)


@router.get("/fields/{number}", response_class=Response)
def field(desk: Technician, scan_id: str, number: Index) -> Response:
    with desk() as work:
        case = Case(work, scan_id)
    return FileResponse(pictures.stored(case, case.field(number).image), 200, _KEPT_BRIEFLY)


@router.get("/overview", response_class=Response)
def overview(desk: Technician, scan_id: str) -> Response:
    with desk() as work:
        record = (case := Case(work, scan_id)).manifest.map
    return FileResponse(
        pictures.stored(case, record.overview if record else None), 200, _KEPT_BRIEFLY
    )


@router.get("/heat-map", response_class=Response)
def heat_map(desk: Technician, scan_id: str) -> Response:
    """Of an imported whole slide."""
    with desk() as work:
        record = (case := Case(work, scan_id)).manifest.map
    return FileResponse(
        pictures.stored(case, record.heat_map if record else None), 200, _KEPT_BRIEFLY
    )


@router.get("/tiles/{level}/{column}/{row}", response_class=Response)
def tile(desk: Technician, scan_id: str, level: Index, column: Index, row: Index) -> Response:
    with desk() as work:
        case = Case(work, scan_id)
    return Response(pictures.map_tile(case, level, column, row), 200, _KEPT_BRIEFLY, "image/jpeg")
