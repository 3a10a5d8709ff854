"""Writes a scan's folder. It takes its final name only when whole, so nobody reads half a scan."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout
from pydantic import ValidationError

from smearscope.analysis.images import encode
from smearscope.analysis.tables import read_text
from smearscope.atomic_files import private_folder, sync_files, sync_folder, write_whole
from smearscope.errors import InputError, SmearscopeError
from smearscope.frozen import Frozen
from smearscope.scans.checksums import CHECKSUMS, Checksum, scan_files, write_checksums
from smearscope.scans.manifest import FORMAT_VERSION, FieldRecord, Manifest, ObjectRecord

MANIFEST = "manifest.json"
REPORT = "report.html"
TISSUE_MASK = "tissue.png"
IF_INTERRUPTED = "if-interrupted.json"  # the manifest to start from if no other is ever written
_FIELD_LOG = "fields-so-far.jsonl"
_RESERVE_BYTES = 50_000_000  # kept for the report and the manifest
_FIELD_QUALITY = 88
MOST_CROPS = 1200  # bounds a heavily loaded slide's folder; every object is still in its field


class LoggedField(Frozen):
    """One line of the log of fields, from which an interrupted scan is recovered."""

    field: FieldRecord
    objects: tuple[ObjectRecord, ...]


def field_image(number: int) -> str:
    """Return the name of a field's image within a scan's folder."""
    return f"fields/{number:05}.jpg"


def room_bytes(fields: int = 0) -> int:
    """Return the free space that a scan needs before it starts."""
    return max(500_000_000, 300_000_000 + 600_000 * fields)


def check_room(data: Path, fields: int = 0) -> None:
    """Raise if the disk has too little free space for a scan of so many fields."""
    if (free := shutil.disk_usage(data).free) < (needed := room_bytes(fields)):
        raise SmearscopeError(
            f"{data} has {free // 10**6} MB free, and a scan needs {needed // 10**6}. "
            "Clear some space."
        )


class ScanFolder:
    """A scan's folder while it is being written.

    It is locked meanwhile, which tells it from one that a crash has left.
    """

    def __init__(self, path: Path) -> None:
        self.scan_id, self.path = path.stem, path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._lock.acquire()

    @classmethod
    def create(cls, data: Path, fields: int = 0) -> Self:
        """Make an empty folder for a new scan, after checking that the disk has room."""
        home = private_folder(data / "scans")
        for orphan in cls.orphans(data):
            orphan.release() if orphan.is_recoverable else orphan.discard()
        check_room(data, fields)
        folder = cls(home / f"{uuid.uuid4()}.partial")
        folder.path.mkdir()
        return folder

    @classmethod
    def orphans(cls, data: Path) -> Iterator[Self]:
        """Lock and yield each unfinished folder that no process is writing."""
        for path in sorted(data.glob("scans/*.partial")):
            with suppress(Timeout):
                yield cls(path)

    @property
    def data(self) -> Path:
        """The data folder that it lies in."""
        return self.path.parents[1]

    @property
    def is_recoverable(self) -> bool:
        """Say whether an interrupted scan can be stored. An interrupted import cannot."""
        return any((self.path / name).exists() for name in (MANIFEST, IF_INTERRUPTED))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.path.suffix:  # it was never finished
            self.discard()

    def save_image(self, name: str, pixels: np.ndarray) -> str:
        """Save an image under a name that ends in .jpg or .png, and return that name."""
        return self.save(name, encode(pixels, Path(name).suffix, _FIELD_QUALITY))

    def save_crop(self, number: int, pixels: np.ndarray) -> str:
        """Save the picture of the object with this index, and return its name."""
        return self.save_image(f"crops/{number:06}.png", pixels)

    def save(self, name: str, content: bytes) -> str:
        """Write a file in the folder and return its name, unless the disk is nearly full."""
        if shutil.disk_usage(self.path).free < _RESERVE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file = self.path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content)
        return name

    def log_field(self, field: FieldRecord, objects: Sequence[ObjectRecord]) -> None:
        """Record an analysed field at once, so that a crash does not lose what it held."""
        with (self.path / _FIELD_LOG).open("a", encoding="utf-8") as log:
            print(LoggedField(field=field, objects=tuple(objects)).model_dump_json(), file=log)

    def logged_fields(self) -> Iterator[LoggedField]:
        """Yield the fields that `log_field` has recorded."""
        log = self.path / _FIELD_LOG
        for line in log.read_bytes().splitlines() if log.exists() else ():
            with suppress(ValidationError):  # the line that was being written
                yield LoggedField.model_validate_json(line)

    def finish(self, manifest: Manifest) -> Path:
        """Write the checksums and the manifest, give the folder its final name, and return that."""
        content, temporary = manifest.model_dump_json().encode(), (IF_INTERRUPTED, _FIELD_LOG)
        sync_files(self.path)
        checksums = {
            name: Checksum.of_file(file)
            for name, file in scan_files(self.path).items()
            if name not in (*temporary, CHECKSUMS)
        }
        write_checksums(self.path, checksums | {MANIFEST: Checksum.of_bytes(content)})
        write_whole(self.path / MANIFEST, content)
        for name in temporary:
            (self.path / name).unlink(missing_ok=True)
        self.path = self.path.rename(self.path.with_suffix(""))
        sync_folder(self.path.parent)
        self.release()
        return self.path

    def discard(self) -> None:
        """Delete the unfinished folder."""
        shutil.rmtree(self.path, ignore_errors=True)
        self.release()

    def release(self) -> None:
        """Give up the folder's lock."""
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)


def finished_scans(data: Path) -> list[Path]:
    """Return the folders that have their final names, even those that have lost their manifest."""
    return sorted(path for path in data.glob("scans/*") if "." not in path.name and path.is_dir())


def read_manifest(folder: Path, name: str = MANIFEST) -> Manifest:
    """Read a scan's manifest, as written by this or any earlier release."""
    path = folder / name
    try:
        record = json.loads(read_text(path))
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer Smearscope; upgrade to open it")
        return Manifest.model_validate(record)
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: damaged, or not a scan's manifest") from error
