"""Write entries to the audit trail."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection

from smearscope.lab.archive.tables import audit

COMMAND_LINE = "(command line)"


def now() -> datetime:
    """Return the time in UTC, as the database keeps it."""
    return datetime.now(UTC).replace(tzinfo=None)


def add_audit_entry(
    db: Connection, user: str, action: str, scan_id: str | None = None, **detail: Any
) -> None:
    """Record who did what, and to which scan."""
    db.execute(
        audit.insert().values(at=now(), user=user, action=action, scan_id=scan_id, detail=detail)
    )
