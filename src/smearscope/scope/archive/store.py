"""Opening the archive, and filing scan folders in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, func, select
from sqlalchemy.exc import DatabaseError

from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.archive import tables
from smearscope.scope.archive.intake import open_case
from smearscope.scope.storage.folder import MANIFEST, read_manifest

ARCHIVE = "archive.sqlite"
_PATIENCE_S = 60


class Archive:
    """For any number of threads and processes. Readers never wait, and writers take turns."""

    def __init__(self, engine: Engine, data: Path) -> None:
        self._engine, self.data = engine, data
        self._filed: set[str] | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._engine.begin() as db:
            # Left to the driver, neither a read nor a change of schema would be in a transaction.
            db.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield db

    def catch_up(self) -> list[InputError]:
        """File every finished scan that is not yet filed. Returns what could not be read."""
        if self._filed is None:
            with self.transaction() as db:
                folders = db.scalars(select(tables.scans.c.folder).join(tables.cases))
                self._filed = {folder.removeprefix("scans/") for folder in folders}
        home, problems = self.data / "scans", []
        names = {each.name for each in home.iterdir()} if home.exists() else set()
        for name in sorted(names - self._filed):
            if "." not in name and (home / name / MANIFEST).exists():
                try:
                    self.ingest(home / name)
                    self._filed.add(name)
                except InputError as error:
                    problems.append(error)
        return problems

    def ingest(self, folder: Path) -> None:
        """Filing a scan twice changes nothing."""
        manifest = read_manifest(folder)
        findings, key = manifest.findings, {"scan_id": manifest.scan_id}
        with self.transaction(writing=True) as db:
            if not db.scalar(select(tables.scans.c.scan_id).filter_by(**key)):
                place = {"folder": folder.relative_to(self.data).as_posix()}
                _insert(db, tables.scans, [vars(manifest) | vars(findings) | place])
                _insert(db, tables.fields, [vars(field) | key for field in findings.fields])
                numbered = enumerate(findings.objects)
                _insert(db, tables.objects, [vars(o) | key | {"number": n} for n, o in numbered])
            if not db.scalar(select(tables.cases.c.scan_id).filter_by(**key)):
                open_case(db, manifest)

    def scans(self, slide_id: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        query = select(tables.scans).order_by(tables.scans.c.started_at.desc()).limit(limit)
        if slide_id:
            query = query.where(func.lower(tables.scans.c.slide_id) == func.lower(slide_id))
        with self.transaction() as db:
            return [dict(row) for row in db.execute(query).mappings()]


def _insert(db: Connection, table: Table, records: list[dict[str, Any]]) -> None:
    if records:
        db.execute(table.insert(), [{c.name: each[c.name] for c in table.c} for each in records])


@contextmanager
def open_archive(data: Path) -> Iterator[Archive]:
    """Creates or migrates the database."""
    file = data / ARCHIVE
    engine = create_engine(
        URL.create("sqlite", database=str(file)),
        connect_args={"timeout": _PATIENCE_S},
        max_overflow=-1,
        hide_parameters=True,  # or patients' details would reach the log with an error
    )
    try:
        archive = Archive(engine, data)
        with FileLock(data / "archive.lock", timeout=2 * _PATIENCE_S):
            with engine.connect() as db:
                if file.stat().st_mode & 0o007:  # it holds patients' details and password hashes
                    file.chmod(0o600)
                db.exec_driver_sql("PRAGMA journal_mode = WAL")
            with archive.transaction(writing=True) as db:
                config = Config(attributes={"connection": db})
                config.set_main_option("script_location", f"{__package__}:migrations")
                command.upgrade(config, "head")
        yield archive
    except CommandError as error:
        raise InputError(f"{file}: written by a newer Smearscope; upgrade to open it") from error
    except DatabaseError as error:
        raise SmearscopeError(f"{file}: {error.orig}") from error
    finally:
        engine.dispose()
