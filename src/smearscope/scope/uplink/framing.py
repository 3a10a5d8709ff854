"""Defines the routes, limits and framing of messages between a daemon and a remote station."""

import struct
from collections.abc import Sequence

PREFIX = "/api/uplink"
CHUNK_BYTES = 1_000_000  # half a minute at 256 kbit/s
MAX_MESSAGE_BYTES = 32_000_000


def pack(parts: Sequence[bytes]) -> bytes:
    """Join several parts into one WebSocket message, each preceded by its length."""
    return b"".join(struct.pack("!I", len(part)) + part for part in parts)


def unpack(message: bytes) -> list[bytes]:
    """Split a message that `pack` made into its parts."""
    parts, at = list[bytes](), 0
    while at < len(message) and len(parts) < 8:
        length = int.from_bytes(message[at : at + 4])
        parts.append(message[at + 4 : (at := at + 4 + length)])
    return parts
