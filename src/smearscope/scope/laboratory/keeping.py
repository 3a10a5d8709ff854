"""Backing up, restoring and pruning a data folder, whether or not a station is using it."""

import shutil
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path

from sqlalchemy import select, update

from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scope.archive.databases import ARCHIVE, POINTER, sqlite_url
from smearscope.scope.archive.moving import copy_archive
from smearscope.scope.archive.store import hold, open_archive
from smearscope.scope.archive.tables import cases, scans
from smearscope.scope.laboratory.desk import Desk
from smearscope.scope.storage.durable import sync_files, write_whole
from smearscope.scope.storage.folder import MANIFEST, REPORT, finished_scans

_MARKER = "smearscope-backup"
_SMALL_FILES = "oiled/*", "seen/*", "batches/**/*", "last-slides.json", "*.calibration.json"


def back_up(data: Path, backup: Path, progress: Progress) -> int:
    """Adds to an earlier backup, and gives the number of scans copied."""
    if backup.is_relative_to(data) or data.is_relative_to(backup):
        raise InputError(f"{backup}: a backup must lie outside the data folder")
    if not (backup / _MARKER).exists() and backup.exists() and any(backup.iterdir()):
        raise InputError(f"{backup}: holds other files; name an empty folder or an earlier backup")
    backup.mkdir(mode=0o700, parents=True, exist_ok=True)
    (backup / _MARKER).touch()
    # The archive is copied first and put in place last, so it never names a scan that is missing.
    draft = backup / f".{ARCHIVE}.partial"
    draft.unlink(missing_ok=True)
    if (data / POINTER).exists():  # a backup is SQLite, whatever the archive is
        with open_archive(data) as live, open_archive(data, sqlite_url(draft)) as copy:
            copy_archive(live, copy, progress)
    else:
        _copy_database(data / ARCHIVE, draft)
    if not _signatures(backup / ARCHIVE) <= _signatures(draft):
        draft.unlink()
        raise InputError(f"{backup}: holds signed results that {data} lacks; name another folder")
    copied = _copy_files(data, backup, progress, overwrite=True)
    draft.replace(backup / ARCHIVE)
    return copied


def restore(backup: Path, data: Path, progress: Progress) -> tuple[int, bool]:
    """Gives the number of scans brought back, and whether the archive was too.

    An archive that holds later work or is on PostgreSQL is kept, and
    one that is replaced is set aside.
    """
    if not ((backup / _MARKER).exists() and (backup / ARCHIVE).exists()):
        raise InputError(f"{backup}: not a finished backup")
    signed, live = _signatures(backup / ARCHIVE), data / ARCHIVE
    aside = data / f"archive-before-{datetime.now():%Y%m%d-%H%M%S-%f}.sqlite"
    data.mkdir(parents=True, exist_ok=True)
    copied = _copy_files(backup, data, progress, overwrite=False)
    if (data / POINTER).exists():
        return copied, False
    try:
        if _is_ahead(live, backup / ARCHIVE) or not _signatures(live) <= signed:
            return copied, False
        if live.exists():
            _copy_database(live, aside)
    except InputError:  # damaged
        for file in data.glob(f"{ARCHIVE}*"):
            file.rename(data / file.name.replace(ARCHIVE, aside.name))
    _copy_database(backup / ARCHIVE, live)
    return copied, True


def prune(desk: Desk, older_than_days: int, unreviewed: bool, really: bool) -> tuple[int, int]:
    """Remove the images of old scans on which no signed result rests. Gives scans and bytes."""
    states = ["no result", "pruned", "re-analysis", *(["to review"] if unreviewed else [])]
    old = cases.c.day < date.today() - timedelta(older_than_days)
    with desk(writing=really) as work:
        query = (
            select(cases.c.scan_id, scans.c.folder)
            .join(scans)
            .where(old, cases.c.state.in_(states))
        )
        doomed = {
            scan_id: files
            for scan_id, folder in work.db.execute(query).all()
            if (files := _images(work.data / folder))
        }
        # Closed to signing before any file goes.
        for scan_id in doomed if really else ():
            closed = {"state": "pruned", "version": cases.c.version + 1}
            work.db.execute(update(cases).filter_by(scan_id=scan_id).values(closed))
            work.note("images pruned", scan_id)
    freed = 0
    for file in (file for files in doomed.values() for file in files):
        freed += file.stat().st_size
        if really:
            file.unlink()
    with desk(writing=really) as work:
        for scan_id, files in doomed.items() if really else ():
            hold(work.db, scan_id, work.data / "scans" / files[0].relative_to(work.data).parts[1])
    return len(doomed), freed


def _images(folder: Path) -> list[Path]:
    kept = MANIFEST, REPORT, "overview.jpg", "overview.png"
    return [file for file in folder.rglob("*") if file.is_file() and file.name not in kept]


def _copy_files(source: Path, target: Path, progress: Progress, overwrite: bool) -> int:
    folders, copied = finished_scans(source), 0
    for done, folder in enumerate(folders, 1):
        final = target / "scans" / folder.name
        if not final.exists():
            draft = final.with_suffix(".copying")
            shutil.copytree(folder, draft, dirs_exist_ok=True)
            sync_files(draft)
            draft.rename(final)
            copied += 1
        elif not overwrite:  # a restore also mends a scan that has lost files
            for file in filter(Path.is_file, folder.rglob("*")):
                if not (twin := final / file.relative_to(folder)).exists():
                    write_whole(twin, file.read_bytes())
        progress("Copying scans", done, len(folders))
    for file in (file for pattern in _SMALL_FILES for file in source.glob(pattern)):
        twin = target / file.relative_to(source)
        if file.is_file() and not file.name.startswith("."):
            content = file.read_bytes()
            if not twin.exists() or (overwrite and twin.read_bytes() != content):
                write_whole(twin, content)
    return copied


def _copy_database(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target, 60)) as new:
        target.chmod(0o600)
        old.backup(new)


def _signatures(file: Path) -> set[tuple]:
    return set(
        _query(
            file,
            "signatures",
            "SELECT scan_id, revision, json_extract(record, '$.signed_at') FROM signatures",
        )
    )


def _is_ahead(live: Path, backup: Path) -> bool:
    """Whether its audit trail goes on from the backup's."""
    last = _query(backup, "audit", "SELECT id, at FROM audit ORDER BY id DESC LIMIT 1")
    return bool(
        last and _query(live, "audit", "SELECT 1 FROM audit WHERE id = ? AND at = ?", *last[0])
    )


def _query(file: Path, table: str, sql: str, *values: object) -> list[tuple]:
    """Plain SQLite, since a backup must not be migrated."""
    if not file.exists():
        return []
    try:
        with closing(sqlite3.connect(file, 60)) as db:
            if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise sqlite3.DatabaseError("it is damaged")
            known = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone()
            return db.execute(sql, values).fetchall() if known else []
    except sqlite3.DatabaseError as error:
        raise InputError(f"{file}: {error}") from error
