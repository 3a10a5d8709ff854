"""Any rectangle of a whole-slide file, with no more of it in memory than a cache of tiles."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import product
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import cv2
import numpy as np
import tifffile

from smearscope.analysis.images import MAX_PIXELS, TIFF_SUFFIXES, stored_um_per_px
from smearscope.errors import InputError

SCANNER_SUFFIXES = frozenset(
    {".svs", ".ndpi", ".scn", ".mrxs", ".vms", ".vmu", ".bif", ".svslide", ".dcm"}
)
MAX_SIDE_PX = 500_000
_CACHE_BYTES = 256 * 2**20
_opening = Lock()


class Slide(Protocol):
    sizes_px: list[tuple[int, int]]  # of each level, finest first
    um_per_px: float | None

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        """In that level's pixels. What was not scanned is white."""


def is_whole_slide(path: Path) -> bool:
    """A scanner's file, or a tiled TIFF that has a pyramid or is too large to read at once."""
    if path.suffix.lower() in TIFF_SUFFIXES:
        # A damaged file is reported when it is read as an image.
        with suppress(Exception), tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            large = page.imagewidth * page.imagelength > MAX_PIXELS
            return page.is_tiled and (large or tiff.series[0].is_pyramidal)
    return path.suffix.lower() in SCANNER_SUFFIXES


def open_slide(path: Path) -> Slide:
    """Threads share the latest one."""
    with _opening, _reading(path):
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
        return _Tiff(path)
    return _Scanned(path)


class _Scanned:
    def __init__(self, path: Path) -> None:
        import openslide

        self._path, self._slide = path, openslide.OpenSlide(path)
        self._slide.set_cache(openslide.OpenSlideCache(_CACHE_BYTES))
        self.sizes_px = list(self._slide.level_dimensions)
        self.um_per_px = float(self._slide.properties.get(openslide.PROPERTY_NAME_MPP_X, 0)) or None

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        factor = self._slide.level_downsamples[level]
        with _reading(self._path):
            corner = round(x_px * factor), round(y_px * factor)
            rgba = np.asarray(self._slide.read_region(corner, level, (width_px, height_px)))
        pixels, alpha = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), cv2.extractChannel(rgba, 3)
        if not alpha.all():
            pixels[alpha == 0] = 255
        return pixels


class _Tiff:
    """Colours may be interleaved, in separate planes, or in three pages."""

    def __init__(self, path: Path) -> None:
        self._path, self._tiff = path, tifffile.TiffFile(path)
        self._tiff.filehandle.set_lock(True)
        series = max(self._tiff.series, key=lambda each: each.size)
        if series.axes not in ("YXS", "SYX", "CYX") or min(series.shape) not in (3, 4):
            raise InputError(f"{path}: not one plane of red, green and blue ({series.axes})")
        self._pages: list[list[Any]] = [
            [page for page in level.pages if page] for level in series.levels
        ]
        self.sizes_px = [
            (each.keyframe.imagewidth, each.keyframe.imagelength) for each in series.levels
        ]
        self.um_per_px = stored_um_per_px(path)
        key = series.keyframe
        self._scale = 1.0
        if series.dtype != np.uint8:  # cameras store 10 to 16 bits, and do not say which
            middle = self._tile(-1, 0, len(self._pages[-1][0].dataoffsets) // 2)
            self._scale = 255 / (
                2 ** int(0 if middle is None else middle.max()).bit_length() - 1 or 65535
            )
        self._cached = lru_cache(
            max(_CACHE_BYTES // (math.prod(key.chunks) * series.dtype.itemsize), 4)
        )(self._tile)

    def read(
        self, x_px: int, y_px: int, width_px: int, height_px: int, level: int = 0
    ) -> np.ndarray:
        pixels = np.full((height_px, width_px, 3), 255, np.uint8)
        key, (width, height) = self._pages[level][0].keyframe, self.sizes_px[level]
        wide, high = key.tilewidth or width, key.tilelength or key.rowsperstrip
        columns, rows = -(-width // wide), -(-height // high)
        x0, y0, x1, y1 = (
            max(x_px, 0),
            max(y_px, 0),
            min(x_px + width_px, width),
            min(y_px + height_px, height),
        )
        planes = list(product(range(len(self._pages[level])), range(key.shaped[0])))[:3]
        for top, left in product(range(y0 - y0 % high, y1, high), range(x0 - x0 % wide, x1, wide)):
            ya, yb, xa, xb = max(top, y0), min(top + high, y1), max(left, x0), min(left + wide, x1)
            for channel, (page, plane) in enumerate(planes):
                with _reading(self._path):
                    tile = self._cached(
                        level, page, (plane * rows + top // high) * columns + left // wide
                    )
                if tile is not None:
                    part = tile[ya - top : yb - top, xa - left : xb - left, :3]
                    place = pixels[ya - y_px : yb - y_px, xa - x_px : xb - x_px, channel:]
                    place[..., : part.shape[2]] = (
                        part if self._scale == 1 else np.minimum(part * self._scale, 255)
                    )
        return pixels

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


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # decoders raise anything at all on a damaged file
        cause = getattr(error, "strerror", None) or "damaged, cut short, or not a whole-slide image"
        raise InputError(f"{path}: {cause}") from error
