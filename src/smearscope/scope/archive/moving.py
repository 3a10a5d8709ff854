"""Copying an archive whole, from either kind of database to either."""

from datetime import datetime
from pathlib import Path

from sqlalchemy import URL, func, select

from smearscope.errors import InputError
from smearscope.progress import Progress, tracked
from smearscope.scope.archive import databases, tables
from smearscope.scope.archive.intake import note
from smearscope.scope.archive.store import Archive, open_archive
from smearscope.scope.storage.durable import write_whole

_ROWS_AT_ONCE = 2000


def copy_archive(source: Archive, target: Archive, progress: Progress) -> None:
    """In one transaction, and only into an empty archive."""
    with source.transaction() as old, target.transaction(writing=True) as new:
        if any(
            new.execute(select(table).limit(1)).first() for table in tables.metadata.sorted_tables
        ):
            raise InputError(f"{databases.name_of(target.url)}: holds an archive already")
        for table in tracked(progress, "Copying tables", tables.metadata.sorted_tables):
            rows = old.execute(select(table).execution_options(yield_per=_ROWS_AT_ONCE))
            for batch in rows.mappings().partitions():
                new.execute(table.insert(), list(map(dict, batch)))
            if "id" in table.c and not databases.is_sqlite(target.url):
                counter = func.pg_get_serial_sequence(table.name, "id")
                new.execute(select(func.setval(counter, func.max(table.c.id))))


def move_archive(data: Path, url: URL | None, attach: bool, progress: Progress) -> str:
    """To PostgreSQL, or with no URL to SQLite. The old database is left as it was, and is named."""
    url, file = url or databases.sqlite_url(data / databases.ARCHIVE), data / databases.ARCHIVE
    aside = data / f"archive-before-{datetime.now():%Y%m%d-%H%M%S-%f}.sqlite"
    if url == (before := databases.url_of(data)):
        raise InputError(f"{data} uses {databases.name_of(url)} already")
    if databases.is_sqlite(url) and file.exists():
        file.rename(aside)
    with open_archive(data, url) as target:
        if not attach:
            with open_archive(data) as source:
                copy_archive(source, target, progress)
        with target.transaction(writing=True) as db:
            note(
                db,
                "(command line)",
                "archive moved",
                source=databases.name_of(before),
                attached=attach,
            )
    if databases.is_sqlite(url):
        (data / databases.POINTER).unlink()
    else:
        write_whole(
            data / databases.POINTER,
            url.render_as_string(hide_password=False).encode(),
            private=True,
        )
        if file.exists():  # an older release would open it, and miss all later work
            return str(file.rename(aside))
    return databases.name_of(before)
