"""Changing the state of atlas entries, which a review does too when it corrects their objects."""

from sqlalchemy import ColumnElement, func, select, update

from smearscope.assays.rules import ReviewedObject
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import atlas
from smearscope.lab.review.case import Case
from smearscope.lab.session import Transaction


def set_state(tx: Transaction, state: str, *which: ColumnElement[bool]) -> int:
    """Set entries' state, and return how many changed. A search catches up by their serial."""
    serial = (tx.db.scalar(select(func.max(atlas.c.serial))) or 0) + 1
    values = {"state": state, "serial": serial, "user": tx.user.name, "at": now()}
    return tx.db.execute(
        update(atlas).where(*which, atlas.c.state != "withdrawn").values(values)
    ).rowcount


def withdraw_if_corrected(case: Case, before: ReviewedObject, after: ReviewedObject) -> None:
    """Take an object out of the atlas once its review no longer agrees with its entry."""
    its_entry = [atlas.c.scan_id == case.scan_id, atlas.c.number == after.number]
    if not case.manifest.findings.classes:
        corrected = before.verdict != after.verdict
    elif after.verdict == "rejected":
        corrected = True
    else:
        corrected = (before.label or before.kind) != (after.label or after.kind)
        its_entry.append(atlas.c.label != (after.label or after.kind))
    if corrected:
        set_state(case.tx, "withdrawn", *its_entry)
