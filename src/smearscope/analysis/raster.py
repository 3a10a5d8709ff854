"""Converts pixels as a file stores them into what a viewer shows: upright 8-bit sRGB."""

import io
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageCms

from smearscope.errors import InputError

MAX_PIXELS = 80_000_000
MAX_DECODED_BYTES = 320_000_000
ORIENTATION_TAG = 274  # in TIFF and EXIF alike
CHANNELS = {"L": 1, "RGB": 3, "YCbCr": 3, "LAB": 3, "CMYK": 4}  # by Pillow's name for the model
_STRIP_PIXELS = 1_000_000  # converted at a time, which bounds the working copies


@dataclass(frozen=True)
class Header:
    """The size, orientation and pixel size that an image file records."""

    size_px: tuple[int, int]  # width and height as stored
    orientation: int = 1
    um_per_px: tuple[float, float] | None = None  # across and down

    @property
    def upright_size_px(self) -> tuple[int, int]:
        """The width and height once the image has been turned upright."""
        return self.size_px[::-1] if self.orientation > 4 else self.size_px


@dataclass(frozen=True)
class Colours:
    """The colour model, profile and range of the values in an image file."""

    model: str = "RGB"  # a key of `CHANNELS`
    has_alpha: bool = False  # in the channel after the model's own
    profile: bytes | None = None
    white: float = 255  # the value of full brightness


def check_size(path: Path, width_px: int, height_px: int, bytes_per_px: int) -> None:
    """Refuse an image that would take too much memory, before it is decoded."""
    most_px = min(MAX_PIXELS, MAX_DECODED_BYTES // bytes_per_px)
    if width_px * height_px > most_px:
        depth = " for its depth and format" if most_px < MAX_PIXELS else ""
        raise InputError(f"{path}: over the limit of {most_px // 10**6} megapixels{depth}")


def white_level(samples: np.ndarray, stated_bits: int = 0) -> float:
    """Return the value of full brightness.

    Cameras put 10, 12 or 14 bits into a 16-bit file, and seldom say so. The depth is then the
    least of those that holds the picture, leaving aside a few hot pixels or a white caption.
    """
    if samples.dtype == np.uint8 or samples.dtype == bool:
        return 2**stated_bits - 1 if 0 < stated_bits < 8 else 255
    if not samples.size:
        return 1 if samples.dtype.kind == "f" else 2 ** (stated_bits or 16) - 1
    step = max(round(math.sqrt(samples.size / 300_000)), 1)
    bright = float(np.percentile(np.nan_to_num(samples[::step, ::step].astype(np.float32)), 99))
    if samples.dtype.kind == "f" and bright < 2:
        return 1
    bits = max(8, 2 * math.ceil(math.log2(max(bright, 0) + 1) / 2))
    fits = stated_bits < 8 * samples.itemsize and bright < 2**stated_bits
    return 2 ** (stated_bits if stated_bits and fits else bits) - 1


def to_srgb(samples: np.ndarray, colours: Colours) -> np.ndarray:
    """Convert rows of pixels of any depth and model. What is fully transparent becomes white."""
    count, transform = CHANNELS[colours.model], _transform(colours.profile, colours.model)
    if (colours.model, samples.shape[2], samples.itemsize) == ("RGB", 3, 1) and not transform:
        return _to_bytes(samples, colours.white)
    # Some programs leave the fourth byte at zero, and mean nothing by it.
    has_alpha = colours.has_alpha and samples[..., count].any()
    pixels = np.empty((*samples.shape[:2], 3), np.uint8)
    step = max(_STRIP_PIXELS // samples.shape[1], 1)
    for top in range(0, len(samples), step):
        stored, shown = samples[top : top + step], pixels[top : top + step]
        values = _to_bytes(stored[..., :count], colours.white)
        strip = Image.frombytes(colours.model, values.shape[1::-1], values)
        shown[:] = np.asarray(transform.apply(strip) if transform else strip.convert("RGB"))
        if has_alpha:
            shown[stored[..., count] == 0] = 255
    return pixels


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of the pixels, turned and mirrored as an orientation tag asks."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    down, across = (-1 if orientation in each else 1 for each in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::down, ::across]


def upright_points(points_px: np.ndarray, header: Header) -> np.ndarray:
    """Return where points of the stored picture, as x and y, lie once it is upright."""
    turn, size_px = header.orientation, np.array(header.size_px)
    points_px, size_px = (points_px[..., ::-1], size_px[::-1]) if turn > 4 else (points_px, size_px)
    return np.where((turn in (2, 3, 6, 7), turn in (3, 4, 7, 8)), size_px - points_px, points_px)


def valid_orientation(tag: object) -> int:
    """Return an orientation tag's value, or 1 (upright) if it is missing or invalid."""
    return int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else 1


def _to_bytes(samples: np.ndarray, white: float) -> np.ndarray:
    if samples.dtype == np.uint8 and white == 255:
        return np.ascontiguousarray(samples)
    if samples.dtype not in (np.uint8, np.uint16):
        samples = np.nan_to_num(samples.astype(np.float32)).clip(0)
    return cv2.convertScaleAbs(samples, alpha=255 / white).reshape(samples.shape)


@lru_cache(8)
def _transform(profile: bytes | None, model: str) -> ImageCms.ImageCmsTransform | None:
    """Return the conversion from an ICC profile to sRGB, or None if it is sRGB or is broken."""
    if not profile or model not in ("RGB", "CMYK"):
        return None
    try:
        source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), _srgb()
        flags = ImageCms.Flags.NOCACHE  # which lets threads share it
        transform = ImageCms.ImageCmsTransform(source, target, model, "RGB", flags=flags)
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    if model == "RGB":  # most profiles are one maker's or another's copy of sRGB
        probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
        if np.abs(np.asarray(transform.apply(Image.fromarray(probe)), int) - probe).max() <= 2:
            return None
    return transform


def _srgb() -> ImageCms.ImageCmsProfile:
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
