"""Signed results waiting for a laboratory system. Each is posted in its signature's transaction."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, RowMapping, select, update

from smearscope.scope.archive.intake import note, now
from smearscope.scope.archive.tables import outbox, scans, signatures
from smearscope.scope.laboratory import lots
from smearscope.scope.laboratory.desk import Work
from smearscope.scope.laboratory.records import Signature

_UNDELIVERED = outbox.c.state.in_(["waiting", "refused"])
_FIRST_RETRY_S, _LONGEST_RETRY_S = 2, 600


def post(db: Connection, signature: Signature, channels: Iterable[str]) -> None:
    """An amendment queues behind its original, unless that one is refused or held."""
    stuck = (outbox.c.state == "refused") | outbox.c.lot.in_(lots.held(db))
    same = update(outbox).where(outbox.c.scan_id == signature.scan_id, _UNDELIVERED)
    db.execute(same.where(stuck).values(state="replaced"))
    for channel in () if signature.control else channels:
        db.execute(
            outbox.insert().values(
                scan_id=signature.scan_id,
                revision=signature.revision,
                channel=channel,
                lot=signature.lot if signature.standing.conclusive else None,
                state="waiting",
                attempts=0,
                due_at=now(),
            )
        )


def next_due(db: Connection, channel: str) -> tuple[RowMapping, Signature] | None:
    older = outbox.alias()
    ahead = select(older.c.id).where(
        older.c.scan_id == outbox.c.scan_id,
        older.c.channel == channel,
        older.c.id < outbox.c.id,
        older.c.state == "waiting",
    )
    free = outbox.c.lot.is_(None) | outbox.c.lot.not_in(lots.held(db))
    query = select(outbox).filter_by(channel=channel).order_by(outbox.c.due_at).limit(1)
    query = query.where(_UNDELIVERED, outbox.c.due_at <= now(), free, ~ahead.exists())
    if (row := db.execute(query).mappings().first()) is None:
        return None
    key = {name: row[name] for name in ("scan_id", "revision")}
    return row, Signature.model_validate(db.scalar(select(signatures.c.record).filter_by(**key)))


def settle(db: Connection, row: RowMapping, state: str, error: str | None = None) -> None:
    """Record an attempt. Nothing is given up, but an old result never follows its amendment."""
    later = select(outbox.c.id).filter_by(scan_id=row["scan_id"], channel=row["channel"])
    if state == "refused" and db.scalar(later.where(outbox.c.id > row["id"])):
        state = "replaced"
    wait_s = min(_FIRST_RETRY_S * 2 ** min(row["attempts"], 20), _LONGEST_RETRY_S)
    due_at = now() + timedelta(seconds=wait_s)
    values = {"state": state, "error": error, "attempts": row["attempts"] + 1, "due_at": due_at}
    db.execute(update(outbox).filter_by(id=row["id"]).where(_UNDELIVERED).values(values))
    if state != row["state"]:
        note(
            db,
            "",
            f"message {state}",
            row["scan_id"],
            channel=row["channel"],
            revision=row["revision"],
        )


def hurry(work: Work) -> None:
    work.db.execute(update(outbox).where(_UNDELIVERED).values(due_at=now()))
    work.note("messages retried")


def listing(db: Connection, scan_id: str | None = None, limit: int = 200) -> list[dict[str, Any]]:
    """One scan's messages, or else the oldest that are undelivered."""
    query = select(outbox, scans.c.slide_id).join(scans).order_by(outbox.c.id).limit(limit)
    query, held = (
        query.where(outbox.c.scan_id == scan_id if scan_id else _UNDELIVERED),
        lots.held(db),
    )
    return [
        {
            **row,
            "state": "held" if row["lot"] in held and row["state"] == "waiting" else row["state"],
        }
        for row in db.execute(query).mappings()
    ]
