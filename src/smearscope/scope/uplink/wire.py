"""What the two ends of an uplink agree on."""

import struct
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.scope.storage.checksums import Checksum

PREFIX = "/api/uplink"
CHUNK_BYTES = 1_000_000  # half a minute at 256 kbit/s
MAX_MESSAGE_BYTES = 32_000_000
MAX_FILES = 25_000
FileName = Annotated[str, Field(pattern=r"^([a-z]{1,20}/)?[a-z0-9][a-z0-9.-]{0,60}[a-z0-9]$")]


class Offer(Frozen):
    files: dict[FileName, Checksum] = Field(max_length=MAX_FILES)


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
