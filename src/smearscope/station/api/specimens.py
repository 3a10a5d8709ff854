"""The routes that register specimens, print their labels, and take readings by eye."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response

from smearscope.assays.rules import EyeReading
from smearscope.lab.records import Specimen
from smearscope.lab.reports import labels
from smearscope.lab.review.case import Case
from smearscope.lab.specimens import by_eye, links, listing, registration
from smearscope.scans.slides import SlideId
from smearscope.station.api.slides import Change, Slide, describe
from smearscope.station.context import CurrentStation, Technician
from smearscope.text import OptionalIdentifier, Words

router = APIRouter()


class NewReading(Change):
    reading: EyeReading
    instrument: Words = ""  # the site whose stain lot it belongs to, if not the station


class Assignment(Change):
    number: OptionalIdentifier = ""


@router.get("/specimens")
def search(session: Technician, wanted: Annotated[listing.Search, Query()]) -> list[listing.Entry]:
    """List the specimens that match, newest first. With `patient_id`, that is their history."""
    with session.transaction() as tx:
        return listing.search(tx, wanted)


@router.post("/specimens", status_code=201)
def register(session: Technician, new: registration.NewSpecimen) -> listing.Entry:
    """Register a specimen. A scan whose slide ID is its number then takes its details."""
    with session.transaction(writing=True) as tx:
        return listing.entry(tx, registration.register(tx, new))


@router.get("/specimens/for-slide")
def for_slide(session: Technician, slide_id: Annotated[SlideId, Query()]) -> Specimen | None:
    """Return the details that a scan of this slide would take now, if any."""
    with session.transaction() as tx:
        found = links.awaiting_scan(tx.db, slide_id, date.today())
    return Specimen.from_stored(found.details) if found else None


@router.get("/specimens/labels.pdf", response_class=Response)
def print_labels(
    session: Technician,
    ids: Annotated[list[str], Query(alias="id", min_length=1, max_length=200)],
    size: labels.LabelSize = "cup",
) -> Response:
    """Return the barcode labels of these specimens, one to a page."""
    with session.transaction() as tx:
        rows = [registration.find(tx, each) for each in ids]
    wanted = [(row.number, Specimen.from_stored(row.details)) for row in rows]
    return Response(labels.render(wanted, size), media_type="application/pdf")


@router.get("/specimens/{specimen_id}")
def specimen(session: Technician, specimen_id: str) -> listing.Entry:
    """Return one specimen with its slides and its result in force."""
    with session.transaction() as tx:
        return listing.entry(tx, specimen_id)


@router.put("/specimens/{specimen_id}")
def change(
    session: Technician, specimen_id: str, given: registration.SpecimenChange
) -> listing.Entry:
    """Correct a specimen, reject it, or attach its Xpert or culture result."""
    with session.transaction(writing=True) as tx:
        registration.change(tx, specimen_id, given)
        return listing.entry(tx, specimen_id)


@router.post("/specimens/{specimen_id}/readings", status_code=201)
def read_by_eye(
    session: Technician, station: CurrentStation, specimen_id: str, given: NewReading
) -> Slide:
    """Enter your own reading by eye. It becomes a slide that a reviewer signs like any other."""
    site = station.link_to(given.instrument).name
    scan_id = by_eye.enter_reading(session, specimen_id, given.version, given.reading, site)
    with session.transaction() as tx:
        return describe(Case(tx, scan_id))


@router.put("/slides/{scan_id}/specimen")
def assign(session: Technician, scan_id: str, given: Assignment) -> Slide:
    """Put an unsigned slide under the specimen with this number, or under none if it is empty."""
    with session.transaction(writing=True) as tx:
        registration.assign_slide(case := Case(tx, scan_id), given.version, given.number)
        return describe(case)
