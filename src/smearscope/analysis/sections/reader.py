"""Reads any rectangle of a whole-slide file, keeping only a cache of its tiles in memory."""

import math
from contextlib import closing, suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import cv2
import numpy as np

from smearscope.analysis.images import TIFF_SUFFIXES, decoding, square_um_per_px
from smearscope.analysis.raster import MAX_PIXELS, Colours, to_srgb
from smearscope.analysis.tiff_files import TiffPicture
from smearscope.errors import InputError

SCANNER_SUFFIXES = frozenset(
    {".svs", ".ndpi", ".scn", ".mrxs", ".vms", ".vmu", ".bif", ".svslide", ".dcm"}
)
MAX_SIDE_PX = 500_000
_CACHE_BYTES = 256 * 2**20
_LARGEST_TILE_BYTES = 64 * 2**20
_DAMAGED = "damaged, cut short, or not a whole-slide image"
_opening = Lock()


class Slide(Protocol):
    """An open whole-slide image, with one or more levels of resolution."""

    sizes_px: list[tuple[int, int]]  # of each level, finest first
    origin_px: tuple[int, int]  # the corner of what was scanned, from which QuPath measures

    @property
    def um_per_px(self) -> float | None:
        """The pixel size of the finest level, if the file records it."""

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        """Return a rectangle, given in that level's pixels, as RGB. Unscanned parts are white."""


def is_whole_slide(path: Path) -> bool:
    """Tell whether this is a scanner's file, or a tiled TIFF that is pyramidal or very large."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        # A damaged file is reported when it is read as an image.
        with suppress(InputError), decoding(path), closing(TiffPicture(path)) as picture:
            large = math.prod(picture.header().size_px) > MAX_PIXELS
            return picture.page.is_tiled and (large or picture.series.is_pyramidal)
    return path.suffix.lower() in SCANNER_SUFFIXES


def open_slide(path: Path) -> Slide:
    """Open a whole-slide file. The latest one stays open, and threads share it."""
    with _opening, decoding(path, _DAMAGED):
        slide = _open(path.resolve(), path.stat().st_mtime_ns)
    if max(slide.sizes_px[0]) > MAX_SIDE_PX:
        raise InputError(f"{path}: over the limit of {MAX_SIDE_PX} pixels a side")
    return slide


@lru_cache(1)
def _open(path: Path, changed_ns: int) -> Slide:
    import openslide  # slow to load

    # OpenSlide sees only the finest level of an OME-TIFF, and decodes plain TIFF more slowly.
    own = path.suffix.lower() in TIFF_SUFFIXES
    if own and openslide.OpenSlide.detect_format(path) in (None, "generic-tiff"):
        return _TiffSlide(path)
    return _OpenSlideFile(path)


class _OpenSlideFile:
    """Reads a scanner's own format through OpenSlide."""

    def __init__(self, path: Path) -> None:
        import openslide

        self._path, self._slide = path, openslide.OpenSlide(path)
        self._slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        self.sizes_px = list(self._slide.level_dimensions)
        stated = self._slide.properties
        self.um_per_px = float(stated.get(openslide.PROPERTY_NAME_MPP_X, 0)) or None
        self.origin_px = (
            int(stated.get(openslide.PROPERTY_NAME_BOUNDS_X, 0)),
            int(stated.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0)),
        )
        profile = self._slide.color_profile
        self._colours = Colours(profile=profile.tobytes() if profile else None)

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        factor = self._slide.level_downsamples[level]
        with decoding(self._path, _DAMAGED):
            corner = round(x_px * factor), round(y_px * factor)
            rgba = np.asarray(self._slide.read_region(corner, level, (width_px, height_px)))
        pixels, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
        pixels = to_srgb(pixels, self._colours)
        if not alpha.all():
            pixels[alpha == 0] = 255
        return pixels


class _TiffSlide:
    """Reads a TIFF whose colours are interleaved, in separate planes, or in three pages."""

    origin_px = 0, 0

    def __init__(self, path: Path) -> None:
        self._path, self._picture = path, TiffPicture(path)
        self._tiff, series, key = self._picture.file, self._picture.series, self._picture.page
        self._tiff.filehandle.set_lock(True)
        self._picture.check_is_one_picture()
        self._channels = series.size // (key.imagewidth * key.imagelength)
        if self._channels < 3:
            raise InputError(f"{path}: a monochrome image; stains are told by their colour")
        if (tile_bytes := math.prod(key.chunks) * series.dtype.itemsize) > _LARGEST_TILE_BYTES:
            raise InputError(f"{path}: has tiles over the limit of {_LARGEST_TILE_BYTES >> 20} MB")
        self._pages: list[list[Any]] = [
            [page for page in level.pages if page] for level in series.levels
        ]
        self.sizes_px = [
            (each.keyframe.imagewidth, each.keyframe.imagelength) for each in series.levels
        ]
        self._cached = lru_cache(_CACHE_BYTES // tile_bytes)(self._tile)
        # The middle of the coarsest level shows how many of the bits are in use.
        x_px, y_px = (max(side // 2 - 512, 0) for side in self.sizes_px[-1])
        samples, scanned = self._samples(x_px, y_px, 1024, 1024, -1)
        self._colours = self._picture.colours(samples[scanned][:, None])
        self._order = self._picture.channel_order()

    @property
    def um_per_px(self) -> float | None:
        return square_um_per_px(self._path, self._picture.header().um_per_px)

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        samples, scanned = self._samples(x_px, y_px, width_px, height_px, level)
        pixels = to_srgb(
            samples if self._order == [0, 1, 2] else samples[..., self._order], self._colours
        )
        if not scanned.all():
            pixels[~scanned] = 255
        return pixels

    def _samples(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a rectangle's stored values, and where it has any."""
        key, (width, height) = self._pages[level][0].keyframe, self.sizes_px[level]
        samples = np.zeros((height_px, width_px, self._channels), key.dtype)
        scanned = np.zeros((height_px, width_px), bool)
        wide, high = key.tilewidth or width, key.tilelength or key.rowsperstrip
        columns, rows = -(-width // wide), -(-height // high)
        x0, y0 = max(x_px, 0), max(y_px, 0)
        x1, y1 = min(x_px + width_px, width), min(y_px + height_px, height)
        planes = list(product(range(len(self._pages[level])), range(key.shaped[0])))
        for top, left in product(range(y0 - y0 % high, y1, high), range(x0 - x0 % wide, x1, wide)):
            ya, yb, xa, xb = max(top, y0), min(top + high, y1), max(left, x0), min(left + wide, x1)
            place = np.s_[ya - y_px : yb - y_px, xa - x_px : xb - x_px]
            for channel, (page, plane) in enumerate(planes):
                index = (plane * rows + top // high) * columns + left // wide
                with decoding(self._path, _DAMAGED):
                    tile = self._cached(level, page, index)
                if tile is not None:
                    part = tile[ya - top : yb - top, xa - left : xb - left]
                    samples[place][..., channel : channel + part.shape[2]] = part
                    scanned[place] = True
        return samples, scanned

    def _tile(self, level: int, page_number: int, index: int) -> np.ndarray | None:
        page, file = self._pages[level][page_number], self._tiff.filehandle
        if not (length := page.databytecounts[index]):
            return None
        with file.lock:
            file.seek(page.dataoffsets[index])
            if len(data := file.read(length)) < length:
                raise EOFError
        tile = page.keyframe.decode(data, index, jpegtables=page.jpegtables)[0]
        return None if tile is None else tile[0]
