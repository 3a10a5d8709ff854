"""Keeps the stain lot in use, as the laboratory last told this microscope."""

from contextlib import suppress
from pathlib import Path

from smearscope.atomic_files import write_whole

_FILE = "stain-lot"


def read_lot(data: Path) -> str | None:
    """Return the stain lot in use, or None if it is not known."""
    with suppress(OSError, ValueError):  # the laboratory then takes the lot in use at filing
        return (data / _FILE).read_text("utf-8") or None
    return None


def write_lot(data: Path, lot: str | None) -> None:
    """Record the stain lot in use."""
    if lot != read_lot(data):
        write_whole(data / _FILE, (lot or "").encode())
