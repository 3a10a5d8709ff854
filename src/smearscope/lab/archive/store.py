"""Open the archive, migrate it, and run its transactions."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, inspect
from sqlalchemy.exc import DatabaseError, DataError, IntegrityError

from smearscope.atomic_files import make_private
from smearscope.errors import InputError, StorageError
from smearscope.lab.archive import databases, identity

_SHARED_MEMORY_BYTES = 100_000  # that SQLite needs on the disk before it can even read


class Archive:
    """An open archive, which any number of threads and processes may use at once."""

    def __init__(self, engine: Engine, data: Path) -> None:
        self._engine, self.data, self.url = engine, data, engine.url
        self._file = Path(databases.name_of(self.url)) if databases.is_sqlite(self.url) else None
        self._inode: int | None = None

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Connection]:
        """Give a connection in a transaction, which is committed unless an error is raised."""
        self._check_file()
        with self._explaining_errors(), self._engine.begin() as db:
            databases.begin(db, writing)
            yield db

    def _prepare_file(self) -> None:
        if self._file is None:
            return
        with self._explaining_errors(), self._engine.connect() as db:
            make_private(self._file)  # it holds patients' details
            # On a full disk one process can still work alone, and so prune can make room.
            is_full = shutil.disk_usage(self._file.parent).free < _SHARED_MEMORY_BYTES
            if is_full and not Path(f"{self._file}-shm").exists():
                db.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
            db.exec_driver_sql("PRAGMA journal_mode = WAL")
        self._inode = self._file.stat().st_ino

    def _check_file(self) -> None:
        """Refuse to go on if the file was deleted, since SQLite would write to it in vain."""
        if self._file and (_is_empty(self._file) or self._file.stat().st_ino != self._inode):
            raise identity.lost_archive_error(
                self.data, "has been deleted or replaced while it was open"
            )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (DataError, IntegrityError):
            raise
        except DatabaseError as error:
            if databases.is_damage(error.orig):
                raise identity.lost_archive_error(
                    self.data, f"is damaged ({error.orig})"
                ) from error
            raise StorageError(
                f"Nothing was saved, because of {databases.name_of(self.url)}: {error.orig}. "
                "Check the disk and the database, and try again."
            ) from error


@contextmanager
def open_archive(data: Path) -> Iterator[Archive]:
    """Open a data folder's own archive. One is created only if the folder never had one."""
    identity.refuse_backup(data)
    url = databases.url_of(data)
    is_missing = databases.is_sqlite(url) and _is_empty(data / databases.ARCHIVE)
    if is_missing and identity.has_had_archive(data):
        raise identity.lost_archive_error(data, "is missing or empty")
    with open_database(data, url, check_identity=True) as archive:
        with archive.transaction(writing=True) as db:
            identity.make_live_if_moved(db, data)
        yield archive


@contextmanager
def open_database(data: Path, url: URL, check_identity: bool = False) -> Iterator[Archive]:
    """Open any database as an archive, creating or migrating its tables."""
    engine = databases.connect(url)
    try:
        archive = Archive(engine, data)
        with FileLock(data / "opening.lock", timeout=2 * databases.LOCK_TIMEOUT_S):
            archive._prepare_file()
            with archive.transaction(writing=True) as db:
                _migrate(db, url)
                if check_identity:  # within the transaction, so another's archive is unchanged
                    identity.check(db, data)
        yield archive
    finally:
        engine.dispose()


def _migrate(db: Connection, url: URL) -> None:
    latest = max(file.name[:4] for file in Path(__file__).parent.glob("migrations/versions/0*.py"))
    stored = "SELECT version_num FROM alembic_version"
    if inspect(db).has_table("alembic_version") and db.exec_driver_sql(stored).scalar() == latest:
        return  # without Alembic, which is slow to import and to start
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", f"{__package__}:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        name = databases.name_of(url)
        raise InputError(f"{name}: written by a newer Smearscope; upgrade to open it") from error


def _is_empty(file: Path) -> bool:
    return not (file.exists() and file.stat().st_size)
