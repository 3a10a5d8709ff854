"""Stain lots, rechecking and the laboratory's figures."""

from datetime import date
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query
from pydantic import Field

from smearscope.analysis.grading import Grade
from smearscope.frozen import Frozen
from smearscope.scope.laboratory import accounts, lots, quality, rechecks
from smearscope.scope.station.context import Reviewer, Technician
from smearscope.text import Identifier, Reason

router = APIRouter()
Weeks = Annotated[int, Query(ge=1, le=520)]


class Lot(Frozen):
    name: Identifier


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
def figures(desk: Technician, weeks: Weeks = 26) -> quality.Quality:
    with desk() as work:
        return quality.measure(work, weeks)


@router.get("/lots")
def list_lots(desk: Technician) -> list[dict[str, Any]]:
    with desk() as work:
        return lots.overview(work.db)


@router.post("/lots", status_code=204)
def open_lot(desk: Technician, lot: Lot) -> None:
    """Scans that start from now on belong to this stain lot."""
    with desk(writing=True) as work:
        lots.begin(work, lot.name)


@router.post("/lots/release", status_code=204)
def release_lot(desk: Reviewer, given: Release) -> None:
    """Set a lot's failed controls aside, and let its results go."""
    with desk(writing=True) as work:
        lots.release(work, given.name, given.reason)


@router.get("/rechecks")
def list_rechecks(desk: Technician, weeks: Weeks = 26) -> dict[str, list[dict[str, Any]]]:
    with desk() as work:
        return rechecks.listing(work, quality.first_monday(weeks))


@router.post("/rechecks", status_code=201)
def draw(desk: Reviewer, given: Draw) -> dict[str, int]:
    """Draw signed slides at random. Their results are hidden from the controller."""
    with desk(writing=True) as work:
        return {
            "drawn": rechecks.draw(work, given.controller, given.count, given.since, given.until)
        }


@router.post("/rechecks/reassign")
def reassign(desk: Reviewer, given: Reassignment) -> dict[str, int]:
    """Give the slides that one person has yet to recheck to another."""
    with desk(writing=True) as work:
        return {"reassigned": rechecks.reassign(work, given.controller, given.to)}


@router.put("/rechecks/{scan_id}", status_code=204)
def recheck(desk: Technician, scan_id: str, grade: Annotated[Grade, Body(embed=True)]) -> None:
    """The controller's reading, or a third reader's."""
    with desk(writing=True) as work:
        rechecks.enter(work, scan_id, grade)
