"""Hand an uploaded spreadsheet to code that reads files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from fastapi import Body

from smearscope.analysis.input_warnings import Note
from smearscope.errors import InputError

Upload = Annotated[bytes, Body(media_type="application/octet-stream")]


@contextmanager
def uploaded(content: bytes, name: str, notes: list[str]) -> Iterator[tuple[Path, Note]]:
    """Give a temporary file, and a way to add to `notes`. Errors and notes call it by `name`."""
    suffix = Path(name).suffix.lower()
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / f"uploaded{suffix if suffix[1:5].isalnum() else ''}"[:13]
        file.write_bytes(content)
        try:
            yield file, lambda note: notes.append(note.replace(str(file), name))
        except InputError as error:
            raise InputError(str(error).replace(str(file), name)) from error
