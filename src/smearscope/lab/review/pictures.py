"""Find and read the images of a case."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import tifffile

from smearscope.analysis import overlay
from smearscope.analysis.cells.kinds import review_rank
from smearscope.analysis.images import decode, encode, read_rgb
from smearscope.errors import InputError, NotFoundError
from smearscope.lab.records import Signature
from smearscope.lab.review.case import Case

_GONE = "This image has been pruned or lost, or was never stored."


def stored(case: Case, name: str | None) -> Path:
    """Return the path of a scan's file.

    A manifest may have come from anywhere, so a path that leaves its folder is refused.
    """
    for folder in (case.folder, case.images):
        file = (folder / (name or "")).resolve()
        if file.is_file() and file.is_relative_to(folder.resolve()):
            return file
    raise NotFoundError(_GONE)


def crop(case: Case, number: int) -> bytes:
    """Return a PNG: the stored crop or, if there is no sound one, a piece of the field."""
    objects = case.manifest.findings.objects
    if 0 <= number < len(objects) and objects[number].crop:
        with suppress(InputError):
            decode(content := stored(case, objects[number].crop).read_bytes())
            return content
    item = case.item(number)
    pixels = _field(stored(case, case.field(item.field).image))
    side_px = round(case.rules.crop_um / case.manifest.um_per_px)
    return encode(overlay.crop(pixels, item.x_px, item.y_px, side_px), ".png")


def confirmed_crops(case: Case, signed: Signature, most: int) -> list[bytes]:
    """Return pictures of the objects that a signer accepted, leaving out any that are lost."""
    case.marks, crops = signed.marks, list[bytes]()  # and not those of an amendment
    # A report has room for few, so the most suspect classes of cell come first.
    for number, mark in sorted(signed.marks.items(), key=lambda m: review_rank(m[1].label or "")):
        if mark.verdict == "accepted" and len(crops) < most:
            with suppress(InputError):
                crops.append(crop(case, number))
    return crops


def plane(case: Case, number: int, index: int) -> Path:
    """Return the file of one focal plane of an object's second look."""
    if not 0 <= index < case.item(number).planes:
        raise NotFoundError(_GONE)
    return stored(case, case.manifest.findings.objects[number].stack[index])


def map_levels(case: Case) -> list[dict[str, int]]:
    """Return the sizes of the map's levels, finest first, or none if it is only an overview."""
    try:
        with _map(case) as tiff:
            pages = [level.keyframe for level in tiff.series[0].levels]
    except NotFoundError:
        return []
    return [
        {"width_px": p.imagewidth, "height_px": p.imagelength, "tile_px": p.tilewidth}
        for p in pages
    ]


def map_tile(case: Case, level: int, column: int, row: int) -> bytes:
    """Return one tile of the map. It is stored as a whole JPEG, so nothing is decoded."""
    with _map(case) as tiff:
        levels = tiff.series[0].levels
        page = levels[min(level, len(levels) - 1)].keyframe
        rows, columns = page.chunked[:2]
        if level >= len(levels) or column >= columns or row >= rows:
            raise NotFoundError("The map has no such tile.")
        tiff.filehandle.seek(page.dataoffsets[row * columns + column])
        return tiff.filehandle.read(page.databytecounts[row * columns + column])


def _map(case: Case) -> tifffile.TiffFile:
    record = case.manifest.map
    return tifffile.TiffFile(stored(case, record.image if record else None))


@lru_cache(maxsize=8)
def _field(file: Path) -> np.ndarray:
    return read_rgb(file)
