"""Blinded rechecking: a second person reads drawn slides, and a third settles disagreements."""

from datetime import date
from typing import Any

from sqlalchemy import func, select, update

from smearscope.analysis.agreement import GRADES, error_class
from smearscope.analysis.grading import Grade
from smearscope.errors import ForbiddenError, InputError, RefusedError
from smearscope.scope.archive.intake import now
from smearscope.scope.archive.tables import cases, rechecks, scans, signatures, users
from smearscope.scope.laboratory.desk import Work

_FOR_CONTROLLER = rechecks.c.second_grade.is_(None)


def hidden_from(work: Work) -> set[str]:
    """The keys of the slides that this person has yet to recheck."""
    waiting = select(rechecks.c.scan_id).where(
        rechecks.c.controller == work.user.name, _FOR_CONTROLLER
    )
    return set(work.db.scalars(select(cases.c.slide_key).where(cases.c.scan_id.in_(waiting))))


def draw(work: Work, controller: str, count: int, since: date, until: date) -> int:
    """At random and whatever their grade, among slides that the controller did not sign."""
    if not work.db.scalar(select(users.c.name).filter_by(name=controller, active=True)):
        raise InputError(f"There is no user {controller}.")
    theirs = select(signatures.c.scan_id).filter_by(user=controller)
    eligible = select(cases.c.scan_id, cases.c.result).where(
        cases.c.day.between(since, until),
        cases.c.state == "signed",
        cases.c.control.is_(None),
        cases.c.result.in_(GRADES),
        cases.c.scan_id.not_in(select(rechecks.c.scan_id)),
        cases.c.scan_id.not_in(theirs),
    )
    drawn = work.db.execute(eligible.order_by(func.random()).limit(count)).all()
    if not drawn:
        raise RefusedError("Those dates hold no graded slide that someone else signed.")
    shared = {"drawn_at": now(), "controller": controller}
    rows = [shared | {"scan_id": scan_id, "first_grade": grade} for scan_id, grade in drawn]
    work.db.execute(rechecks.insert(), rows)
    work.note("rechecks drawn", controller=controller, count=len(drawn))
    return len(drawn)


def enter(work: Work, scan_id: str, grade: Grade) -> None:
    """The controller's reading or, after it, a third reader's. Neither can be changed."""
    row = work.db.execute(select(rechecks).filter_by(scan_id=scan_id)).mappings().first()
    if row is None or not (row["second_grade"] is None or _is_disputed(row)):
        raise RefusedError("That slide awaits no reading.")
    if row["second_grade"] is None:
        column = "second_grade"
        if row["controller"] != work.user.name:
            raise ForbiddenError(f"This slide is for {row['controller']} to recheck.")
    else:
        column = "settled_grade"
        work.user.need("reviewer")
        signers = work.db.scalars(select(signatures.c.user).filter_by(scan_id=scan_id))
        if work.user.name in (row["controller"], *signers):
            raise ForbiddenError("A third person must settle this disagreement.")
    work.db.execute(update(rechecks).filter_by(scan_id=scan_id).values({column: grade}))
    work.note("slide rechecked", scan_id, **{column: grade})


def listing(work: Work, since: date) -> dict[str, list[dict[str, Any]]]:
    """Open rechecks of any age, and finished ones of slides scanned since a day."""
    query = select(rechecks, scans.c.slide_id, scans.c.grade.label("machine_grade"), cases.c.day)
    query = query.select_from(rechecks.join(scans).join(cases)).order_by(scans.c.slide_id)
    found: dict[str, list[dict[str, Any]]] = {"to_read": [], "disputed": [], "finished": []}
    for row in work.db.execute(query).mappings():
        blind = {key: row[key] for key in ("scan_id", "slide_id", "day", "controller")}
        if row["second_grade"] is None:
            found["to_read"].append(blind)
            continue
        if _is_disputed(row):
            found["disputed"].append(blind)
        if row["day"] >= since:
            found["finished"].append(
                {**row, "final_grade": row["settled_grade"] or row["second_grade"]}
            )
    return found


def _is_disputed(row: Any) -> bool:
    return not row["settled_grade"] and bool(error_class(row["first_grade"], row["second_grade"]))
