"""Stain lots, rechecking and the laboratory's figures."""

from datetime import date
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Response
from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.lab import accounts
from smearscope.lab.quality import indicators, lots, rechecks
from smearscope.lab.quality.agreement import Grade
from smearscope.lab.reports import documents, quarterly
from smearscope.station.context import CurrentStation, Reviewer, Technician
from smearscope.station.languages import ChosenTranslator
from smearscope.text import Identifier, Reason, Words

router = APIRouter()
Weeks = Annotated[int, Query(ge=1, le=520)]
_TYPES = {
    "pdf": "application/pdf",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


class Lot(Frozen):
    name: Identifier


class NewLot(Lot):
    instrument: Words = ""  # the microscope at another site, if the lot is that site's


class Release(Lot):
    reason: Reason


class Draw(Frozen):
    controller: accounts.Login
    count: int = Field(ge=1, le=1000)
    since: date
    until: date


class Reassignment(Frozen):
    controller: accounts.Login
    to: accounts.Login


@router.get("/quality")
def figures(session: Technician, weeks: Weeks = 26) -> indicators.Quality:
    """Return the weekly figures, and the tables of agreement."""
    with session.transaction() as tx:
        return indicators.measure(tx, weeks)


def _quarter(
    year: Annotated[int | None, Query(ge=2000, le=2200)] = None,
    quarter: Annotated[int | None, Query(ge=1, le=4)] = None,
) -> quarterly.Quarter:
    present = quarterly.Quarter.of(date.today())
    return quarterly.Quarter(year or present.year, quarter or present.number)


ChosenQuarter = Annotated[quarterly.Quarter, Depends(_quarter)]


@router.get("/quarterly.{form}", response_class=Response)
def quarterly_report(
    session: Technician,
    station: CurrentStation,
    form: Literal["pdf", "xlsx"],
    quarter: ChosenQuarter,
    translate: ChosenTranslator,
) -> Response:
    """Return the report on a quarter's sputum specimens: by default, the present quarter's."""
    with session.transaction() as tx:
        document = quarterly.report(tx, quarter, with_simulated=station.demo).translated(translate)
    name = f"microscopy-{quarter.year}-Q{quarter.number}.{form}"
    content = documents.as_pdf(document) if form == "pdf" else documents.as_workbook(document)
    return Response(
        content, 200, {"Content-Disposition": f'inline; filename="{name}"'}, _TYPES[form]
    )


@router.get("/lots")
def list_lots(session: Technician) -> list[dict[str, Any]]:
    """List the stain lots with their controls, the latest first."""
    with session.transaction() as tx:
        return lots.overview(tx.db)


@router.post("/lots", status_code=204)
def open_lot(session: Technician, station: CurrentStation, lot: NewLot) -> None:
    """Put a stain lot into use. Scans that start from now on belong to it."""
    instrument = station.link_to(lot.instrument).name
    with session.transaction(writing=True) as tx:
        lots.open_lot(tx, lot.name, instrument)


@router.post("/lots/release", status_code=204)
def release_lot(session: Reviewer, given: Release) -> None:
    """Set a lot's failed controls aside, so that its results can be signed and sent."""
    with session.transaction(writing=True) as tx:
        lots.release(tx, given.name, given.reason)


@router.get("/rechecks")
def list_rechecks(session: Technician, weeks: Weeks = 26) -> dict[str, list[dict[str, Any]]]:
    """List the rechecks that are unread, disputed, finished, or call for an amendment."""
    with session.transaction() as tx:
        return rechecks.listing(tx, indicators.first_monday(weeks))


@router.post("/rechecks", status_code=201)
def draw(session: Reviewer, given: Draw) -> dict[str, int]:
    """Draw signed slides at random. Their results are hidden from the controller."""
    with session.transaction(writing=True) as tx:
        return {"drawn": rechecks.draw(tx, given.controller, given.count, given.since, given.until)}


@router.post("/rechecks/reassign")
def reassign(session: Reviewer, given: Reassignment) -> dict[str, int]:
    """Give the slides that one person has yet to recheck to another."""
    with session.transaction(writing=True) as tx:
        return {"reassigned": rechecks.reassign(tx, given.controller, given.to)}


@router.put("/rechecks/{scan_id}", status_code=204)
def recheck(session: Technician, scan_id: str, grade: Annotated[Grade, Body(embed=True)]) -> None:
    """Enter the second reader's grade or, in a dispute, the third reader's."""
    with session.transaction(writing=True) as tx:
        rechecks.enter_reading(tx, scan_id, grade)
