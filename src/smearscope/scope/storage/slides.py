"""Slide IDs, which slides carry oil, and where each ID has been seen."""

import hashlib
import json
import unicodedata
from datetime import date
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from smearscope.errors import InputError
from smearscope.scope.storage.durable import write_whole

MAX_ID_LENGTH = 120


def clean_slide_id(typed: str) -> str:
    slide_id = unicodedata.normalize("NFC", typed.strip())
    if not 0 < len(slide_id) <= MAX_ID_LENGTH:
        raise InputError(f"A slide ID must have 1 to {MAX_ID_LENGTH} characters.")
    if any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in slide_id):
        raise InputError(f"The slide ID {slide_id!r} holds a control character or broken text.")
    return slide_id


def _validated(typed: str) -> str:
    try:
        return clean_slide_id(typed)
    except InputError as error:
        raise ValueError(str(error)) from error


SlideId = Annotated[str, AfterValidator(_validated)]


def same_id(first: str, second: str) -> bool:
    one, other = (unicodedata.normalize("NFC", each.strip()).casefold() for each in (first, second))
    return one == other


class OilRecord:
    """An empty file marks an oiled slide. IDs that differ only in case share one, to be safe."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self.slide_id = slide_id
        self._file = data / "oiled" / _file_name(slide_id)

    @property
    def oiled(self) -> bool:
        return self._file.exists()

    def set(self, oiled: bool) -> None:
        if oiled:
            write_whole(self._file, b"")
        else:
            self._file.unlink(missing_ok=True)


class Sightings:
    """The batches and single scans that have used an ID, each with its date."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self._file = data / "seen" / _file_name(slide_id)

    def dates(self) -> dict[str, str]:
        return json.loads(self._file.read_bytes()) if self._file.exists() else {}

    def add(self, job_id: str) -> None:
        write_whole(self._file, json.dumps(self.dates() | {job_id: str(date.today())}).encode())


def _file_name(slide_id: str) -> str:
    return hashlib.sha256(slide_id.casefold().encode()).hexdigest()
