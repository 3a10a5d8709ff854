"""Ordinary image files in, RGB bytes out."""

from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import tifffile
from PIL import Image
from PIL.ExifTags import Base

from smearscope.errors import InputError

SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff"})
MAX_PIXELS = 150_000_000
# A resolution tag outside this range is a printer's 72 or 300 dpi, and not a measurement.
_MICROSCOPIC_UM_PER_PX = (0.01, 2.0)
_UNIT_UM = {"µm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4}


def find_images(path: Path) -> list[Path]:
    """The file itself, or the images in a folder and its subfolders, hidden ones aside."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".") and not file.is_dir()
    )


def read_rgb(path: Path) -> np.ndarray:
    """The image as a viewer shows it: upright, without alpha, at 8 bits."""
    try:
        # OpenCV's own file access cannot open a non-ASCII path on Windows.
        encoded = np.fromfile(path, np.uint8)
        pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except cv2.error:
        pixels = None
    if pixels is None:
        raise InputError(f"{path}: damaged, or not a JPEG, PNG, BMP or TIFF image")
    if pixels.size > 3 * MAX_PIXELS:
        raise InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    if pixels.dtype == np.uint8:
        return pixels
    # Cameras store 10 to 16 bits in a 16-bit file, and do not say which.
    return cv2.convertScaleAbs(pixels, alpha=255 / max(float(pixels.max()), 1e-9))


def upright_size_px(path: Path) -> tuple[int, int]:
    """The width and height that `read_rgb` will give, without decoding the image."""
    try:
        with Image.open(path) as image:
            on_its_side = image.format != "TIFF" and image.getexif().get(Base.Orientation, 1) > 4
            return (image.height, image.width) if on_its_side else image.size
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: damaged, or not a JPEG, PNG, BMP or TIFF image") from error


def encode(pixels: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """An RGB image as the bytes of a `.jpg` or `.png` file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def stored_um_per_px(path: Path) -> float | None:
    """The pixel size that a microscope's software wrote into a TIFF, if it wrote one."""
    if path.suffix.lower() not in {".tif", ".tiff"}:
        return None
    try:
        with tifffile.TiffFile(path) as tiff:
            size_um = _ome_size_um(tiff.ome_metadata) if tiff.ome_metadata else _tag_size_um(tiff)
    except (ValueError, OSError, ElementTree.ParseError):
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
