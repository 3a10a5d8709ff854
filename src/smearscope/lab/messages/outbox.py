"""Keep the messages for a laboratory system. Each is queued in its signature's transaction.

A message is a signed result, or the retraction of one. Its state is one of these:

waiting      to be sent, or sent again
refused      the receiver said no; it is tried again
delivered    the receiver accepted it
replaced     an amendment made it needless
unconfirmed  it was waiting in an archive that has since been restored or copied
abandoned    a refused retraction, given up so that the amendment behind it could go
discarded    an administrator decided against sending it
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, select, update

from smearscope.errors import RefusedError
from smearscope.lab.archive.audit import add_audit_entry, now
from smearscope.lab.archive.tables import outbox, scans, signatures
from smearscope.lab.quality import lots
from smearscope.lab.records import Signature
from smearscope.lab.session import Transaction

_TO_SEND = outbox.c.state.in_(["waiting", "refused"])
NEEDS_ATTENTION = outbox.c.state.in_(["refused", "unconfirmed", "abandoned"])
RETRACTION = "This result was reported in error, and is not this patient's. Disregard it."
_FIRST_RETRY_S, _LONGEST_RETRY_S = 2, 600


class Message(NamedTuple):
    """A signed result to send, or the retraction of one."""

    signature: Signature
    is_retraction: bool = False


def queue_result(db: Connection, signature: Signature, channels: Iterable[str]) -> None:
    """Queue a new signature on these channels, and on any that has carried its scan before."""
    query = select(outbox).filter_by(scan_id=signature.scan_id).order_by(outbox.c.id)
    history = db.execute(query).all()
    for channel in sorted({*channels, *(row.channel for row in history)}):
        _replace_earlier_messages(db, signature, [row for row in history if row.channel == channel])
        if not signature.control:
            lot = signature.lot if signature.is_conclusive else None
            _queue(db, signature, channel, "result", lot)


def _replace_earlier_messages(db: Connection, signature: Signature, history: list[Row]) -> None:
    """Deal with a channel's earlier messages about a scan, which a new signature outdates."""
    held, misfiled = lots.held_lots(db), None
    for row in history:
        if row.kind == "retraction":
            misfiled = None
            if row.state in ("refused", "unconfirmed", "abandoned"):  # one more try, ahead of it
                _set(db, row, state="waiting", due_at=now())
            continue
        is_wrong = signature.corrects_identity_of(earlier := _signature_of(db, row))
        is_stuck = row.state in ("refused", "unconfirmed")
        if is_stuck or (row.state == "waiting" and (is_wrong or row.lot in held)):
            _set(db, row, state="replaced")
        if is_wrong and row.may_have_arrived:
            misfiled = earlier
    if misfiled:
        _queue(db, misfiled, history[0].channel, "retraction", None)


def next_due(db: Connection, channel: str) -> tuple[Row, Message] | None:
    """Return the next message that is due, with its row."""
    older = outbox.alias()
    ahead = select(older.c.id).where(
        older.c.scan_id == outbox.c.scan_id,
        older.c.channel == channel,
        older.c.id < outbox.c.id,
        older.c.state.in_(["waiting", "unconfirmed"]),
    )
    free = outbox.c.lot.is_(None) | outbox.c.lot.not_in(lots.held_lots(db))
    # One that is due later than the longest wait was posted before the clock was set back.
    due = ~outbox.c.due_at.between(
        now() + timedelta(microseconds=1), now() + timedelta(seconds=_LONGEST_RETRY_S)
    )
    query = select(outbox).filter_by(channel=channel).where(_TO_SEND, due, free, ~ahead.exists())
    if (row := db.execute(query.order_by(outbox.c.due_at).limit(1)).first()) is None:
        return None
    return row, Message(_signature_of(db, row), row.kind == "retraction")


def begin_attempt(db: Connection, row: Row) -> bool:
    """Note that a message may now reach the receiver. Return False if it is not to be sent."""
    still_due = update(outbox).filter_by(id=row.id).where(_TO_SEND)
    return bool(db.execute(still_due.values(may_have_arrived=True)).rowcount)


def record_attempt(db: Connection, row: Row, state: str, error: str | None = None) -> None:
    """Record how an attempt ended. A refused message never follows a later one."""
    later = select(outbox.c.id).filter_by(scan_id=row.scan_id, channel=row.channel)
    values: dict[str, Any] = {"error": error, "attempts": row.attempts + 1}
    if state == "refused":
        values["may_have_arrived"] = row.may_have_arrived
        if db.scalar(later.where(outbox.c.id > row.id)):
            state = "abandoned" if row.kind == "retraction" else "replaced"
    wait_s = min(_FIRST_RETRY_S * 2 ** min(row.attempts, 20), _LONGEST_RETRY_S)
    values |= {"state": state, "due_at": now() + timedelta(seconds=wait_s)}
    db.execute(update(outbox).filter_by(id=row.id).where(_TO_SEND).values(values))
    if state != row.state:
        action = f"{'message' if row.kind == 'result' else 'retraction'} {state}"
        add_audit_entry(db, "", action, row.scan_id, channel=row.channel, revision=row.revision)


def retry_now(tx: Transaction) -> None:
    """Make every waiting or refused message due at once."""
    tx.db.execute(update(outbox).where(_TO_SEND).values(due_at=now()))
    tx.audit("messages retried")


def resolve(tx: Transaction, message_id: int, send: bool) -> None:
    """Carry out an administrator's decision on a message that needs attention."""
    row = tx.db.execute(select(outbox).filter_by(id=message_id).where(NEEDS_ATTENTION)).first()
    if row is None or (send and row.state == "abandoned"):
        raise RefusedError("That message needs no such decision now. Reload the page.")
    _set(tx.db, row, state="waiting" if send else "discarded", due_at=now())
    action = "message confirmed" if send else "message discarded"
    tx.audit(action, row.scan_id, channel=row.channel, revision=row.revision)


def listing(db: Connection, scan_id: str | None = None, limit: int = 200) -> list[dict[str, Any]]:
    """Return one scan's messages, or else the oldest that are undelivered."""
    which = outbox.c.scan_id == scan_id if scan_id else _TO_SEND | NEEDS_ATTENTION
    query = select(outbox, scans.c.slide_id).join(scans).where(which).order_by(outbox.c.id)
    held = lots.held_lots(db)
    return [
        {**row, "state": "held"} if row["lot"] in held and row["state"] == "waiting" else dict(row)
        for row in db.execute(query.limit(limit)).mappings()
    ]


def _queue(db: Connection, signature: Signature, channel: str, kind: str, lot: str | None) -> None:
    key = {"scan_id": signature.scan_id, "revision": signature.revision, "channel": channel}
    db.execute(
        outbox.insert().values(**key, kind=kind, lot=lot, state="waiting", attempts=0, due_at=now())
    )


def _set(db: Connection, row: Row, **values: Any) -> None:
    db.execute(update(outbox).filter_by(id=row.id).values(values))


def _signature_of(db: Connection, row: Row) -> Signature:
    query = select(signatures.c.record).filter_by(scan_id=row.scan_id, revision=row.revision)
    return Signature.from_stored(db.scalar(query))
