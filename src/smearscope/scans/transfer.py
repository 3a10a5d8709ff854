"""Defines the messages with which a daemon passes a scan folder to a station over the network."""

from typing import Annotated

from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.scans.checksums import Checksum

MAX_FILES = 25_000
FileName = Annotated[str, Field(pattern=r"^([a-z]{1,20}/)?[a-z0-9][a-z0-9.-]{0,60}[a-z0-9]$")]


class Offer(Frozen):
    """The daemon's list of a scan's files."""

    files: dict[FileName, Checksum] = Field(max_length=MAX_FILES)


class Wanted(Frozen):
    """The station's answer: the byte from which it still needs each file.

    When it needs none, the scan is safely stored at the station.
    """

    offsets: dict[str, int]
