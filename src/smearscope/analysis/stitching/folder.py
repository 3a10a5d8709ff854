"""Stitches the tiles in a folder, given a table of their rough positions."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from smearscope.analysis import smear_map
from smearscope.analysis.images import find_images, read_rgb, upright_size_px
from smearscope.analysis.input_warnings import Note, listed, warn
from smearscope.analysis.smear_mask import fill_outside, smear_mask
from smearscope.analysis.stitching.mosaic import write_mosaic
from smearscope.analysis.stitching.registration import Registration
from smearscope.analysis.stitching.shading import FlatField, estimate_light
from smearscope.analysis.tables import read_table
from smearscope.errors import InputError

MAX_TILES = 20_000
_LEAST_TILES_FOR_LIGHT = 8  # with fewer, the smear itself would be taken for shading
_LEAST_MATCHED_SHARE, _TRIAL_TILES, _PIXELS_AT_ONCE = 0.2, 9, 50_000_000
# The ways in which a stage's axes may differ from the image's. Each matrix corrects rows of x, y.
_AXES: dict[str, np.ndarray] = {
    "x runs against the image's": np.diag([-1, 1]),
    "y runs against the image's": np.diag([1, -1]),
    "x and y run against the image's": np.diag([-1, -1]),
    "x runs down the image, and y to the right": np.array([[0, 1], [1, 0]]),
    "x runs down the image, and y to the left": np.array([[0, 1], [-1, 0]]),
    "x runs up the image, and y to the right": np.array([[0, -1], [1, 0]]),
    "x runs up the image, and y to the left": np.array([[0, -1], [-1, 0]]),
}


@dataclass(frozen=True)
class Tiles:
    """Image files of one size, with the rough position of each one's top left corner."""

    folder: Path
    names: list[str]
    corners_px: np.ndarray
    size_px: tuple[int, int]

    def read(self, index: int) -> np.ndarray:
        """Return one tile's RGB pixels."""
        return read_rgb(self.folder / self.names[index])


@dataclass(frozen=True)
class Placement:
    """The tiles' registered corners, which of them matched, and the shading that they share."""

    corners_px: np.ndarray
    matched: np.ndarray
    light: np.ndarray | None
    pieces: int  # groups of matched tiles that no match joins to one another


