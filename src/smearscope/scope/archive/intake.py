"""A newly filed scan becomes a case."""

import unicodedata
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select, update

from smearscope.scope.archive.tables import audit, cases, lots, marks
from smearscope.scope.assays.afb.rules import control_state
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.storage.manifest import Manifest


def now() -> datetime:
    """UTC, as the database keeps it."""
    return datetime.now(UTC).replace(tzinfo=None)


def search_key(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def note(db: Connection, user: str, action: str, scan_id: str | None = None, **detail: Any) -> None:
    db.execute(
        audit.insert().values(at=now(), user=user, action=action, scan_id=scan_id, detail=detail)
    )


def lot_in_use(db: Connection, at: datetime) -> str | None:
    return db.scalar(
        select(lots.c.name).where(lots.c.opened_at <= at).order_by(lots.c.opened_at.desc())
    )


def open_case(db: Connection, manifest: Manifest) -> None:
    order, key = manifest.order, search_key(manifest.slide_id)
    started_at = manifest.started_at.astimezone(UTC).replace(tzinfo=None)
    rules = rules_of(manifest.assay)
    result, stained_here = (
        rules.machine_result(manifest),
        not (manifest.source or manifest.reanalysis_of),
    )
    case: dict[str, Any] = {
        "specimen": {},
        "search": key,
        "lot": lot_in_use(db, started_at) if rules.has_controls and stained_here else None,
        "control": order and order.control,
    }
    if order and order.continues and manifest.status == "complete":
        unsigned = cases.c.scan_id == order.continues, cases.c.state == "to review"
        if earlier := db.execute(select(cases).where(*unsigned)).mappings().first():
            case = {name: earlier[name] for name in case} | {"continues": order.continues}
            confirmed = select(marks.c.verdict).filter_by(
                scan_id=order.continues, verdict="accepted"
            )
            if result == "negative" and db.scalar(confirmed):
                result = "scanty"
            retired = {"state": "superseded", "version": cases.c.version + 1, "control_state": None}
            db.execute(update(cases).where(*unsigned).values(retired))
    db.execute(
        cases.insert().values(
            scan_id=manifest.scan_id,
            slide_key=key,
            started_at=started_at,
            day=manifest.started_at.astimezone().date(),
            assay=manifest.assay,
            state="re-analysis"
            if manifest.reanalysis_of
            else "to review"
            if result
            else "no result",
            result=result,
            version=0,
            revision=0,
            control_state=control_state(case["control"], manifest, result),
            **case,
        )
    )
    note(
        db,
        order.started_by if order else "",
        "scan filed",
        manifest.scan_id,
        status=manifest.status,
    )
