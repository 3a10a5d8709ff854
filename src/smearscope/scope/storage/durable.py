"""Writes that outlast a crash or a power cut."""

import os
import sys
from pathlib import Path


def write_whole(file: Path, data: bytes, private: bool = False) -> None:
    """After a crash or a power cut, the file holds all of the old bytes or all of the new."""
    draft = file.with_name(f".{file.name}.partial")
    file.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as stream:
        if private:
            draft.chmod(0o600)
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    sync_folder(file.parent)


def sync_files(folder: Path) -> None:
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("r+b") as stream:
            os.fsync(stream.fileno())


def sync_folder(folder: Path) -> None:
    if sys.platform != "win32":  # which has no way to ask
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
