"""Defines the messages with which a daemon passes a scan folder to a station over the network."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.scans.checksums import CHECKSUMS, Checksum
from smearscope.scans.folder import MANIFEST
from smearscope.scans.manifest import Manifest, ObjectRecord

MAX_FILES = 25_000
ARRIVING = "arriving"  # the folder in which a station keeps what it has received in part
_FIRST_CROPS = 16
FileName = Annotated[str, Field(pattern=r"^([a-z]{1,20}/)?[a-z0-9][a-z0-9.-]{0,60}[a-z0-9]$")]


class Offer(Frozen):
    """The daemon's list of a scan's files."""

    files: dict[FileName, Checksum] = Field(max_length=MAX_FILES)


class Wanted(Frozen):
    """The station's answer: the byte from which it still needs each file.

    When it needs none, the scan is safely stored at the station.
    """

    offsets: dict[str, int]


def needed_to_begin_review(manifest: Manifest) -> list[str]:
    """Return the files that are sent first. The station files a scan as soon as it has them."""
    crops = [each.crop for each in _best_first(manifest) if each.crop and each.state != "rejected"]
    overview = [manifest.map.overview] if manifest.map else []
    return [MANIFEST, CHECKSUMS, *overview, *crops[:_FIRST_CROPS]]


def in_sending_order(manifest: Manifest, names: Iterable[str]) -> list[str]:
    """Sort a scan's files in the order in which a reviewer needs them."""
    objects = _best_first(manifest)
    images = {field.number: field.image for field in manifest.findings.fields}
    order = [
        *needed_to_begin_review(manifest),
        *(each.crop for each in objects),
        *(name for each in objects for name in (*each.stack, images.get(each.field))),
        *images.values(),
    ]
    ranks = {name: rank for rank, name in enumerate(dict.fromkeys(order))}
    return sorted(names, key=lambda name: ranks.get(name, len(ranks)))


def is_arriving(data: Path, scan_id: str) -> bool:
    """Say whether a microscope has yet to deliver some of a scan's files to this data folder."""
    return any(data.glob(f"{ARRIVING}/{scan_id}.*"))


def _best_first(manifest: Manifest) -> list[ObjectRecord]:
    return sorted(manifest.findings.objects, key=lambda each: -each.score)
