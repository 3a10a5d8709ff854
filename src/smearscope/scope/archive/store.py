"""Opening the archive, and filing scan folders in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, func, select
from sqlalchemy.exc import DatabaseError

from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.archive import databases, tables
from smearscope.scope.archive.intake import open_case
from smearscope.scope.storage.folder import MANIFEST, read_manifest


class Archive:
    """For any number of threads and processes. Readers never wait, and writers take turns."""

    def __init__(self, engine: Engine, data: Path) -> None:
        self._engine, self.data, self.url = engine, data, engine.url
        self._filed: set[str] | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        with self._engine.begin() as db:
            databases.begin(db, writing)
            yield db

    def catch_up(self) -> list[InputError]:
        """File every finished scan that is not yet filed. Returns what could not be read."""
        if self._filed is None:
            with self.transaction() as db:
                filed = select(tables.scans.c.folder).join(tables.cases)
                folders = db.scalars(
                    filed.where(tables.scans.c.scan_id.in_(select(tables.holdings.c.scan_id)))
                )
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
            if not db.scalar(select(tables.holdings.c.scan_id).filter_by(**key)):
                hold(db, manifest.scan_id, folder)

    def scans(self, slide_id: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        query = select(tables.scans).order_by(tables.scans.c.started_at.desc()).limit(limit)
        if slide_id:
            query = query.where(func.lower(tables.scans.c.slide_id) == func.lower(slide_id))
        with self.transaction() as db:
            return [dict(row) for row in db.execute(query).mappings()]


def hold(db: Connection, scan_id: str, folder: Path, instrument: str | None = None) -> None:
    """Record what a scan's folder now holds, and which instrument first delivered it."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    images = sum(file.suffix in (".jpg", ".png", ".tif") for file in files)
    sizes = {"images": images, "size_bytes": sum(file.stat().st_size for file in files)}
    if not db.execute(tables.holdings.update().filter_by(scan_id=scan_id).values(sizes)).rowcount:
        db.execute(tables.holdings.insert().values(scan_id=scan_id, instrument=instrument, **sizes))


def _insert(db: Connection, table: Table, records: list[dict[str, Any]]) -> None:
    if records:
        db.execute(table.insert(), [{c.name: each[c.name] for c in table.c} for each in records])


@contextmanager
def open_archive(data: Path, url: URL | None = None) -> Iterator[Archive]:
    """Creates or migrates the database: by default, the one that the data folder names."""
    url = url or databases.url_of(data)
    engine, file = databases.connect(url), databases.name_of(url)
    try:
        archive = Archive(engine, data)
        with FileLock(data / "archive.lock", timeout=2 * databases.PATIENCE_S):
            if databases.is_sqlite(url):
                with engine.connect() as db:
                    if Path(file).stat().st_mode & 0o007:  # it holds patients' details
                        Path(file).chmod(0o600)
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