def read_tiles(folder: Path, positions: Path, note: Note = warn) -> Tiles:
    """Return the tiles that a table lists. `note` is told of images that it does not list."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    if not (rows := read_table(positions, ("image", "x_px", "y_px"), most_rows=MAX_TILES)):
        raise InputError(f"{positions}: lists no tiles")
    corners_px = np.array([(row.number("x_px"), row.number("y_px")) for row in rows])
    sizes_px: dict[str, tuple[int, int]] = {}
    for row in rows:
        name = row.text("image")
        if not (folder / name).is_file():  # the table may have been written on Windows
            name = name.replace("\\", "/")
        if name in sizes_px:
            raise InputError(f"{row.place}: {name} is listed twice")
        if not (folder / name).is_file():
            raise InputError(f"{row.place}: there is no {name} in {folder}")
        sizes_px[name] = upright_size_px(folder / name)
        if sizes_px[name] != (first_px := next(iter(sizes_px.values()))):
            raise InputError(
                f"{row.place}: {name} is {' x '.join(map(str, sizes_px[name]))} pixels when "
                f"upright, and the first tile is {first_px[0]} x {first_px[1]}"
            )
    present = find_images(folder, note=lambda sentence: None)
    if unlisted := sorted(set(present) - {folder / name for name in sizes_px}):
        names = listed([each.relative_to(folder) for each in unlisted])
        note(f"{folder}: left out what {positions.name} does not list: {names}.")
    return Tiles(folder, list(sizes_px), corners_px, first_px)


def place(
    tiles: Tiles, reach_px: int | None, on_tile: Callable[[], None], note: Note = warn
) -> Placement:
    """Register the tiles. `reach_px` is how wrong a step between neighbours may be.

    A stage's axes often run against the image's. If neighbours along an axis fail to match,
    the other directions are tried, and `note` is told of the one that fits.
    """
    reach_px = reach_px or max(round(0.08 * max(tiles.size_px)), min(min(tiles.size_px) // 3, 100))
    registration, thumbnails = _register(tiles, reach_px, on_tile)
    corners_px, matched = registration.solve()
    if _unmatched_axes(tiles, registration) or not matched.any():
        richest = int(np.argmax([each.textured.mean() for each in thumbnails]))
        if words := _better_axes(tiles, reach_px, richest):
            note(f"The tiles match only if {words}, so the positions were read in that way.")
            tiles = replace(tiles, corners_px=tiles.corners_px @ _AXES[words])
            registration, thumbnails = _register(tiles, reach_px, on_tile)
            corners_px, matched = registration.solve()
    if axes := _unmatched_axes(tiles, registration, among=matched):
        raise InputError(
            f"Tiles match their neighbours, but hardly ever along {axes[0]}. Check that "
            f"{axes[0]}_px is in pixels and runs in the image's direction, or raise --reach-px."
        )
    light = estimate_light(thumbnails) if len(thumbnails) >= _LEAST_TILES_FOR_LIGHT else None
    return Placement(corners_px, matched, light, _count_pieces(registration.joined, matched))


def _register(
    tiles: Tiles, reach_px: int, on_tile: Callable[[], None]
) -> tuple[Registration, list[smear_map.Thumbnail]]:
    registration = Registration(tiles.corners_px, np.array(tiles.size_px), reach_px)

    def take(index: int) -> smear_map.Thumbnail:
        pixels = tiles.read(index)
        if (mask := smear_mask(pixels)) is not None:  # a rim or a caption is in every tile alike
            pixels = fill_outside(pixels, mask)
        registration.add(index, pixels)
        on_tile()
        return smear_map.thumbnail(pixels, 2 * max(min(tiles.size_px) // 96, 1))

    threads = min(cv2.getNumberOfCPUs(), 8, max(_PIXELS_AT_ONCE // math.prod(tiles.size_px), 1))
    with ThreadPoolExecutor(threads) as pool:
        return registration, list(pool.map(take, range(len(tiles.names))))


def _unmatched_axes(
    tiles: Tiles, registration: Registration, among: np.ndarray | None = None
) -> list[str]:
    """Return the axes along which hardly any neighbours matched, of all tiles or `among` some."""

    def along(pairs: np.ndarray) -> np.ndarray:
        steps = np.abs(np.diff(tiles.corners_px[pairs], axis=1))[:, 0] / tiles.size_px
        return np.bincount(steps.argmax(axis=1), minlength=2)

    pairs = registration.neighbours
    tried = along(pairs if among is None else pairs[among[pairs].all(axis=1)])
    failed = (tried >= 2) & (along(registration.joined) < _LEAST_MATCHED_SHARE * tried)
    return [axis for axis, fails in zip("xy", failed, strict=True) if fails]


def _better_axes(tiles: Tiles, reach_px: int, middle: int) -> str | None:
    """Return the key of `_AXES` under which the tiles around one match clearly best, if any."""
    near = np.argsort(np.linalg.norm(tiles.corners_px - tiles.corners_px[middle], axis=1))
    near = near[:_TRIAL_TILES]
    trials = {
        words: Registration(tiles.corners_px[near] @ axes, np.array(tiles.size_px), reach_px)
        for words, axes in {"": np.eye(2), **_AXES}.items()
    }
    for place, index in enumerate(near):
        pixels = tiles.read(index)
        for trial in trials.values():
            trial.add(place, pixels)
    for trial in trials.values():
        trial.solve()
    best = max(trials, key=lambda words: len(trials[words].joined))
    return best if len(trials[best].joined) > 1.25 * len(trials[""].joined) else None


def _count_pieces(joined: np.ndarray, matched: np.ndarray) -> int:
    links = coo_array((np.ones(len(joined)), tuple(joined.T)), (len(matched),) * 2)
    return len(set(connected_components(links, directed=False)[1][matched]))


def write_map(path: Path, tiles: Tiles, placement: Placement, um_per_px: float | None) -> None:
    """Write the placed tiles as a pyramidal OME-TIFF, corrected for any known shading."""
    correct = np.asarray if placement.light is None else FlatField(placement.light, tiles.size_px)
    size_px = np.array(tiles.size_px)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_mosaic(path, lambda i: correct(tiles.read(i)), placement.corners_px, size_px, um_per_px)
