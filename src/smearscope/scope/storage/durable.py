"""Writes that outlast a crash or a power cut, and that only their owner can read."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Give a draft to write to, which takes the file's place only once it is whole on disk."""
    draft = file.with_name(f".{file.name}.partial")
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.unlink(missing_ok=True)
        draft.touch(0o600)
        yield draft
        sync_file(draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(file.parent)


def write_whole(file: Path, data: bytes) -> None:
    """Write a file so that, after a crash, it holds all of the old bytes or all of the new."""
    with replacing(file) as draft:
        draft.write_bytes(data)


def make_private(path: Path) -> None:
    """Keep a file or a folder from the computer's other accounts, if the file system can."""
    with suppress(OSError):  # FAT has no permissions, and a read-only disk takes no change
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_folder(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    make_private(folder)
    return folder


def sync_file(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def sync_files(folder: Path) -> None:
    """Flush a folder's files to the disk, and make them private."""
    for file in filter(Path.is_file, folder.rglob("*")):
        make_private(file)
        sync_file(file)


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # which has no way to ask
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
