"""Stain lots. A failed control holds its lot's results until a reviewer releases them."""

from typing import Any

from sqlalchemy import Connection, select, update

from smearscope.errors import InputError, RefusedError
from smearscope.scope.archive.intake import now
from smearscope.scope.archive.tables import cases, lots
from smearscope.scope.laboratory.desk import Work


def held(db: Connection) -> set[str]:
    return set(db.scalars(select(cases.c.lot).filter_by(control_state="failed"))) - {None}


def check(db: Connection, name: str | None) -> None:
    if not db.scalar(select(lots.c.name).filter_by(name=name)):
        raise InputError("Choose a stain lot. A new one is opened on the Quality page.")


def begin(work: Work, name: str) -> None:
    """Slides scanned from now on belong to this lot, which may be an old one."""
    if not work.db.execute(update(lots).filter_by(name=name).values(opened_at=now())).rowcount:
        work.db.execute(lots.insert().values(name=name, opened_at=now()))
    work.note("lot opened", lot=name)


def release(work: Work, name: str, reason: str) -> None:
    failed = update(cases).filter_by(lot=name, control_state="failed")
    if not work.db.execute(failed.values(control_state="waived")).rowcount:
        raise RefusedError(f"Lot {name} is not held.")
    work.note("lot released", lot=name, reason=reason)


def overview(db: Connection) -> list[dict[str, Any]]:
    """The lot in use first."""
    rows = db.execute(select(lots).order_by(lots.c.opened_at.desc())).mappings()
    found = {row["name"]: {**row, "state": "untested", "controls": []} for row in rows}
    columns = (cases.c[name] for name in ("scan_id", "lot", "day", "control", "control_state"))
    tested = cases.c.control_state.in_(["passed", "failed", "waived"]), cases.c.lot.in_(found)
    for control in db.execute(
        select(*columns).where(*tested).order_by(cases.c.started_at)
    ).mappings():
        found[control["lot"]]["controls"].append(dict(control))
    for lot in found.values():
        states = {each["control_state"] for each in lot["controls"]}
        passed = {each["control"] for each in lot["controls"] if each["control_state"] == "passed"}
        if "failed" in states or "waived" in states:
            lot["state"] = "held" if "failed" in states else "released"
        elif passed:
            lot["state"] = "passed" if len(passed) == 2 else "half tested"
    return list(found.values())
