"""Records the size and SHA-256 of each file of a scan, so that a damaged copy can be detected."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import Field, ValidationError

from smearscope.atomic_files import write_whole
from smearscope.frozen import Frozen

CHECKSUMS = "checksums.json"
MAX_FILE_BYTES = 20 * 10**9


class Checksum(Frozen):
    """The size and SHA-256 of one file."""

    size_bytes: int = Field(ge=0, le=MAX_FILE_BYTES)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def of_file(cls, file: Path) -> Self:
        """Return the checksum of a file on disk."""
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(size_bytes=file.stat().st_size, sha256=digest)

    @classmethod
    def of_bytes(cls, content: bytes) -> Self:
        """Return the checksum of a file's contents."""
        return cls(size_bytes=len(content), sha256=hashlib.sha256(content).hexdigest())


class _Listing(Frozen):
    scan_id: str
    files: dict[str, Checksum]


def scan_files(folder: Path) -> dict[str, Path]:
    """Return a scan's files by their names within it, without drafts and other hidden files."""
    files = (file for file in folder.rglob("*") if file.name[0] != "." and file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def write_checksums(folder: Path, checksums: dict[str, Checksum]) -> None:
    """Store the checksums of a scan's files in its folder."""
    listing = _Listing(scan_id=folder.stem, files=checksums)
    write_whole(folder / CHECKSUMS, listing.model_dump_json().encode())


def read_checksums(folder: Path) -> dict[str, Checksum]:
    """Return the checksums by file name. Scans from before release 0.4.0 have none."""
    with suppress(OSError, ValidationError):
        listing = _Listing.model_validate_json((folder / CHECKSUMS).read_bytes())
        if listing.scan_id == folder.stem:
            return listing.files
    return {}
