"""Store how the data is to be looked after, and when it was last backed up."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection, func, select

from smearscope.frozen import Frozen
from smearscope.lab import settings
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import cases

OVERDUE_AFTER = timedelta(days=2)
PLAN_KEY, _STATUS_KEY = "upkeep", "last backup"


class UpkeepPlan(Frozen):
    """The administrator's choices. Both are off until they are made."""

    backup_folder: Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f]*$")] = ""
    keep_negatives_days: int | None = Field(default=None, ge=30, le=36_500)


class BackupStatus(Frozen):
    """The outcome of the latest backups, by the station or by the command."""

    succeeded_at: datetime | None = None
    problems: tuple[str, ...] = ()  # of the latest attempt
    warnings: tuple[str, ...] = ()


def plan(db: Connection) -> UpkeepPlan:
    """Return the administrator's choices."""
    return UpkeepPlan.from_stored(settings.read_value(db, PLAN_KEY))


def last_backup(db: Connection) -> BackupStatus:
    """Return how the latest backups ended."""
    return BackupStatus.from_stored(settings.read_value(db, _STATUS_KEY))


def record_backup(db: Connection, problems: list[str], warnings: list[str]) -> None:
    """Record how a backup ended. One with any problem does not count as made."""
    succeeded_at = last_backup(db).succeeded_at if problems else now()
    lines = {"problems": problems[:10], "warnings": warnings[:10]}
    status = BackupStatus.model_validate({"succeeded_at": succeeded_at} | lines)
    settings.write_value(db, _STATUS_KEY, status.model_dump(mode="json"))


def is_overdue(db: Connection) -> bool:
    """Say whether work has gone without a backup for too long."""
    since = last_backup(db).succeeded_at or db.scalar(select(func.min(cases.c.started_at)))
    return bool(since and abs(now() - since) > OVERDUE_AFTER)
