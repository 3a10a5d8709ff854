"""What a daemon and a station say to each other to pass a scan folder over the network."""

from typing import Annotated

from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.scans.checksums import Checksum

MAX_FILES = 25_000
FileName = Annotated[str, Field(pattern=r"^([a-z]{1,20}/)?[a-z0-9][a-z0-9.-]{0,60}[a-z0-9]$")]


class Offer(Frozen):
    files: dict[FileName, Checksum] = Field(max_length=MAX_FILES)


class Wanted(Frozen):
    """From which byte each file is still needed. With none, the scan is safe at the station."""

    offsets: dict[str, int]
