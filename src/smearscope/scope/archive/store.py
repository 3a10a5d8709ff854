"""Opening the archive, and filing scan folders in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Table, create_engine, func, select
from sqlalchemy.exc import DatabaseError

from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.archive import tables
from smearscope.scope.storage.folder import finished_scans, read_manifest


class Archive:
    def __init__(self, connection: Connection, data: Path) -> None:
        self._connection = connection
        self._data = data

    def catch_up(self) -> list[InputError]:
        """File every finished scan that is not yet filed. Returns what could not be read."""
        known = set(self._connection.scalars(select(tables.scans.c.folder)))
        problems = []
        for folder in finished_scans(self._data):
            if self._relative(folder) not in known:
                try:
                    self.ingest(folder)
                except InputError as error:
                    problems.append(error)
        return problems

    def ingest(self, folder: Path) -> None:
        """Filing a scan twice changes nothing."""
        manifest = read_manifest(folder)
        findings, key = manifest.findings, {"scan_id": manifest.scan_id}
        if self._connection.scalar(select(tables.scans.c.scan_id).filter_by(**key)):
            return
        scan = vars(manifest) | vars(findings) | {"folder": self._relative(folder)}
        self._insert(tables.scans, [scan])
        self._insert(tables.fields, [vars(field) | key for field in findings.fields])
        numbered = enumerate(findings.objects)
        self._insert(tables.objects, [vars(each) | key | {"number": n} for n, each in numbered])
        self._connection.commit()

    def scans(self, slide_id: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        query = select(tables.scans).order_by(tables.scans.c.started_at.desc()).limit(limit)
        if slide_id:
            query = query.where(func.lower(tables.scans.c.slide_id) == func.lower(slide_id))
        return [dict(row) for row in self._connection.execute(query).mappings()]

    def _insert(self, table: Table, records: list[dict[str, Any]]) -> None:
        if records:
            rows = [{column.name: each[column.name] for column in table.c} for each in records]
            self._connection.execute(table.insert(), rows)

    def _relative(self, folder: Path) -> str:
        return folder.relative_to(self._data).as_posix()


@contextmanager
def open_archive(data: Path) -> Iterator[Archive]:
    """Creates or migrates the database. One process at a time has it open."""
    file = data / "archive.sqlite"
    engine = create_engine(URL.create("sqlite", database=str(file)))
    try:
        with FileLock(data / "archive.lock", timeout=120), engine.connect() as connection:
            # Left to the driver, a migration that is cut short would stay half done.
            connection.exec_driver_sql("BEGIN")
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", f"{__package__}:migrations")
            command.upgrade(config, "head")
            connection.commit()
            yield Archive(connection, data)
    except CommandError as error:
        raise InputError(f"{file}: written by a newer Smearscope; upgrade to open it") from error
    except DatabaseError as error:
        raise SmearscopeError(f"{file}: {error.orig}") from error
    finally:
        engine.dispose()
