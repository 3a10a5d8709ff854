"""Writes placed tiles as a pyramidal OME-TIFF, one band of rows at a time to save memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
import tifffile

from smearscope.analysis.smear_map import WHITE_DN
from smearscope.errors import InputError

MAX_SIDE_PX = 200_000
_TILE_PX = 512
JPEG_QUALITY = 85


def write_mosaic(
    path: Path,
    load: Callable[[int], np.ndarray],
    corners_px: np.ndarray,
    sizes_px: np.ndarray,
    um_per_px: float | None,
    quality: int = JPEG_QUALITY,
) -> None:
    """Write the tiles that `load` gives as one map, which starts at their smallest x and y."""
    corners_px = np.rint(corners_px - corners_px.min(axis=0)).astype(int)
    ends_px = corners_px + sizes_px
    width, height = ends_px.max(axis=0).tolist()
    if max(width, height) > MAX_SIDE_PX:
        raise InputError(
            f"The map would be {width} x {height} px; the limit is {MAX_SIDE_PX} a side"
        )
    halvings = max(int(np.ceil(np.log2(max(width, height) / _TILE_PX))), 1)
    metadata: dict[str, Any] = {"axes": "YXS"}
    if um_per_px:
        metadata |= {"PhysicalSizeX": um_per_px, "PhysicalSizeY": um_per_px}
    bands = _paint(load, corners_px, ends_px)
    with tifffile.TiffWriter(path, bigtiff=True, ome=True) as tiff, ExitStack() as spools:
        for level in range(halvings + 1):
            spool = spools.enter_context(tempfile.TemporaryFile(dir=path.parent))
            tiff.write(
                _cut(bands, spool),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(_TILE_PX, _TILE_PX),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": quality},
                subifds=None if level else halvings,
                subfiletype=1 if level else 0,
                metadata=None if level else metadata,
                maxworkers=1,
            )
            width, height = (width + 1) // 2, (height + 1) // 2
            bands = _reread(spool, width)


def _paint(
    load: Callable[[int], np.ndarray], corners_px: np.ndarray, ends_px: np.ndarray
) -> Iterator[np.ndarray]:
    width, height = ends_px.max(axis=0)
    tiles: dict[int, np.ndarray] = {}
    for top in range(0, height, _TILE_PX):
        band = np.full((min(_TILE_PX, height - top), width, 3), WHITE_DN, np.uint8)
        crossing = np.flatnonzero((corners_px[:, 1] < top + len(band)) & (ends_px[:, 1] > top))
        tiles = {index: tiles[index] for index in crossing.tolist() if index in tiles}
        for index in crossing.tolist():
            if index not in tiles:
                tiles[index] = load(index)
            x, y = corners_px[index] - (0, top)
            part = tiles[index][max(-y, 0) : len(band) - y]
            band[max(y, 0) : max(y, 0) + len(part), x : x + part.shape[1]] = part
        yield band


def _cut(bands: Iterable[np.ndarray], halved: IO[bytes]) -> Iterator[np.ndarray]:
    """Yield TIFF tiles, leaving a half-size copy behind for the next level."""
    for band in bands:
        size = (band.shape[1] + 1) // 2, (len(band) + 1) // 2
        even = cv2.copyMakeBorder(
            band, 0, len(band) % 2, 0, band.shape[1] % 2, cv2.BORDER_REPLICATE
        )
        halved.write(cv2.resize(even, size, interpolation=cv2.INTER_AREA).data)
        for left in range(0, band.shape[1], _TILE_PX):
            yield band[:, left : left + _TILE_PX]


def _reread(spool: IO[bytes], width: int) -> Iterator[np.ndarray]:
    spool.seek(0)
    while data := spool.read(_TILE_PX * width * 3):
        yield np.frombuffer(data, np.uint8).reshape(-1, width, 3)
