"""Delete the field images of old signed negatives, which take up most of the disk."""

from datetime import date, timedelta

from sqlalchemy import Connection, Select, func, select, update

from smearscope.lab.archive.tables import cases, rechecks, scans, specimens
from smearscope.lab.filing import record_storage
from smearscope.lab.quality import lots
from smearscope.lab.session import UserSession
from smearscope.scans.checksums import scan_files

_WORKING_DAYS_TO_TRUST_THE_CLOCK = 5


def is_field_image(name: str) -> bool:
    """Say whether a scan's file is one of those that the retention rule deletes."""
    return name.startswith("fields/")


def delete_old_fields(session: UserSession, older_than_days: int) -> int:
    """Apply the rule, and return the number of scans whose fields were deleted."""
    with session.transaction() as tx:
        chosen = tx.db.execute(_old_negatives(tx.db, older_than_days)).all()
    count = 0
    for scan_id, folder in chosen:
        # The files go before the commit, which needs the room on a full disk. The write lock
        # keeps the result from being amended meanwhile.
        with session.transaction(writing=True) as tx:
            still_due = _old_negatives(tx.db, older_than_days).where(cases.c.scan_id == scan_id)
            if not tx.db.execute(still_due).first():
                continue
            for name, file in scan_files(tx.data / folder).items():
                if is_field_image(name):
                    file.unlink()
            tx.db.execute(update(cases).filter_by(scan_id=scan_id).values(fields_deleted=True))
            record_storage(tx.db, scan_id, tx.data / folder)
            tx.audit("fields deleted by the retention rule", scan_id, days=older_than_days)
            count += 1
    return count


def _old_negatives(db: Connection, older_than_days: int) -> Select:
    """Select the negatives that are old enough, and on which nothing casts doubt."""
    doubted = select(rechecks.c.scan_id).where(
        func.coalesce(rechecks.c.settled_grade, rechecks.c.second_grade, "") != "negative"
    )
    joined = cases.join(scans).join(specimens, specimens.c.specimen_id == cases.c.specimen_id)
    return (
        select(cases.c.scan_id, scans.c.folder)
        .select_from(joined)
        .where(
            cases.c.state == "signed",
            cases.c.result == "negative",
            cases.c.control.is_(None),
            cases.c.reading.is_(None),
            ~cases.c.fields_deleted,
            func.coalesce(cases.c.aged_from, cases.c.day) < _first_day_kept(db, older_than_days),
            func.coalesce(cases.c.lot, "").not_in(lots.held_lots(db)),
            cases.c.scan_id.not_in(doubted),
            specimens.c.result == "negative",
            ~func.coalesce(specimens.c.xpert, "").startswith("MTB detected"),
            func.coalesce(specimens.c.culture, "").not_in(["MTB isolated", "NTM"]),
        )
    )


def _first_day_kept(db: Connection, older_than_days: int) -> date:
    """Count back from a recent working day, so that a clock that jumps ahead deletes nothing."""
    days = select(cases.c.day).distinct().order_by(cases.c.day.desc())
    trusted = db.scalar(days.offset(_WORKING_DAYS_TO_TRUST_THE_CLOCK - 1).limit(1))
    return min(trusted, date.today()) - timedelta(older_than_days) if trusted else date.min
