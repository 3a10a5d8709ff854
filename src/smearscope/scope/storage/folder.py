"""A scan's folder. It takes its final name only when whole, so a reader never meets half a scan."""

import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock, Timeout

from smearscope.analysis.images import encode
from smearscope.analysis.tables import read_text
from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.storage.durable import sync_files, sync_folder, write_whole
from smearscope.scope.storage.manifest import FORMAT_VERSION, Manifest

MANIFEST = "manifest.json"
REPORT = "report.html"
TISSUE_MASK = "tissue.png"
IF_INTERRUPTED = "if-interrupted.json"  # the manifest to use if no other is ever written
_RESERVE_BYTES = 50_000_000  # kept for the report and the manifest
_FIELD_QUALITY = 88


def field_image(number: int) -> str:
    return f"fields/{number:05}.jpg"


def room_bytes(fields: int = 0) -> int:
    """What a scan must find free."""
    return max(500_000_000, 300_000_000 + 600_000 * fields)


def check_room(data: Path, fields: int = 0) -> None:
    if (free := shutil.disk_usage(data).free) < (needed := room_bytes(fields)):
        raise SmearscopeError(
            f"{data} has {free // 10**6} MB free, and a scan needs {needed // 10**6}. "
            "Clear some space."
        )


class ScanFolder:
    """Locked while it is written, which tells it from one that a crash has left."""

    def __init__(self, path: Path) -> None:
        self.scan_id, self.path = path.stem, path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, thread_local=False)
        self._lock.acquire()

    @classmethod
    def create(cls, data: Path, fields: int = 0) -> Self:
        (data / "scans").mkdir(parents=True, exist_ok=True)
        check_room(data, fields)
        folder = cls(data / "scans" / f"{uuid.uuid4()}.partial")
        folder.path.mkdir()
        return folder

    @classmethod
    def orphans(cls, data: Path) -> Iterator[Self]:
        for path in sorted(data.glob("scans/*.partial")):
            with suppress(Timeout):
                yield cls(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.path.suffix:  # it was never finished
            self.discard()

    def save_image(self, name: str, pixels: np.ndarray) -> str:
        """`name` ends in .jpg or .png, and is returned."""
        return self.save(name, encode(pixels, Path(name).suffix, _FIELD_QUALITY))

    def save(self, name: str, content: bytes) -> str:
        if shutil.disk_usage(self.path).free < _RESERVE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        file = self.path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content)
        return name

    def finish(self, manifest: Manifest) -> Path:
        sync_files(self.path)
        write_whole(self.path / MANIFEST, manifest.model_dump_json().encode())
        (self.path / IF_INTERRUPTED).unlink(missing_ok=True)
        self.path = self.path.rename(self.path.with_suffix(""))
        sync_folder(self.path.parent)
        self.release()
        return self.path

    def discard(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self.release()

    def release(self) -> None:
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)


def finished_scans(data: Path) -> list[Path]:
    return sorted(
        file.parent for file in data.glob(f"scans/*/{MANIFEST}") if not file.parent.suffix
    )


def read_manifest(folder: Path, name: str = MANIFEST) -> Manifest:
    path = folder / name
    try:
        record = json.loads(read_text(path))
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer Smearscope; upgrade to open it")
        return Manifest.model_validate(record)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not a scan's manifest") from error
