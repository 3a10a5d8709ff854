"""Scan folders that a crash or a power cut left unfinished."""

import shutil
from contextlib import suppress
from pathlib import Path

from smearscope.errors import InputError
from smearscope.scope.reports.html import write_report
from smearscope.scope.storage.folder import IF_INTERRUPTED, MANIFEST, ScanFolder, read_manifest


def recover(data: Path) -> None:
    """A whole one takes its name, a single scan is marked failed, and a batch's is dropped."""
    for folder in ScanFolder.orphans(data):
        with suppress(InputError, OSError):  # it stays out of use, for another try
            if (folder.path / MANIFEST).exists():
                folder.finish(read_manifest(folder.path))
            elif (folder.path / IF_INTERRUPTED).exists():
                manifest = read_manifest(folder.path, IF_INTERRUPTED)
                for leftover in folder.path.iterdir():
                    if leftover.is_dir():
                        shutil.rmtree(leftover)
                    elif leftover.name != IF_INTERRUPTED:
                        leftover.unlink()
                write_report(manifest, folder.path)
                folder.finish(manifest)
            else:
                folder.discard()
        folder.release()
