"""Copying an archive whole, from either kind of database to either."""

from datetime import datetime
from pathlib import Path

from sqlalchemy import URL, Connection, func, select

from smearscope.atomic_files import write_whole
from smearscope.errors import InputError
from smearscope.lab.archive import databases, identity, tables
from smearscope.lab.archive.audit import COMMAND_LINE, add_audit_entry
from smearscope.lab.archive.store import Archive, open_archive, open_database
from smearscope.progress import Progress, tracked

_ROWS_AT_ONCE = 2000


def is_empty(db: Connection) -> bool:
    """Say whether no table of an archive has any row."""
    return not any(db.execute(select(t).limit(1)).first() for t in tables.metadata.sorted_tables)


def set_aside(data: Path) -> Path:
    """Rename a data folder's SQLite archive, with its journal, and return its new name."""
    aside = data / f"archive-before-{datetime.now():%Y%m%d-%H%M%S-%f}.sqlite"
    for file in sorted(data.glob(f"{databases.ARCHIVE}*"), reverse=True):
        file.rename(data / file.name.replace(databases.ARCHIVE, aside.name))
    return aside


def copy_archive(source: Archive, target: Archive, progress: Progress) -> None:
    """Copy every table in one transaction, and only into an empty archive."""
    with source.transaction() as old, target.transaction(writing=True) as new:
        if not is_empty(new):
            raise InputError(f"{databases.name_of(target.url)}: holds an archive already")
        for table in tracked(progress, "Copying tables", tables.metadata.sorted_tables):
            rows = old.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
            for batch in rows.mappings().partitions():
                new.execute(table.insert(), list(map(dict, batch)))
            if "id" in table.c and not databases.is_sqlite(target.url):
                counter = func.pg_get_serial_sequence(table.name, "id")
                new.execute(select(func.setval(counter, func.max(table.c.id))))


def move_archive(data: Path, url: URL | None, attach: bool, progress: Progress) -> str:
    """Move the archive to PostgreSQL, or to SQLite if there is no URL.

    The old database is kept, and its name is returned.
    """
    url = url or databases.sqlite_url(data / databases.ARCHIVE)
    if url == (before := databases.url_of(data)):
        raise InputError(f"{data} uses {databases.name_of(url)} already")
    if databases.is_sqlite(url):
        set_aside(data)
    with open_database(data, url) as target:
        if not attach:
            with open_archive(data) as source:
                copy_archive(source, target, progress)
        with target.transaction(writing=True) as db:
            if is_empty(db) and identity.has_had_archive(data):
                raise InputError(f"{databases.name_of(url)}: holds no archive to attach")
            identity.mark_folder(db, data)
            origin = databases.name_of(before)
            add_audit_entry(db, COMMAND_LINE, "archive moved", source=origin, attached=attach)
    if databases.is_sqlite(url):
        (data / databases.URL_FILE).unlink()
        return origin
    write_whole(data / databases.URL_FILE, url.render_as_string(hide_password=False).encode())
    # An older release would open a file that was left, and miss all later work.
    return str(set_aside(data)) if databases.is_sqlite(before) else origin
