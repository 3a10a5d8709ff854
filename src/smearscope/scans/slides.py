"""Slide IDs, which slides carry oil, and when each ID has been scanned."""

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
    try:
        return clean_identifier(typed, MAX_ID_LENGTH)
    except ValueError as error:
        raise InputError(f"The slide ID {error}.") from error


def same_id(first: str, second: str) -> bool:
    return identifier_key(first) == identifier_key(second)


class OilRecord:
    """Whether a slide carries oil. An empty file marks an oiled slide."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self.slide_id = slide_id
        # Releases up to 0.3.0 named the file by the second spelling.
        spellings = identifier_key(slide_id), slide_id.casefold()
        self._files = [data / "oiled" / _file_name(each) for each in spellings]

    @property
    def oiled(self) -> bool:
        return any(file.exists() for file in self._files)

    def set(self, oiled: bool) -> None:
        if oiled:
            write_whole(self._files[0], b"")
        else:
            for file in self._files:
                file.unlink(missing_ok=True)


class ScanHistory:
    """The batches and single scans that have used an ID, each with its date."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self._file = data / "seen" / _file_name(identifier_key(slide_id))

    def dates(self) -> dict[str, str]:
        with suppress(FileNotFoundError, ValueError, TypeError):  # damage must not stop a scan
            return dict(json.loads(self._file.read_bytes()))
        return {}

    def add(self, job_id: str) -> None:
        write_whole(self._file, json.dumps(self.dates() | {job_id: str(date.today())}).encode())


def _file_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
