"""Ordinary image files in, RGB bytes out."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile
from PIL import Image

from smearscope.errors import InputError

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"})
MAX_PIXELS = 80_000_000
TIFF_SUFFIXES = {".tif", ".tiff"}
_GREY_MODES = {"1", "L", "LA", "I", "I;16"}
_TURN = 274  # the orientation tag, in TIFF and EXIF alike
# A resolution tag outside this range is a printer's 72 or 300 dpi, and not a measurement.
_MICROSCOPIC_UM_PER_PX = (0.01, 2.0)
_UNIT_UM = {"µm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4}


def find_images(path: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    """The file itself, or the images in a folder and its subfolders, hidden ones aside."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in suffixes and not file.name.startswith(".") and not file.is_dir()
    )


def gather(paths: Sequence[Path], suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    """Each file once."""
    files = {file.resolve(): file for path in paths for file in find_images(path, suffixes)}
    if not files:
        raise InputError(f"{', '.join(map(str, paths))}: no JPEG, PNG, BMP or TIFF images")
    return list(files.values())


def read_rgb(path: Path, colour_needed: bool = False) -> np.ndarray:
    """The image as a viewer shows it: upright, without alpha, at 8 bits."""
    with _decoding(path):
        pixels = _read_tiff(path) if path.suffix.lower() in TIFF_SUFFIXES else _read_plain(path)
    if pixels.ndim == 2:
        if colour_needed:
            raise InputError(f"{path}: a monochrome image; stains are told by their colour")
        pixels = np.dstack([pixels] * 3)
    if pixels.dtype != np.uint8:
        # Cameras store 10 to 16 bits in a 16-bit file, and do not say which.
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(float(pixels.max()), 1e-9))
    return np.ascontiguousarray(pixels)


def upright_size_px(path: Path) -> tuple[int, int]:
    """The width and height that `read_rgb` will give, without decoding the image."""
    with _decoding(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                size_px, turn = (page.imagewidth, page.imagelength), page.tags.valueof(_TURN, 1)
        else:
            with Image.open(path) as image:
                size_px, turn = image.size, image.getexif().get(_TURN, 1)
    return (size_px[1], size_px[0]) if turn > 4 else size_px


def _read_plain(path: Path) -> np.ndarray:
    with Image.open(path) as header:
        _check_size(*header.size)
        colour = cv2.IMREAD_GRAYSCALE if header.mode in _GREY_MODES else cv2.IMREAD_COLOR_RGB
    # OpenCV's own file access cannot open a non-ASCII path on Windows.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), colour | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError
    return pixels


def _read_tiff(path: Path) -> np.ndarray:
    """OpenCV scrambles the colours of 16-bit planar files, and sees one plane of ImageJ's."""
    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        if series.axes not in {"YX", "YXS", "SYX", "CYX"}:
            raise InputError(
                f"{path}: holds a stack of images ({series.axes}); save them one by one"
            )
        _check_size(page.imagewidth, page.imagelength)
        pixels = series.asarray() if page.colormap is None else page.colormap.T[series.asarray()]
        pixels = np.moveaxis(pixels, 0, -1) if series.axes[0] in "SC" else pixels
        pixels = np.atleast_3d(pixels)
        pixels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]
        turn = page.tags.valueof(_TURN, 1)
    pixels = pixels.swapaxes(0, 1) if turn > 4 else pixels
    return pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:  # decoders raise anything at all on a damaged file
        cause = getattr(error, "strerror", None) or "damaged, or not a JPEG, PNG, BMP or TIFF image"
        raise InputError(f"{path}: {cause}") from error


def encode(pixels: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """An RGB or grey image as the bytes of a `.jpg` or `.png` file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    stored = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, stored, options)[1].tobytes()


def decode(content: bytes) -> np.ndarray:
    """What `encode` made, as RGB."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))


def stored_um_per_px(path: Path) -> float | None:
    """The pixel size that a microscope's software wrote into a TIFF, if it wrote one."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return None
    try:
        with tifffile.TiffFile(path) as tiff:
            size_um = _ome_size_um(tiff.ome_metadata) if tiff.ome_metadata else _tag_size_um(tiff)
    except Exception:  # a damaged file is reported when its pixels are read
        return None
    smallest, largest = _MICROSCOPIC_UM_PER_PX
    return size_um if smallest <= size_um <= largest else None


def _ome_size_um(xml: str) -> float:
    pixels = ElementTree.fromstring(xml).find(".//{*}Pixels")
    sizes = {} if pixels is None else pixels.attrib
    unit_um = _UNIT_UM.get(sizes.get("PhysicalSizeXUnit", "µm"), 0)
    return float(sizes.get("PhysicalSizeX", 0)) * unit_um


def _tag_size_um(tiff: tifffile.TiffFile) -> float:
    page = tiff.pages.first
    tag_unit_um = {tifffile.RESUNIT.INCH: 25400, tifffile.RESUNIT.CENTIMETER: 10000}
    unit_um = _UNIT_UM.get((tiff.imagej_metadata or {}).get("unit", ""))
    unit_um = unit_um or tag_unit_um.get(tifffile.RESUNIT(page.resolutionunit), 0)
    return unit_um / page.resolution[0] if page.resolution[0] else 0
