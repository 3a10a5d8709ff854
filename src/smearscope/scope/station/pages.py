"""The pages."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import RedirectResponse, Response

from smearscope.scope.atlas import entries
from smearscope.scope.laboratory import (
    accounts,
    chat,
    judging,
    lots,
    outbox,
    quality,
    rechecks,
    register,
    settings,
    signing,
    trail,
)
from smearscope.scope.laboratory.case import Case
from smearscope.scope.simulation import SAMPLE_NAMES
from smearscope.scope.station.api import consultations
from smearscope.scope.station.api.administration import oversee
from smearscope.scope.station.api.quality import Weeks
from smearscope.scope.station.api.slides import describe
from smearscope.scope.station.context import (
    Administrator,
    Before,
    Here,
    Reviewer,
    Station,
    Technician,
)
from smearscope.scope.station.rendering import render
from smearscope.text import Words

router = APIRouter()
_TRAIL_SHOWN = 100


def _microscopes(station: Station) -> list[tuple[str, str]]:
    return [(name, name or "This computer") for name in station.microscopes()]


@router.get("/")
def scan(
    request: Request, desk: Technician, station: Here, instrument: Words | None = None
) -> Response:
    with desk() as work:
        lot, held = lots.in_use(work.db), lots.held(work.db)
    microscopes = _microscopes(station)
    chosen = microscopes[0][0] if instrument is None else instrument
    return render(
        request,
        "scan",
        microscopes=microscopes,
        instrument=chosen,
        lot=lot,
        lot_held=lot in held,
        samples=SAMPLE_NAMES,
    )


@router.get("/register")
def listing(
    request: Request, desk: Technician, station: Here, page: Annotated[register.Page, Query()]
) -> Response:
    with desk() as work:
        rows = register.search(work, page.model_copy(update={"limit": page.limit + 1}))
    query = urlencode(page.model_dump(exclude={"limit", "offset"}, exclude_defaults=True))
    return render(request, "register", wanted=page, rows=rows, query=query, unfiled=station.unfiled)


@router.get("/review")
def next_review(desk: Reviewer) -> Response:
    with desk() as work:
        scan_id = register.longest_waiting(work)
    return RedirectResponse(f"/slides/{scan_id}" if scan_id else "/register?state=to+review", 303)


@router.get("/slides/{scan_id}")
def slide(request: Request, desk: Technician, station: Here, scan_id: str) -> Response:
    with desk() as work:
        case = Case(work, scan_id)
        values: dict[str, Any] = {
            "slide": describe(case),
            "chat": chat.said(work, case.row["slide_id"]),
            "rules": case.rules,
            "manifest": case.manifest,
            "others": case.namesakes(),
            "lots": lots.overview(work.db),
            "continues": case.row["continues"],
            "can_be_judged": judging.can_be_judged(case),
            "may_drop": signing.may_drop_amendment(case),
            "atlas_classes": entries.classes(work) if case.manifest.findings.classes else [],
            "history": trail.entries(work, scan_id, None, _TRAIL_SHOWN),
        }
    return render(
        request,
        "slide",
        microscope=station.link_to(case.instrument).status
        if case.instrument in station.microscopes()
        else None,
        instrument=case.instrument,
        **values,
    )


@router.get("/quality")
def figures(request: Request, desk: Technician, weeks: Weeks = 26) -> Response:
    with desk() as work:
        values: dict[str, Any] = {
            "figures": quality.measure(work, weeks),
            "lots": lots.overview(work.db),
            "rechecks": rechecks.listing(work, quality.first_monday(weeks)),
            "people": [each for each in accounts.everyone(work.db) if each.active],
        }
    quarter = date.today() - timedelta(91), date.today()
    return render(request, "quality", weeks=weeks, quarter=quarter, **values)


@router.get("/atlas")
def atlas(
    request: Request,
    desk: Technician,
    state: Literal["proposed", "approved"] | None = None,
    label: Words | None = None,
) -> Response:
    with desk() as work:
        census = entries.census(work)
        shown = state or max((each["state"] for each in census), default="approved")
        found = entries.listing(work, shown, label)
    return render(request, "atlas", census=census, state=shown, label=label, entries=found)


@router.get("/account")
def account(request: Request, desk: Technician) -> Response:
    with desk() as work:
        return render(request, "account", tokens=accounts.tokens_of(work))


@router.get("/settings")
def administration(request: Request, desk: Administrator) -> Response:
    with desk() as work:
        lab, people = settings.load(work.db), accounts.everyone(work.db)
        return render(request, "settings", lab=lab, people=people, waiting=outbox.listing(work.db))


@router.get("/audit")
def audit(
    request: Request, desk: Administrator, before: Before = None, user: Words = ""
) -> Response:
    with desk() as work:
        return render(
            request, "audit", of=user, history=trail.entries(work, None, before, _TRAIL_SHOWN, user)
        )


@router.get("/administration")
def overview(request: Request, desk: Administrator, station: Here) -> Response:
    return render(request, "administration", **oversee(desk, station))


@router.get("/consultations")
def rooms(request: Request, desk: Technician, station: Here) -> Response:
    return render(
        request,
        "consultations",
        rooms=consultations.listing(desk, station),
        microscopes=_microscopes(station),
    )


@router.get("/consultation")
def room(
    request: Request, desk: Technician, place: Annotated[consultations.Place, Query()]
) -> Response:
    with desk() as work:
        slide_id = Case(work, place.scan_id).row["slide_id"] if place.scan_id else place.slide_id
    return render(request, "consultation", place=place, slide_id=slide_id or "")
