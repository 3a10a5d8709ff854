"""Generates whole-slide files with bacilli at known places."""

from collections import defaultdict
from functools import cache
from itertools import product

import cv2
import imagecodecs
import numpy as np
import tifffile

from testkit.fields import UM_PER_PX as DRAWN_UM_PER_PX
from testkit.fields import Scene

UM_PER_PX, TILE_PX, REDUCTION = 0.25, 256, 16
GLASS = (241, 240, 243)
_ROD_PX = 16  # half the side of a rod's picture


@cache
def pattern(blur_um):
    """Return a picture of tissue that repeats every eight tiles."""
    frame = Scene((1400, 1400), artefacts_per_field=0).frame()
    zoom = DRAWN_UM_PER_PX / UM_PER_PX
    part = cv2.resize(frame, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)[:1024, :1024]
    part = cv2.GaussianBlur(part, (0, 0), blur_um / UM_PER_PX) if blur_um else part
    return np.pad(part, ((0, 1024), (0, 1024), (0, 0)), "symmetric")


def rod_density(angle):
    """Return the RGB optical density of one bacillus at an angle."""
    fine = np.zeros((16 * _ROD_PX,) * 2, np.float32)
    reach = 8 * 1.5 / UM_PER_PX * np.array([np.cos(angle), np.sin(angle)])
    ends = np.rint([8 * _ROD_PX - reach, 8 * _ROD_PX + reach]).astype(int).tolist()
    cv2.line(fine, *ends, 0.8, round(8 * 0.55 / UM_PER_PX))
    rod = cv2.resize(
        cv2.GaussianBlur(fine, (0, 0), 5), None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA
    )
    return rod[..., None] * (0.15, 1, 0.35)


def make_section(path, size_px, planted_px, is_tissue, is_blurred=lambda x_px, y_px: False):
    """Write a pyramidal OME-TIFF, or an Aperio file if `path` ends in .svs.

    Each tile is wholly tissue or wholly glass, as `is_tissue` says of its centre.
    """
    rods = defaultdict(list)
    for number, (x, y) in enumerate(np.asarray(planted_px, int).reshape(-1, 2).tolist()):
        spans = ({(at - _ROD_PX) // TILE_PX, (at + _ROD_PX) // TILE_PX} for at in (x, y))
        for place in product(*spans):
            rods[place].append((x, y, number))
    columns, rows = (-(-side // TILE_PX) for side in size_px)
    cell_px = TILE_PX // REDUCTION
    small = np.zeros((rows * cell_px, columns * cell_px, 3), np.uint8)

    @cache
    def plain(tissue, blurred, column, row):
        pixels = pattern(1.0 * blurred)[row * TILE_PX :, column * TILE_PX :][:TILE_PX, :TILE_PX]
        pixels = np.ascontiguousarray(pixels if tissue else np.full_like(pixels, GLASS))
        reduced = cv2.resize(pixels, (cell_px, cell_px), interpolation=cv2.INTER_AREA)
        return pixels, imagecodecs.jpeg8_encode(pixels, 88), reduced

    def tiles():
        for row, column in product(range(rows), range(columns)):
            middle = (column + 0.5) * TILE_PX, (row + 0.5) * TILE_PX
            pixels, jpeg, reduced = plain(
                is_tissue(*middle), is_blurred(*middle), column % 8, row % 8
            )
            small[row * cell_px :, column * cell_px :][:cell_px, :cell_px] = reduced
            if (column, row) in rods:
                density = np.zeros((TILE_PX + 4 * _ROD_PX,) * 2 + (3,))
                for x, y, number in rods[column, row]:
                    corner = density[
                        y - row * TILE_PX + _ROD_PX :, x - column * TILE_PX + _ROD_PX :
                    ]
                    corner[: 2 * _ROD_PX, : 2 * _ROD_PX] += rod_density(0.7 * number)
                seen = density[2 * _ROD_PX :, 2 * _ROD_PX :][:TILE_PX, :TILE_PX]
                jpeg = imagecodecs.jpeg8_encode((pixels * np.exp(-seen)).astype(np.uint8), 88)
            yield jpeg

    ome = path.suffix != ".svs"
    options = {"tile": (TILE_PX, TILE_PX), "compression": "jpeg", "photometric": "rgb"}
    first = {"description": f"Aperio Image Library\n|MPP = {UM_PER_PX}", "metadata": None}
    if ome:
        first = {"subifds": 1, "metadata": {"PhysicalSizeX": UM_PER_PX, "PhysicalSizeY": UM_PER_PX}}
    with tifffile.TiffWriter(path, bigtiff=True, ome=ome) as tiff:
        tiff.write(tiles(), shape=(*size_px[::-1], 3), dtype="u1", **first, **options)
        reduced = small[: size_px[1] // REDUCTION, : size_px[0] // REDUCTION]
        tiff.write(reduced, subfiletype=int(ome), metadata=None, **options)
    return path


def times_found(planted_px, found_px):
    """Return how many detections lie on each planted rod."""
    from scipy.spatial import KDTree

    return KDTree(np.reshape(found_px, (-1, 2))).query_ball_point(
        planted_px, 10, return_length=True
    )
