"""Choose a data folder's database, and hide the differences between SQLite and PostgreSQL."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, make_url
from sqlalchemy.exc import ArgumentError

from smearscope.errors import InputError, SmearscopeError

ARCHIVE = "archive.sqlite"
URL_FILE = "database-url"  # kept with the data, so that no command can open the wrong archive
LOCK_TIMEOUT_S = 60
_WRITERS_LOCK = "SELECT pg_advisory_xact_lock(hashtext('smearscope ' || current_schema()))"


def sqlite_url(file: Path) -> URL:
    return URL.create("sqlite", database=str(file))


def postgresql_url(text: str) -> URL:
    """Parse a PostgreSQL address. The error never repeats it, as it may hold a password."""
    try:
        if (url := make_url(text.strip())).get_backend_name() not in ("postgresql", "postgres"):
            raise ArgumentError
    except (ArgumentError, ValueError):
        raise InputError("Write the database's address as postgresql://USER@HOST/NAME.") from None
    return url.set(drivername="postgresql+psycopg")


def url_of(data: Path) -> URL:
    """Return the address of the database that a data folder uses."""
    url_file = data / URL_FILE
    return (
        postgresql_url(url_file.read_text("utf-8"))
        if url_file.exists()
        else sqlite_url(data / ARCHIVE)
    )


def is_sqlite(url: URL) -> bool:
    return url.drivername == "sqlite"


def name_of(url: URL) -> str:
    """Return a database's name for a message, with no password."""
    return str(url.database if is_sqlite(url) else url.set(drivername="postgresql", query={}))


def connect(url: URL) -> Engine:
    """Make the engine for a database, with the time limits that the archive needs."""
    # Without `hide_parameters`, patients' details would reach the log with an error.
    if is_sqlite(url):
        return create_engine(
            url, connect_args={"timeout": LOCK_TIMEOUT_S}, max_overflow=-1, hide_parameters=True
        )
    options = f"{url.query.get('options', '')} -c timezone=UTC -c lock_timeout={LOCK_TIMEOUT_S}s"
    try:
        arguments = {"options": options, "connect_timeout": 10}
        return create_engine(
            url, connect_args=arguments, max_overflow=45, pool_pre_ping=True, hide_parameters=True
        )
    except ImportError as error:
        raise SmearscopeError("PostgreSQL needs Smearscope's `postgresql` extra.") from error


def is_damage(error: BaseException | None) -> bool:
    """Tell a damaged SQLite file from one that is sound, but locked or on a full disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def begin(db: Connection, writing: bool) -> None:
    """Begin a transaction. A reader sees one moment and never waits, and writers take turns."""
    if db.dialect.name == "sqlite":
        # Left to the driver, neither a read nor a change of schema would be in a transaction.
        db.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
    else:
        db.exec_driver_sql(
            _WRITERS_LOCK if writing else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
        )
