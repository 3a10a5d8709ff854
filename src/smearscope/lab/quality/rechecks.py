"""Blinded rechecking: a second person reads drawn slides, and a third settles disagreements."""

from datetime import date
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select, update

from smearscope.assays.catalogue import assays_with_quality_control
from smearscope.errors import ForbiddenError, InputError, RefusedError
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import cases, rechecks, scans, signatures, users
from smearscope.lab.quality.agreement import GRADES, Grade, error_class
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key

_UNREAD = rechecks.c.second_grade.is_(None)


def hidden_from(tx: Transaction) -> set[str]:
    """Return the keys of the slides that this person has yet to recheck."""
    waiting = select(rechecks.c.scan_id).where(rechecks.c.controller == tx.user.name, _UNREAD)
    return set(tx.db.scalars(select(cases.c.slide_key).where(cases.c.scan_id.in_(waiting))))


def not_hidden(tx: Transaction) -> list[ColumnElement[bool]]:
    """Return the conditions, if any, that keep those slides out of a query of cases."""
    return [cases.c.slide_key.not_in(hidden)] if (hidden := hidden_from(tx)) else []


def draw(tx: Transaction, controller: str, count: int, since: date, until: date) -> int:
    """Draw signed slides at random, whatever their grade, among those that others signed."""
    eligible = select(cases.c.scan_id, cases.c.result).where(
        cases.c.day.between(since, until),
        cases.c.state == "signed",
        cases.c.control.is_(None),
        cases.c.assay.in_(assays_with_quality_control()),
        cases.c.result.in_(GRADES),
        cases.c.scan_id.not_in(select(rechecks.c.scan_id)),
        cases.c.scan_id.not_in(_signed_by(tx.db, controller)),
    )
    drawn = tx.db.execute(eligible.order_by(func.random()).limit(count)).all()
    if not drawn:
        raise RefusedError("Those dates hold no graded slide that someone else signed.")
    shared = {"drawn_at": now(), "controller": controller}
    rows = [shared | {"scan_id": scan_id, "first_grade": grade} for scan_id, grade in drawn]
    tx.db.execute(rechecks.insert(), rows)
    tx.audit("rechecks drawn", controller=controller, count=len(drawn))
    return len(drawn)


def reassign(tx: Transaction, old: str, new: str) -> int:
    """Give one person's unread rechecks to another, except slides that the other has signed."""
    if old == tx.user.name:
        raise ForbiddenError("Another reviewer must pass on your own rechecks.")
    theirs = (
        rechecks.c.controller == old,
        _UNREAD,
        rechecks.c.scan_id.not_in(_signed_by(tx.db, new)),
    )
    if not (
        count := tx.db.execute(update(rechecks).where(*theirs).values(controller=new)).rowcount
    ):
        raise RefusedError(f"No slide awaits {old} that {new} has not signed.")
    tx.audit("rechecks reassigned", old=old, new=new, count=count)
    return count


def enter_reading(tx: Transaction, scan_id: str, grade: Grade) -> None:
    """Record the second reading or, after it, the third. Neither can be changed."""
    row = tx.db.execute(select(rechecks).filter_by(scan_id=scan_id)).mappings().first()
    if row is None or not (row["second_grade"] is None or _is_disputed(row)):
        raise RefusedError("That slide awaits no reading.")
    if row["second_grade"] is None:
        column = "second_grade"
        if row["controller"] != tx.user.name:
            raise ForbiddenError(f"This slide is for {row['controller']} to recheck.")
    else:
        column = "settled_grade"
        if not _may_settle(tx, row):
            raise ForbiddenError("A third person, who is a reviewer, must settle this.")
    tx.db.execute(update(rechecks).filter_by(scan_id=scan_id).values({column: grade}))
    tx.audit("slide rechecked", scan_id, **{column: grade})


def overturned(db: Connection) -> dict[str, str]:
    """Return the settled grade of each slide that a recheck has shown to be signed wrongly.

    That is a false negative or a false positive, and it stays so until it is amended.
    """
    query = select(rechecks.c.scan_id, rechecks.c.settled_grade).where(
        cases.c.scan_id == rechecks.c.scan_id,
        cases.c.control.is_(None),
        cases.c.result == rechecks.c.first_grade,
        (rechecks.c.first_grade == "negative") != (rechecks.c.settled_grade == "negative"),
    )
    return dict(db.execute(query).all())


def listing(tx: Transaction, since: date) -> dict[str, list[dict[str, Any]]]:
    """Return open rechecks of any age, and the finished ones of slides scanned since a day."""
    query = select(rechecks, scans.c.slide_id, scans.c.grade.label("machine_grade"), cases.c.day)
    # With inner joins, SQLite would begin with every scan and look for its recheck.
    query = query.select_from(rechecks.outerjoin(scans).outerjoin(cases)).order_by(scans.c.slide_id)
    found: dict[str, list[dict[str, Any]]] = {
        name: [] for name in ("to_read", "disputed", "finished", "to_amend")
    }
    wrong, hidden = overturned(tx.db), hidden_from(tx)
    for row in tx.db.execute(query).mappings():
        blind = {key: row[key] for key in ("scan_id", "slide_id", "day", "controller")}
        if row["second_grade"] is None:
            found["to_read"].append(blind)
        elif _is_disputed(row):
            found["disputed"].append(blind | {"may_settle": _may_settle(tx, row)})
        elif identifier_key(row["slide_id"]) not in hidden:
            finished = {**row, "final_grade": row["settled_grade"] or row["second_grade"]}
            found["finished"] += [finished] if row["day"] >= since else []
            found["to_amend"] += [finished] if row["scan_id"] in wrong else []
    return found


def _signed_by(db: Connection, name: str) -> Select:
    """Select the scans that a person cannot read blind, having signed or amended them."""
    if not db.scalar(select(users.c.name).filter_by(name=name, active=True)):
        raise InputError(f"There is no user {name}.")
    signed = select(signatures.c.scan_id).filter_by(user=name)
    return (
        select(cases.c.scan_id)
        .where(cases.c.scan_id.in_(signed) | (cases.c.amended_by == name))
        .correlate(None)
    )


def _may_settle(tx: Transaction, row: Any) -> bool:
    signers = tx.db.scalars(select(signatures.c.user).filter_by(scan_id=row["scan_id"]))
    return tx.user.has("reviewer") and tx.user.name not in (row["controller"], *signers)


def _is_disputed(row: Any) -> bool:
    return not row["settled_grade"] and bool(error_class(row["first_grade"], row["second_grade"]))
