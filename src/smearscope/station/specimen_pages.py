"""The pages of the register of specimens."""

from typing import Annotated, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from smearscope.lab import instruments
from smearscope.lab.reports import quarterly
from smearscope.lab.specimens import listing, registration
from smearscope.station.api.quality import ChosenQuarter
from smearscope.station.context import CurrentStation, Technician
from smearscope.station.rendering import render
from smearscope.text import Identifier

router = APIRouter()


@router.get("/specimens")
def specimens(
    request: Request, session: Technician, wanted: Annotated[listing.Search, Query()]
) -> Response:
    with session.transaction() as tx:
        entries = listing.search(tx, wanted.model_copy(update={"limit": wanted.limit + 1}))
    query = urlencode(wanted.model_dump(exclude={"limit", "offset"}, exclude_defaults=True))
    return render(request, "specimens", wanted=wanted, entries=entries, query=query)


@router.get("/specimens/{specimen_id}")
def specimen(request: Request, session: Technician, specimen_id: str) -> Response:
    with session.transaction() as tx:
        entry, sites = listing.entry(tx, specimen_id), instruments.names(tx.db)
    xpert, culture = get_args(registration.Xpert), get_args(registration.Culture)
    return render(
        request, "specimen", entry=entry, sites=sites, xpert_results=xpert, culture_results=culture
    )


@router.get("/patient")
def patient(
    request: Request, session: Technician, patient_id: Annotated[Identifier, Query(alias="id")]
) -> Response:
    with session.transaction() as tx:
        entries = listing.search(tx, listing.Search(patient_id=patient_id, limit=1000))
    return render(request, "patient", patient_id=patient_id, entries=entries)


@router.get("/quarterly")
def quarterly_report(
    request: Request, session: Technician, station: CurrentStation, quarter: ChosenQuarter
) -> Response:
    with session.transaction() as tx:
        document = quarterly.report(tx, quarter, with_simulated=station.demo)
    return render(request, "quarterly", quarter=quarter, document=document)
