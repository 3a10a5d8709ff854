"""Slide IDs, and which slides carry oil."""

import hashlib
import os
import unicodedata
from pathlib import Path

from smearscope.errors import InputError

MAX_ID_LENGTH = 120


def clean_slide_id(typed: str) -> str:
    slide_id = unicodedata.normalize("NFC", typed.strip())
    if not 0 < len(slide_id) <= MAX_ID_LENGTH:
        raise InputError(f"A slide ID must have 1 to {MAX_ID_LENGTH} characters.")
    if any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in slide_id):
        raise InputError(f"The slide ID {slide_id!r} holds a control character or broken text.")
    return slide_id


class OilRecord:
    """An empty file marks an oiled slide. IDs that differ only in case share one, to be safe."""

    def __init__(self, data: Path, slide_id: str) -> None:
        self._file = data / "oiled" / hashlib.sha256(slide_id.casefold().encode()).hexdigest()

    @property
    def oiled(self) -> bool:
        return self._file.exists()

    def set(self, oiled: bool) -> None:
        if not oiled:
            self._file.unlink(missing_ok=True)
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with self._file.open("wb") as file:
            os.fsync(file.fileno())
