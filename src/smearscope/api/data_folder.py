"""Finds the data folder, and opens its archive for a command or a script."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from smearscope.errors import InputError, SmearscopeError, StorageError

if TYPE_CHECKING:
    from smearscope.lab.session import UserSession

_log = logging.getLogger(__name__)


def data_folder(given: Path | str | None) -> Path:
    """Return the data folder. Call it before importing Micro-Manager, which then logs there."""
    named = given or os.environ.get("SMEARSCOPE_DATA") or user_data_path("smearscope")
    data = Path(named).resolve()
    os.environ.setdefault("PYMM_LOG_FILE", str(data / "logs" / "micro-manager.log"))
    return data


def existing_data_folder(given: Path | None) -> Path:
    """Return the data folder, or refuse if it does not exist."""
    if not (data := data_folder(given)).is_dir():
        raise InputError(f"{data}: no such data folder")
    return data


@contextmanager
def open_session(data: Path | None, problems: list[str] | None = None) -> Iterator["UserSession"]:
    """Open the archive, after filing any new scans in it.

    A scan that cannot be filed is logged, and the reason is added to `problems`.
    """
    from smearscope.lab.archive.store import open_archive
    from smearscope.lab.filing import Filer
    from smearscope.lab.session import command_line_session

    with open_archive(data := existing_data_folder(data)) as archive:
        if any(data.glob("scans/*.partial")):  # seldom, and recovery is slow to import
            from smearscope.scope.recovery import recover

            recover(data)
        with suppress(StorageError):  # on a full disk, `prune` must still be able to make room
            for problem in Filer(archive).file_new_scans():
                _log.error("Error: %s", problem)
                if problems is not None:
                    problems.append(problem)
        yield command_line_session(archive)


def file_in_archive(data: Path, folder: Path) -> None:
    """File a new scan. If the archive cannot take it now, log why: the scan itself is safe."""
    from smearscope.lab.archive.store import open_archive
    from smearscope.lab.filing import file_scan

    try:
        with open_archive(data) as archive:
            file_scan(archive, folder)
    except (SmearscopeError, OSError) as error:
        _log.error(
            "Error: %s\nThe scan is safe in its folder, and `results` will file it later.", error
        )
