"""The pages."""

from datetime import UTC, date, datetime, timedelta
from functools import cache
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

import smearscope
from smearscope.analysis.agreement import GRADES
from smearscope.scope.archive.intake import lot_in_use, now
from smearscope.scope.assays.review import POSITIVE
from smearscope.scope.laboratory import (
    accounts,
    lots,
    outbox,
    quality,
    rechecks,
    register,
    settings,
    trail,
)
from smearscope.scope.laboratory.case import Case
from smearscope.scope.laboratory.desk import ROLES
from smearscope.scope.simulation import SAMPLE_NAMES
from smearscope.scope.station.api.quality import Weeks
from smearscope.scope.station.api.slides import describe
from smearscope.scope.station.context import Administrator, Before, Here, Reviewer, Technician

router = APIRouter()
_TRAIL_SHOWN = 100


def render(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    common = {"user": getattr(request.state, "user", None), "demo": request.app.state.station.demo}
    page = _templates().get_template(f"{name}.html").render(page=name, **common, **values)
    return HTMLResponse(page, status)


@cache
def _templates() -> Environment:
    loader = PackageLoader(str(__package__))
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["local"] = _local
    templates.globals |= {"GRADES": GRADES, "POSITIVE": POSITIVE, "ROLES": ROLES}
    templates.globals |= {
        "VERSION": smearscope.__version__,
        "LEAST_PASSWORD": accounts.LEAST_PASSWORD,
    }
    return templates


def _local(moment: datetime) -> str:
    return f"{moment.replace(tzinfo=moment.tzinfo or UTC).astimezone():%Y-%m-%d %H:%M}"


@router.get("/")
def scan(request: Request, desk: Technician) -> Response:
    with desk() as work:
        lot, held = lot_in_use(work.db, now()), lots.held(work.db)
    return render(request, "scan", lot=lot, lot_held=lot in held, samples=SAMPLE_NAMES)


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
            "rules": case.rules,
            "manifest": case.manifest,
            "others": case.namesakes(),
            "lots": lots.overview(work.db),
            "messages": outbox.listing(work.db, scan_id),
            "history": trail.entries(work, scan_id, None, _TRAIL_SHOWN),
        }
    return render(request, "slide", microscope=station.link.status, **values)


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
def audit(request: Request, desk: Administrator, before: Before = None) -> Response:
    with desk() as work:
        return render(request, "audit", history=trail.entries(work, None, before, _TRAIL_SHOWN))
