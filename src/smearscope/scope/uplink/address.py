"""Checks a station's address, and the key with which a daemon identifies itself there."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from smearscope.analysis.tables import read_text
from smearscope.errors import InputError
from smearscope.network import is_loopback
from smearscope.scope.uplink.framing import PREFIX


@dataclass(frozen=True)
class StationAddress:
    """How to reach a station securely."""

    url: str  # of the uplink's routes
    headers: dict[str, str] = field(repr=False)
    tls: ssl.SSLContext

    @classmethod
    def checked(cls, url: str, key_file: Path | None, certificate: Path | None) -> Self:
        """Return the address, or refuse one that is malformed, unencrypted or has no key."""
        try:
            parts = urlsplit(url)
            private = parts.scheme == "https" or (
                parts.scheme == "http" and is_loopback(parts.hostname or "")
            )
            usable = private and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            usable = False
        if not usable:
            raise InputError(
                "--station must be https://HOST:PORT, unless the station is on this computer."
            )
        if key_file is None:
            raise InputError(
                "--station needs --key-file, with the key from the Administration page."
            )
        if not (key := read_text(key_file).strip()).isascii() or len(key.split()) != 1:
            raise InputError(f"{key_file}: must hold the instrument's key, and nothing else")
        try:
            tls = ssl.create_default_context(cafile=certificate)
        except OSError as error:
            raise InputError(f"{certificate}: not a PEM certificate") from error
        return cls(
            f"{parts.scheme}://{parts.netloc}{PREFIX}", {"Authorization": f"Bearer {key}"}, tls
        )
