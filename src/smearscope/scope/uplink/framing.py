"""The routes, the limits and the framing of messages between a daemon and a station elsewhere."""

import struct
from collections.abc import Sequence

PREFIX = "/api/uplink"
CHUNK_BYTES = 1_000_000  # half a minute at 256 kbit/s
MAX_MESSAGE_BYTES = 32_000_000


def pack(parts: Sequence[bytes]) -> bytes:
    """Several parts in one WebSocket message, each led by its length."""
    return b"".join(struct.pack("!I", len(part)) + part for part in parts)


def unpack(message: bytes) -> list[bytes]:
    parts, at = list[bytes](), 0
    while at < len(message) and len(parts) < 8:
        length = int.from_bytes(message[at : at + 4])
        parts.append(message[at + 4 : (at := at + 4 + length)])
    return parts
