"""Writes files so that they outlast a crash or a power cut, and only their owner can read them."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give the name of a draft file or folder, which takes the path's place if all goes well."""
    draft = path.with_name(f".{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        _remove(draft)
        yield draft
        draft.replace(path)
    finally:
        _remove(draft)


@contextmanager
def replacing_durably(file: Path) -> Iterator[Path]:
    """Give a private draft, which takes the file's place only once it is whole on the disk."""
    with replacing(file) as draft:
        draft.touch(0o600)
        yield draft
        sync_file(draft)
    sync_folder(file.parent)


def write_whole(file: Path, data: bytes) -> None:
    """Write a file so that, after a crash, it holds all of the old bytes or all of the new."""
    with replacing_durably(file) as draft:
        draft.write_bytes(data)


def make_private(path: Path) -> None:
    """Keep a file or a folder from the computer's other accounts, if the file system can."""
    with suppress(OSError):  # FAT has no permissions, and a read-only disk takes no change
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o700)


def private_folder(folder: Path) -> Path:
    """Create a folder that only its owner can read, and return it."""
    folder.mkdir(parents=True, exist_ok=True)
    make_private(folder)
    return folder


def sync_file(file: Path) -> None:
    """Flush a file's contents to the disk."""
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def sync_files(folder: Path) -> None:
    """Flush a folder's files to the disk, and make them private."""
    for file in filter(Path.is_file, folder.rglob("*")):
        make_private(file)
        sync_file(file)


def sync_folder(folder: Path) -> None:
    """Flush a folder's list of names to the disk, so that a rename outlasts a power cut."""
    if sys.platform != "win32":  # Windows has no call for this
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
