"""Lists a scan's images as stored JPEG data, so that an export need not decode them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

from smearscope.analysis.images import encode, read_rgb
from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case


@dataclass(frozen=True)
class Level:
    """One resolution of an image, as JPEG tiles."""

    size_px: tuple[int, int]
    tile_px: tuple[int, int]
    jpegs: Callable[[], Iterator[bytes]]  # row by row


@dataclass(frozen=True)
class Image:
    """The map or one field, with its place on the stage."""

    name: str
    levels: list[Level]  # finest first
    um_per_px: float
    corner_um: tuple[float, float]  # top left, in stage coordinates
    z_um: float | None = None


def images_of(case: Case) -> list[Image]:
    """Return the scan's map, if it has one, and then each field."""
    manifest, found = case.manifest, []
    if record := manifest.map:
        levels = [
            Level(
                (each["width_px"], each["height_px"]),
                (each["tile_px"],) * 2,
                partial(_tiles, case, number, each),
            )
            for number, each in enumerate(pictures.map_levels(case))
        ]
        if not levels:
            pixels = read_rgb(pictures.stored(case, record.overview))
            size_px = pixels.shape[1], pixels.shape[0]
            levels = [Level(size_px, size_px, lambda: iter([encode(pixels, ".jpg")]))]
        x0, y0, x1, _ = record.area_um
        found.append(Image("map", levels, (x1 - x0) / levels[0].size_px[0], (x0, y0)))
    (width_px, height_px), um_per_px = manifest.frame_px, manifest.um_per_px
    for field in manifest.findings.fields:
        file = pictures.stored(case, field.image)
        level = Level(manifest.frame_px, manifest.frame_px, partial(map, Path.read_bytes, [file]))
        corner_um = field.x_um - width_px / 2 * um_per_px, field.y_um - height_px / 2 * um_per_px
        found.append(Image(f"field-{field.number:05}", [level], um_per_px, corner_um, field.z_um))
    return found


def _tiles(case: Case, number: int, level: dict[str, int]) -> Iterator[bytes]:
    rows, columns = (
        range(-(-level[side] // level["tile_px"])) for side in ("height_px", "width_px")
    )
    return (pictures.map_tile(case, number, column, row) for row, column in product(rows, columns))
