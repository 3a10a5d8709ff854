"""Read the audit trail."""

from datetime import UTC
from typing import Any

from sqlalchemy import select

from smearscope.lab.archive.tables import audit, cases, scans
from smearscope.lab.quality import rechecks
from smearscope.lab.session import Transaction


def entries(
    tx: Transaction, scan_id: str | None, before: int | None, limit: int, user: str | None = None
) -> list[dict[str, Any]]:
    """Return entries, newest first. With `before`, only those with a lower ID."""
    query = select(audit, scans.c.slide_id).outerjoin(scans, scans.c.scan_id == audit.c.scan_id)
    hidden = select(cases.c.scan_id).where(cases.c.slide_key.in_(rechecks.hidden_from(tx)))
    query = query.where(audit.c.scan_id.is_(None) | audit.c.scan_id.not_in(hidden))
    if scan_id:
        query = query.where(audit.c.scan_id == scan_id)
    if user:
        query = query.where(audit.c.user == user)
    if before:
        query = query.where(audit.c.id < before)
    rows = tx.db.execute(query.order_by(audit.c.id.desc()).limit(limit)).mappings()
    return [{**row, "at": row["at"].replace(tzinfo=UTC)} for row in rows]
