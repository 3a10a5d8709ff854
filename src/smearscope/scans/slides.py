"""Cleans slide IDs, and records which slides carry oil and when each ID has been scanned."""

import hashlib
import json
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated

from smearscope.atomic_files import write_whole
from smearscope.errors import InputError
from smearscope.text import MAX_ID_LENGTH, clean_identifier, identifier_key, on_input

SlideId = Annotated[str, on_input(partial(clean_identifier, max_length=MAX_ID_LENGTH))]


def clean_slide_id(typed: str) -> str:
    """Return a typed slide ID as it is to be stored, or say what is wrong with it."""
    try:
        return clean_identifier(typed, MAX_ID_LENGTH)
    except ValueError as error:
        raise InputError(f"The slide ID {error}.") from error


def same_id(first: str, second: str) -> bool:
    """Say whether two IDs name the same slide, whatever their case and spacing."""
    return identifier_key(first) == identifier_key(second)


class OilRecord:
    """Records whether a slide carries oil. An empty file marks an oiled slide."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self.slide_id = slide_id
        # Releases up to 0.3.0 named the file by the second spelling.
        spellings = identifier_key(slide_id), slide_id.casefold()
        self._files = [data / "oiled" / _file_name(each) for each in spellings]

    @property
    def oiled(self) -> bool:
        """Say whether the slide is recorded as oiled."""
        return any(file.exists() for file in self._files)

    def set(self, oiled: bool) -> None:
        """Record the slide as oiled or as dry."""
        if oiled:
            write_whole(self._files[0], b"")
        else:
            for file in self._files:
                file.unlink(missing_ok=True)


class ScanHistory:
    """Records the batches and single scans that have used a slide ID."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self._file = data / "seen" / _file_name(identifier_key(slide_id))

    def dates(self) -> dict[str, str]:
        """Return the date of each use, by the ID of the batch or scan."""
        with suppress(FileNotFoundError, ValueError, TypeError):  # damage must not stop a scan
            return dict(json.loads(self._file.read_bytes()))
        return {}

    def add(self, job_id: str) -> None:
        """Record that a batch or scan has used the ID today."""
        write_whole(self._file, json.dumps(self.dates() | {job_id: str(date.today())}).encode())


def _file_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
