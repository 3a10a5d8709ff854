"""Bringing into an archive whatever a backup holds and it lacks. Nothing in it is overwritten."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, RowMapping, Table, delete, func, select

from smearscope.lab.archive import tables

Row = dict[str, Any]


def signature_keys(db: Connection) -> dict[str, list[str]]:
    """Return, for each signed scan, the times of its signatures in the order of their revisions."""
    table, found = tables.signatures, defaultdict(list)
    query = select(table.c.scan_id, table.c.record["signed_at"]).order_by(table.c.revision)
    for scan_id, signed_at in db.execute(query):
        found[scan_id].append(signed_at)
    return found


def contains(db: Connection, other: Connection) -> bool:
    """Say whether an archive holds all the work that another does."""
    ours, audit = signature_keys(db), tables.audit
    if any(ours[scan_id][: len(keys)] != keys for scan_id, keys in signature_keys(other).items()):
        return False
    last = other.execute(select(audit.c.at, audit.c.action).order_by(audit.c.id.desc())).first()
    return not last or bool(db.scalar(select(audit.c.id).filter_by(at=last.at, action=last.action)))


def merge(backup: Connection, db: Connection) -> list[str]:
    """Merge a backup into an archive, and return the slides that the two signed differently.

    The archive's own result stays in force for those, and the backup's go to the audit trail.
    """
    for table in (tables.users, tables.instruments, tables.settings):
        _add_missing(backup, db, table, lambda row: row["name"])
    for table in (tables.scans, tables.holdings):
        _add_missing(backup, db, table, lambda row: row["scan_id"])
    # Below every serial in the archive, so that its lot in use stays so.
    lowest = db.scalar(select(func.min(tables.lots.c.serial))) or 0
    shift = lowest - 1 - (backup.scalar(select(func.max(tables.lots.c.serial))) or 0)
    _add_missing(
        backup,
        db,
        tables.lots,
        lambda row: row["name"],
        lambda row: {"serial": row["serial"] + shift},
    )
    serial = (db.scalar(select(func.max(tables.atlas.c.serial))) or 0) + 1
    _add_missing(backup, db, tables.atlas, lambda row: row["digest"], lambda _: {"serial": serial})
    _add_missing(backup, db, tables.chat, lambda row: (row["at"], row["user"], row["text"]))
    later_work = _entries_not_in(backup, db)
    _merge_specimens(backup, db, {entry["detail"].get("specimen_id") for entry in later_work})
    conflicts = _merge_cases(backup, db, {entry["scan_id"] for entry in later_work})
    _merge_rechecks(backup, db)
    _add_missing(backup, db, tables.audit, _entry_key)
    return conflicts


def _entries_not_in(backup: Connection, db: Connection) -> list[RowMapping]:
    """Return the audit trail of the work that people have done here and the backup lacks."""
    known = set(map(_entry_key, backup.execute(select(tables.audit)).mappings()))
    entries = db.execute(select(tables.audit).where(tables.audit.c.action != "scan filed"))
    return [entry for entry in entries.mappings() if _entry_key(entry) not in known]


def _merge_specimens(backup: Connection, db: Connection, worked_on: set[str]) -> None:
    table = tables.specimens
    ours = {row["specimen_id"]: row for row in db.execute(select(table)).mappings()}
    for row in backup.execute(select(table)).mappings():
        if (own := ours.get(key := row["specimen_id"])) is None:
            continue
        taken = {name: row[name] for name in ("xpert", "culture") if row[name] and not own[name]}
        if key not in worked_on and row["version"] > own["version"]:
            taken = dict(row)
        if taken:
            taken["version"] = max(row["version"], own["version"] + 1)
            db.execute(table.update().filter_by(specimen_id=key).values(taken))
    _add_missing(backup, db, table, lambda row: row["specimen_id"])


def _merge_cases(backup: Connection, db: Connection, worked_on: set[str]) -> list[str]:
    ours, theirs, conflicts = signature_keys(db), signature_keys(backup), []
    versions = dict(db.execute(select(tables.cases.c.scan_id, tables.cases.c.version)).all())
    for case in backup.execute(select(tables.cases)).mappings():
        scan_id, version = case["scan_id"], versions.get(case["scan_id"], -1)
        shared = min(len(ours[scan_id]), len(theirs[scan_id]))
        if ours[scan_id][:shared] != theirs[scan_id][:shared]:
            conflicts.append(_keep_in_audit(backup, db, scan_id))
        elif len(theirs[scan_id]) > shared or (
            len(ours[scan_id]) == shared and scan_id not in worked_on and case["version"] > version
        ):
            # A page opened before the restore must be out of date after it.
            _copy_case(backup, db, {**case, "version": max(case["version"], version + 1)}, shared)
    return conflicts


def _copy_case(backup: Connection, db: Connection, case: Row, shared_signatures: int) -> None:
    scan_id = case["scan_id"]
    messages = _rows(backup, tables.outbox, scan_id)
    for message in messages:
        if message["state"] in ("waiting", "refused"):
            message |= {"state": "unconfirmed", "may_have_arrived": True}
    signatures = _rows(backup, tables.signatures, scan_id)[shared_signatures:]
    replaced = {tables.cases: [case], tables.marks: _rows(backup, tables.marks, scan_id)}
    if signatures:
        replaced[tables.outbox] = messages
    for table, rows in replaced.items():
        db.execute(delete(table).filter_by(scan_id=scan_id))
        _insert(db, table, rows)
    _insert(db, tables.signatures, signatures)


def _keep_in_audit(backup: Connection, db: Connection, scan_id: str) -> str:
    """Record the backup's signatures of a scan in the audit trail, and return its slide ID."""
    for row in (rows := _rows(backup, tables.signatures, scan_id)):
        at = datetime.fromisoformat(row["record"]["signed_at"]).replace(tzinfo=None)
        entry = {"at": at, "action": "signed in another copy", "scan_id": scan_id}
        if not db.scalar(select(tables.audit.c.id).filter_by(**entry)):
            db.execute(
                tables.audit.insert().values(**entry, user=row["user"], detail=row["record"])
            )
    return rows[0]["record"]["slide_id"]


