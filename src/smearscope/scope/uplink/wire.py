"""What the two ends of an uplink agree on."""

import hashlib
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from smearscope.frozen import Frozen

PREFIX = "/api/uplink"
CHUNK_BYTES = 1_000_000  # half a minute at 256 kbit/s
MAX_MESSAGE_BYTES = 32_000_000
MAX_FILES, MAX_FILE_BYTES = 25_000, 20 * 10**9
FileName = Annotated[str, Field(pattern=r"^([a-z]{1,20}/)?[a-z0-9][a-z0-9.-]{0,60}[a-z0-9]$")]


class FileFacts(Frozen):
    size_bytes: int = Field(ge=0, le=MAX_FILE_BYTES)
    sha256: str = Field(pattern="^[0-9a-f]{64}$")

    @classmethod
    def of(cls, file: Path) -> "FileFacts":
        with file.open("rb") as stream:
            return cls(
                size_bytes=file.stat().st_size,
                sha256=hashlib.file_digest(stream, "sha256").hexdigest(),
            )


class Offer(Frozen):
    files: dict[FileName, FileFacts] = Field(max_length=MAX_FILES)


class Wanted(Frozen):
    """From which byte each file is still needed. With none, the scan is safe at the station."""

    offsets: dict[str, int]


def pack(parts: Sequence[bytes]) -> bytes:
    """Several parts in one WebSocket message, each led by its length."""
    return b"".join(struct.pack("!I", len(part)) + part for part in parts)


def unpack(message: bytes) -> list[bytes]:
    parts, at = list[bytes](), 0
    while at < len(message) and len(parts) < 8:
        length = int.from_bytes(message[at : at + 4])
        parts.append(message[at + 4 : (at := at + 4 + length)])
    return parts
