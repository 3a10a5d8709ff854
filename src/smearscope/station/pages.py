"""Gather the values for each page, and render it."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import RedirectResponse, Response

from smearscope.assays.catalogue import image_assays, scannable_assays
from smearscope.lab import (
    accounts,
    audit_trail,
    chat,
    hand_microscopes,
    instruments,
    register,
    settings,
)
from smearscope.lab.atlas import entries
from smearscope.lab.messages import outbox
from smearscope.lab.quality import indicators, lots, rechecks
from smearscope.lab.review import judging, signing
from smearscope.lab.review.case import Case
from smearscope.scope.simulation import SAMPLE_NAMES, assay_for_sample
from smearscope.station.api import cell_model, consultations
from smearscope.station.api.administration import administration_overview
from smearscope.station.api.quality import Weeks
from smearscope.station.api.slides import describe
from smearscope.station.context import (
    Administrator,
    Before,
    CurrentStation,
    Reviewer,
    Station,
    Technician,
)
from smearscope.station.rendering import render
from smearscope.text import Words

router = APIRouter()
_AUDIT_ENTRIES_SHOWN = 100


def _microscopes(station: Station) -> list[tuple[str, str]]:
    return [(name, name or "This computer") for name in station.microscopes()]


@router.get("/")
def scan(
    request: Request, session: Technician, station: CurrentStation, instrument: Words | None = None
) -> Response:
    microscopes = _microscopes(station)
    chosen = microscopes[0][0] if instrument is None else instrument
    with session.transaction() as tx:
        lot, held = lots.in_use(tx.db, chosen), lots.held_lots(tx.db)
    return render(
        request,
        "scan",
        microscopes=microscopes,
        instrument=chosen,
        can_connect=not chosen and station.rig_folder is not None,
        lot=lot,
        lot_held=lot in held,
        assays=scannable_assays(),
        samples={name: assay_for_sample(name) for name in SAMPLE_NAMES},
    )


@router.get("/microscope")
def microscope(request: Request, session: Technician) -> Response:
    return render(request, "microscope")


@router.get("/by-hand")
def by_hand(
    request: Request, session: Technician, station: CurrentStation, continues: str | None = None
) -> Response:
    with session.transaction() as tx:
        microscopes, sites = hand_microscopes.all_microscopes(tx.db), instruments.names(tx.db)
        earlier = Case(tx, continues).manifest if continues else None
    assays = {name: each for name, each in image_assays().items() if each.can_be_read_by_hand}
    return render(
        request,
        "by_hand",
        microscopes=microscopes,
        sites=sites,
        earlier=earlier,
        reading=station.hand_readings.of(session.user.name),
        assays=[(name, each.label) for name, each in assays.items()],
        samples=[name for name in SAMPLE_NAMES if assay_for_sample(name) in assays],
    )


@router.get("/register")
def listing(
    request: Request,
    session: Technician,
    station: CurrentStation,
    page: Annotated[register.Page, Query()],
) -> Response:
    with session.transaction() as tx:
        rows = register.search(tx, page.model_copy(update={"limit": page.limit + 1}))
    query = urlencode(page.model_dump(exclude={"limit", "offset"}, exclude_defaults=True))
    return render(request, "register", wanted=page, rows=rows, query=query, unfiled=station.unfiled)


@router.get("/review")
def next_review(session: Reviewer) -> Response:
    with session.transaction() as tx:
        scan_id = register.longest_waiting(tx)
    return RedirectResponse(f"/slides/{scan_id}" if scan_id else "/register?state=to+review", 303)


@router.get("/slides/{scan_id}")
def slide(request: Request, session: Technician, station: CurrentStation, scan_id: str) -> Response:
    with session.transaction() as tx:
        case = Case(tx, scan_id)
        values: dict[str, Any] = {
            "slide": describe(case),
            "chat": chat.lines_about(tx, case.row["slide_id"]),
            "rules": case.rules,
            "manifest": case.manifest,
            "others": case.scans_with_same_id(),
            "lots": lots.overview(tx.db),
            "fields_deleted": case.row["fields_deleted"],
            "continues": case.row["continues"],
            "can_be_added_to": case.can_be_added_to,
            "can_be_judged": judging.can_be_judged(case),
            "may_drop": signing.may_drop_amendment(case),
            "atlas_classes": entries.classes(tx) if case.manifest.findings.classes else [],
            "history": audit_trail.entries(tx, scan_id, None, _AUDIT_ENTRIES_SHOWN),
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
def figures(request: Request, session: Technician, weeks: Weeks = 26) -> Response:
    with session.transaction() as tx:
        values: dict[str, Any] = {
            "figures": indicators.measure(tx, weeks),
            "lots": lots.overview(tx.db),
            "sites": instruments.names(tx.db),
            "rechecks": rechecks.listing(tx, indicators.first_monday(weeks)),
            "people": [each for each in accounts.all_users(tx.db) if each.active],
        }
    quarter = date.today() - timedelta(91), date.today()
    return render(request, "quality", weeks=weeks, quarter=quarter, **values)


@router.get("/validation")
def validation(request: Request, session: Technician) -> Response:
    return render(request, "validation")


@router.get("/atlas")
def atlas(
    request: Request,
    session: Technician,
    state: Literal["proposed", "approved"] | None = None,
    label: Words | None = None,
) -> Response:
    with session.transaction() as tx:
        counts = entries.count_by_class(tx)
        shown = state or max((each["state"] for each in counts), default="approved")
        found = entries.listing(tx, shown, label)
    return render(request, "atlas", counts=counts, state=shown, label=label, entries=found)


@router.get("/cell-model")
def retraining(request: Request, session: Reviewer) -> Response:
    found = cell_model.retrainings(session)
    return render(request, "cell_model", proposed=found["proposed"], adopted=found["adopted"])


@router.get("/account")
def account(request: Request, session: Technician) -> Response:
    with session.transaction() as tx:
        return render(request, "account", tokens=accounts.tokens_of(tx))


@router.get("/settings")
def administration(request: Request, session: Administrator) -> Response:
    with session.transaction() as tx:
        lab, people = settings.load(tx.db), accounts.all_users(tx.db)
        return render(request, "settings", lab=lab, people=people, waiting=outbox.listing(tx.db))


@router.get("/audit")
def audit(
    request: Request, session: Administrator, before: Before = None, user: Words = ""
) -> Response:
    with session.transaction() as tx:
        return render(
            request,
            "audit",
            of=user,
            history=audit_trail.entries(tx, None, before, _AUDIT_ENTRIES_SHOWN, user),
        )


@router.get("/administration")
def overview(request: Request, session: Administrator, station: CurrentStation) -> Response:
    return render(request, "administration", **administration_overview(session, station))


@router.get("/consultations")
def rooms(request: Request, session: Technician, station: CurrentStation) -> Response:
    return render(
        request,
        "consultations",
        rooms=consultations.listing(session, station),
        microscopes=_microscopes(station),
    )


@router.get("/consultation")
def room(
    request: Request, session: Technician, place: Annotated[consultations.Place, Query()]
) -> Response:
    with session.transaction() as tx:
        slide_id = Case(tx, place.scan_id).row["slide_id"] if place.scan_id else place.slide_id
    return render(request, "consultation", place=place, slide_id=slide_id or "")
