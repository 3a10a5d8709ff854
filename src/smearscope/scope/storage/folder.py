"""A scan's folder. It takes its final name only when whole, so a reader never meets half a scan."""

import json
import os
import shutil
import uuid
from pathlib import Path

import numpy as np

from smearscope.analysis.images import encode
from smearscope.analysis.tables import read_text
from smearscope.errors import InputError, SmearscopeError
from smearscope.scope.storage.manifest import FORMAT_VERSION, Manifest

MANIFEST = "manifest.json"
REPORT = "report.html"
_ROOM_BYTES = 500_000_000
_FIELD_QUALITY = 88


def field_image(number: int) -> str:
    return f"fields/{number:05}.jpg"


class ScanFolder:
    def __init__(self, data: Path) -> None:
        self.scan_id = str(uuid.uuid4())
        self.path = data / "scans" / f"{self.scan_id}.partial"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if (free := shutil.disk_usage(data).free) < _ROOM_BYTES:
            raise SmearscopeError(
                f"{data} has {free // 10**6} MB free, and a scan needs {_ROOM_BYTES // 10**6}."
            )
        self.path.mkdir()

    def save_image(self, name: str, pixels: np.ndarray) -> str:
        """`name` ends in .jpg or .png, and is returned."""
        file = self.path / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(encode(pixels, file.suffix, _FIELD_QUALITY))
        return name

    def finish(self, manifest: Manifest) -> Path:
        with (self.path / MANIFEST).open("w", encoding="utf-8") as file:
            file.write(manifest.model_dump_json())
            file.flush()
            os.fsync(file.fileno())
        self.path = self.path.rename(self.path.with_suffix(""))
        return self.path


def finished_scans(data: Path) -> list[Path]:
    return sorted(
        file.parent for file in data.glob(f"scans/*/{MANIFEST}") if not file.parent.suffix
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        record = json.loads(read_text(path))
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer Smearscope; upgrade to open it")
        return Manifest.model_validate(record)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not a scan's manifest") from error
