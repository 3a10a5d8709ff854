"""Gather what the administrator's page and the red bar of alerts show."""

import shutil
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from smearscope.lab.accounts import IDLE_LIMIT
from smearscope.lab.archive import databases, identity
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import atlas, audit, cases, holdings, outbox, tokens, users
from smearscope.lab.backup import status
from smearscope.lab.messages.outbox import NEEDS_ATTENTION
from smearscope.lab.quality import rechecks
from smearscope.lab.session import Transaction

_RECENT_ENTRIES = 5000


@dataclass(frozen=True)
class Alerts:
    """The problems that every page shows until someone has dealt with them."""

    is_copy: bool  # of the live archive
    undelivered: int  # results whose message is stuck
    overturned: int  # results that a recheck has shown to be false
    backup_is_overdue: bool


def alerts(tx: Transaction) -> Alerts:
    """Return the problems that need attention now."""
    stuck = select(func.count(outbox.c.scan_id.distinct())).where(NEEDS_ATTENTION)
    is_live = identity.is_live(tx.db, tx.data)
    # A laboratory with no backup folder may have its own means, which only its administrator knows.
    is_concerned = tx.user.has("administrator") or bool(status.plan(tx.db).backup_folder)
    return Alerts(
        is_copy=not is_live,
        undelivered=tx.db.scalar(stuck) or 0,
        overturned=len(rechecks.overturned(tx.db)),
        backup_is_overdue=is_live and is_concerned and status.is_overdue(tx.db),
    )


def signed_in(tx: Transaction) -> list[dict[str, Any]]:
    """Return the people who were active within the last hour, with their last action."""
    live = tokens.c.expires_at > now(), tokens.c.used_at > now() - IDLE_LIMIT
    keys = users.c.name, users.c.full_name, users.c.role
    query = select(
        *keys, func.count().label("sessions"), func.max(tokens.c.used_at).label("active_at")
    )
    rows = tx.db.execute(
        query.join_from(users, tokens).where(*live).group_by(*keys).order_by(users.c.name)
    )
    recent = select(audit.c.user, audit.c.action).order_by(audit.c.id.desc()).limit(_RECENT_ENTRIES)
    actions = dict(reversed(tx.db.execute(recent).all()))
    return [{**row, "last_action": actions.get(row["name"])} for row in rows.mappings()]


def storage_summary(tx: Transaction) -> dict[str, Any]:
    """Return the number of cases and images, and the disk space that they take."""
    by_state = tx.db.execute(select(cases.c.state, func.count()).group_by(cases.c.state))
    sums = (func.sum(holdings.c[name]) for name in ("images", "size_bytes"))
    sites = tx.db.execute(
        select(holdings.c.instrument, func.count(), *sums).group_by(holdings.c.instrument)
    )
    disk = shutil.disk_usage(tx.data)
    return {
        "database": databases.name_of(databases.url_of(tx.data)),
        "cases": dict(by_state.all()),
        "atlas_entries": tx.db.scalar(select(func.count()).where(atlas.c.state == "approved")),
        "sources": [
            {"instrument": name, "scans": scans, "images": int(images), "size_bytes": int(size)}
            for name, scans, images, size in sites
        ],
        "disk_free_bytes": disk.free,
        "disk_bytes": disk.total,
    }