def _merge_rechecks(backup: Connection, db: Connection) -> None:
    def readings(row: Row | RowMapping) -> int:
        return 1 + bool(row["second_grade"]) + bool(row["settled_grade"])

    ours = {row["scan_id"]: readings(row) for row in db.execute(select(tables.rechecks)).mappings()}
    for row in backup.execute(select(tables.rechecks)).mappings():
        if readings(row) > ours.get(row["scan_id"], 0):
            db.execute(delete(tables.rechecks).filter_by(scan_id=row["scan_id"]))
            _insert(db, tables.rechecks, [dict(row)])


def _add_missing(
    backup: Connection,
    db: Connection,
    table: Table,
    key: Callable[[RowMapping], Hashable],
    changes: Callable[[RowMapping], Row] = lambda _: {},
) -> None:
    known = set(map(key, db.execute(select(table)).mappings()))
    rows = backup.execute(select(table).order_by(*table.primary_key)).mappings()
    for batch in rows.partitions(1000):
        _insert(db, table, [{**row, **changes(row)} for row in batch if key(row) not in known])


def _entry_key(entry: RowMapping) -> Hashable:
    detail = json.dumps(entry["detail"], sort_keys=True)
    return hash((entry["at"], entry["user"], entry["action"], entry["scan_id"], detail))


def _rows(db: Connection, table: Table, scan_id: str) -> list[Row]:
    query = select(table).filter_by(scan_id=scan_id).order_by(*table.primary_key)
    return list(map(dict, db.execute(query).mappings()))


def _insert(db: Connection, table: Table, rows: list[Row]) -> None:
    """Insert rows, with new numbers in a table that numbers them."""
    if rows:
        db.execute(table.insert(), [{k: v for k, v in row.items() if k != "id"} for row in rows])
