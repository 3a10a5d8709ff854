"""Deleting the images of old scans on which no signed result rests."""

from datetime import date, timedelta
from pathlib import Path

from sqlalchemy import Select, func, select, update

from smearscope.lab.archive.tables import cases, scans
from smearscope.lab.filing import record_storage
from smearscope.lab.session import UserSession
from smearscope.scans.checksums import CHECKSUMS, scan_files
from smearscope.scans.folder import MANIFEST, REPORT

KEPT = MANIFEST, CHECKSUMS, REPORT, "overview.jpg", "overview.png"


def prune(
    session: UserSession, older_than_days: int, unreviewed: bool, really: bool
) -> tuple[int, int]:
    """Delete the images of old scans, and return the number of scans and of bytes freed.

    Unless `really` is true, they are only counted.
    """
    query, count, freed_bytes = _prunable(older_than_days, unreviewed), 0, 0
    with session.transaction() as tx:
        chosen = tx.db.execute(query).all()
    for scan_id, folder in chosen:
        if not (files := _images(session.archive.data / folder)):
            continue
        # The files go before the commit, which needs the room on a full disk. The write lock
        # keeps the scan from being signed meanwhile.
        with session.transaction(writing=really) as tx:
            if not tx.db.execute(query.where(cases.c.scan_id == scan_id)).first():
                continue
            count, freed_bytes = count + 1, freed_bytes + sum(each.stat().st_size for each in files)
            if really:
                for file in files:
                    file.unlink()
                closed = {"state": "pruned", "version": cases.c.version + 1}
                tx.db.execute(update(cases).filter_by(scan_id=scan_id).values(closed))
                record_storage(tx.db, scan_id, tx.data / folder)
                tx.audit("images pruned", scan_id)
    return count, freed_bytes


def _prunable(older_than_days: int, unreviewed: bool) -> Select:
    states = ["no result", "pruned", "re-analysis", *(["to review"] if unreviewed else [])]
    later = cases.alias()
    return (
        select(cases.c.scan_id, scans.c.folder)
        .join(scans)
        .where(
            cases.c.state.in_(states),
            func.coalesce(cases.c.aged_from, cases.c.day)
            < date.today() - timedelta(older_than_days),
            ~select(later.c.scan_id).where(later.c.continues == cases.c.scan_id).exists(),
        )
    )


def _images(folder: Path) -> list[Path]:
    return [file for name, file in scan_files(folder).items() if name not in KEPT]
