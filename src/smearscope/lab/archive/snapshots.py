"""Copies of a whole archive as one SQLite file, made without writing beside the original."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from smearscope.atomic_files import private_folder, sync_file
from smearscope.errors import StorageError
from smearscope.lab.archive import databases, identity, moving
from smearscope.lab.archive.databases import ARCHIVE, LOCK_TIMEOUT_S, sqlite_url
from smearscope.lab.archive.store import Archive, open_database
from smearscope.progress import Progress


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Give an empty folder for the length of a job, and explain SQLite's errors within it."""
    with FileLock(private_folder(parent) / "copying.lock"):
        shutil.rmtree(scratch := parent / ".copying", ignore_errors=True)
        try:
            yield private_folder(scratch)
        except sqlite3.OperationalError as error:
            raise StorageError(f"The archive could not be copied to {parent}: {error}.") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def snapshot(folder: Path, scratch: Path, progress: Progress) -> Iterator[Archive]:
    """Copy a folder's archive into `scratch`, and open the copy with the current schema."""
    url, copy = databases.url_of(folder), private_folder(scratch) / ARCHIVE
    if databases.is_sqlite(url):
        if not is_sound(folder / ARCHIVE, scratch):
            raise identity.lost_archive_error(folder, "is missing or damaged")
        with _reading(folder / ARCHIVE, scratch) as old, closing(sqlite3.connect(copy)) as new:
            old.backup(new)
    with open_database(scratch, sqlite_url(copy)) as archive:
        if not databases.is_sqlite(url):
            with open_database(scratch, url) as live:
                moving.copy_archive(live, archive, progress)
        yield archive


def is_sound(file: Path, scratch: Path) -> bool:
    """Say whether a SQLite file exists and is whole. A full disk is an error, and not damage."""
    if not (file.exists() and file.stat().st_size):
        return False
    try:
        with _reading(file, scratch) as db:
            return db.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.DatabaseError as error:
        if databases.is_damage(error):
            return False
        raise


def put_in_place(scratch: Path, folder: Path) -> None:
    """Make a closed snapshot a folder's archive: one file, which opens on a read-only disk."""
    with closing(sqlite3.connect(scratch / ARCHIVE)) as db:
        db.execute("PRAGMA journal_mode = DELETE")
    sync_file(scratch / ARCHIVE)
    for suffix in ("-wal", "-shm"):
        (folder / f"{ARCHIVE}{suffix}").unlink(missing_ok=True)
    (scratch / ARCHIVE).replace(folder / ARCHIVE)


@contextmanager
def _reading(file: Path, scratch: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", LOCK_TIMEOUT_S, uri=True)) as db:
        try:
            db.execute("PRAGMA schema_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise
        else:
            yield db
            return
    # The disk is full or read-only, so SQLite has no shared memory, and nothing is writing either.
    copy = scratch / "as-found.sqlite"
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{file}{suffix}", f"{copy}{suffix}")
    with closing(sqlite3.connect(copy)) as db:
        yield db
