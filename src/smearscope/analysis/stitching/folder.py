"""Stitch tiles that lie in a folder, from a table of their rough positions."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis import smear_map
from smearscope.analysis.images import read_rgb, upright_size_px
from smearscope.analysis.stitching.mosaic import write_mosaic
from smearscope.analysis.stitching.registration import Registration
from smearscope.analysis.stitching.shading import FlatField, estimate_light
from smearscope.analysis.tables import read_table
from smearscope.errors import InputError

MAX_TILES = 20_000
_LEAST_TILES_FOR_LIGHT = 8  # with fewer, the smear itself would be taken for shading


@dataclass(frozen=True)
class Tiles:
    folder: Path
    names: list[str]
    corners_px: np.ndarray
    size_px: tuple[int, int]

    def read(self, index: int) -> np.ndarray:
        return read_rgb(self.folder / self.names[index])


@dataclass(frozen=True)
class Placement:
    corners_px: np.ndarray
    matched: np.ndarray
    light: np.ndarray | None


def read_tiles(folder: Path, positions: Path) -> Tiles:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    rows = read_table(positions, ("image", "x_px", "y_px"))
    if not 0 < len(rows) <= MAX_TILES:
        raise InputError(f"{positions}: lists {len(rows)} tiles; it takes 1 to {MAX_TILES}")
    corners_px = np.array([(row.number("x_px"), row.number("y_px")) for row in rows])
    sizes_px: dict[str, tuple[int, int]] = {}
    for row in rows:
        name = row.text("image")
        if name in sizes_px:
            raise InputError(f"{row.place}: {name} is listed twice")
        if not (folder / name).is_file():
            raise InputError(f"{row.place}: there is no {name} in {folder}")
        sizes_px[name] = upright_size_px(folder / name)
        if sizes_px[name] != (first_px := sizes_px[rows[0].text("image")]):
            raise InputError(f"{row.place}: {name} is {sizes_px[name]} px, the first {first_px}")
    return Tiles(folder, list(sizes_px), corners_px, first_px)


def place(tiles: Tiles, reach_px: int | None, on_tile: Callable[[], None]) -> Placement:
    """`reach_px` is how wrong a step between neighbours may be; the default suits most stages."""
    reach_px = reach_px or max(round(0.08 * max(tiles.size_px)), min(min(tiles.size_px) // 3, 100))
    registration = Registration(tiles.corners_px, np.array(tiles.size_px), reach_px)

    def take(index: int) -> smear_map.Thumbnail:
        pixels = tiles.read(index)
        registration.add(index, pixels)
        on_tile()
        return smear_map.thumbnail(pixels, 2 * max(min(tiles.size_px) // 96, 1))

    with ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), 8)) as pool:
        thumbnails = list(pool.map(take, range(len(tiles.names))))
    light = estimate_light(thumbnails) if len(thumbnails) >= _LEAST_TILES_FOR_LIGHT else None
    return Placement(*registration.solve(), light)


def write_map(path: Path, tiles: Tiles, placement: Placement, um_per_px: float | None) -> None:
    correct = np.asarray if placement.light is None else FlatField(placement.light, tiles.size_px)
    size_px = np.array(tiles.size_px)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_mosaic(path, lambda i: correct(tiles.read(i)), placement.corners_px, size_px, um_per_px)
