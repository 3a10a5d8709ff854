"""Telling the live archive from a lost one, a backup and a copy.

A data folder and its archive carry the same random ID. The archive also records the folder in
which it is live, by a stamp that the file system gives and that no copy of the folder shares.
"""

import socket
import uuid
from pathlib import Path

from sqlalchemy import Connection, delete, select, update

from smearscope.atomic_files import write_whole
from smearscope.errors import InputError, LostArchiveError
from smearscope.lab.archive.audit import add_audit_entry
from smearscope.lab.archive.databases import ARCHIVE, URL_FILE
from smearscope.lab.archive.tables import identity, outbox

BACKUP_MARKER = "smearscope-backup"
_FILE = "identity"
_OLD_LOCK_FILE = "archive.lock"  # releases up to 0.3.0 left this beside every archive


def lost_archive_error(data: Path, what_happened: str) -> LostArchiveError:
    """Make the error that says that an archive is lost, and what to do about it."""
    return LostArchiveError(
        f"The archive of {data} {what_happened}. It holds the signed results, so nothing is "
        "made in its place. Stop the station, and run `smearscope restore` with the latest "
        "backup. If there is no backup, `smearscope adopt` goes on without it."
    )


def is_backup(data: Path) -> bool:
    return (data / BACKUP_MARKER).exists()


def refuse_backup(data: Path) -> None:
    if is_backup(data):
        raise InputError(f"{data} is a backup. Restore it to a data folder, and use that.")


def has_had_archive(data: Path) -> bool:
    return (data / _FILE).exists() or (data / _OLD_LOCK_FILE).exists()


def check(db: Connection, data: Path) -> None:
    """Refuse an archive other than the one that this data folder has had."""
    if (expected := _folder_id(data)) and expected != db.scalar(select(identity.c.archive_id)):
        raise lost_archive_error(data, "is empty, or is not the one that this folder had")


def is_live(db: Connection, data: Path) -> bool:
    """Say whether this is the archive in use, and not a copy of it."""
    return db.scalar(select(identity.c.stamp)) == _stamp(data)


def make_live_if_moved(db: Connection, data: Path) -> None:
    """Make the archive live here if it is new, or has plainly been moved or restored.

    It stays a copy if the live one still exists, or may still exist on another computer.
    """
    home = db.execute(select(identity)).first()
    if home is None:
        _record(db, data, uuid.uuid4().hex)
    elif home.stamp != _stamp(data) and home.computer == socket.gethostname():
        elsewhere = Path(home.folder)
        has_archive = any((elsewhere / name).exists() for name in (ARCHIVE, URL_FILE))
        if (
            elsewhere == data.resolve()
            or not has_archive
            or _folder_id(elsewhere) != home.archive_id
        ):
            make_live(db, data, "")


def make_live(db: Connection, data: Path, user: str) -> None:
    """Make this archive the one in use, which alone may send results."""
    _record(db, data, db.scalar(select(identity.c.archive_id)) or uuid.uuid4().hex)
    suspend_messages(db)
    add_audit_entry(db, user, "archive made live", folder=str(data))


def mark_folder(db: Connection, data: Path) -> None:
    """Give the data folder its archive's ID, if it has another or none."""
    if (archive_id := db.scalar(select(identity.c.archive_id))) != _folder_id(data):
        write_whole(data / _FILE, (archive_id or "").encode())


def mark_as_backup(db: Connection) -> None:
    """Remove the stamp from a copied archive, so that it can never pass for the live one."""
    db.execute(update(identity).values(stamp=""))


def suspend_messages(db: Connection) -> None:
    """Keep back the messages that were waiting, which may since have been sent and amended."""
    waiting = outbox.c.state.in_(["waiting", "refused"])
    db.execute(update(outbox).where(waiting).values(state="unconfirmed", may_have_arrived=True))


def _record(db: Connection, data: Path, archive_id: str) -> None:
    if _folder_id(data) != archive_id:
        write_whole(data / _FILE, archive_id.encode())
    place = {"computer": socket.gethostname(), "folder": str(data.resolve()), "stamp": _stamp(data)}
    db.execute(delete(identity))
    db.execute(identity.insert().values(archive_id=archive_id, **place))


def _folder_id(data: Path) -> str | None:
    try:
        return (data / _FILE).read_text("ascii", "replace") or None
    except (FileNotFoundError, PermissionError):
        return None


def _stamp(data: Path) -> str | None:
    """Return the file system's identity of the ID's file. A move keeps it; a copy does not."""
    try:
        status = (data / _FILE).stat()
    except FileNotFoundError:
        return None
    return f"{status.st_ino}-{status.st_ctime_ns}"
