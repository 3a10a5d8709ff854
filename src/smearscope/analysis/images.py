"""Finds and reads image files, as upright 8-bit sRGB. A file's format is told by its content."""

import logging
import math
import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from smearscope.analysis import photo_files, raster
from smearscope.analysis.input_warnings import Note, listed, warn
from smearscope.analysis.smear_mask import smear_mask
from smearscope.analysis.tiff_files import TiffPicture, is_tiff
from smearscope.analysis.workers import MemoryBudget
from smearscope.errors import InputError

TIFF_SUFFIXES = frozenset({".tif", ".tiff", ".btf", ".tf8"})
SUFFIXES = TIFF_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".dib", ".gif", ".webp"),
    *(".heic", ".heif", ".hif", ".avif"),
}
_KINDS = "JPEG, PNG, TIFF, HEIC, AVIF, WebP, BMP or GIF"
# Pictures in these formats must be exported first. Skipping one silently could lose a field.
_UNREADABLE_SUFFIXES = {
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
    *(".czi", ".zvi", ".nd2", ".lif", ".vsi", ".oir", ".jxl", ".jp2", ".jxr", ".psd", ".ppm"),
}
_SYSTEM_FILES = "thumbs.db", "desktop.ini", ".ds_store", "._", "__macosx"
_GREY_CHROMA_DN = 3  # what compression leaves between the channels of a grey picture
_memory = MemoryBudget(50_000_000)  # in pixels


def find_images(
    path: Path,
    suffixes: Collection[str] = SUFFIXES,
    note: Note = warn,
    expected: Collection[str] = (),
) -> list[Path]:
    """Return the file itself, or the images in a folder and its subfolders.

    `note` is told of every other file, unless its suffix is among the `expected`. A raw or
    proprietary picture with no exported copy beside it is listed, so that reading it fails.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    files, hidden = list_files(path)
    found = {file for file in files if file.suffix.lower() in suffixes}
    exported = {file.with_suffix("") for file in found}
    found |= {
        file
        for file in files
        if file.suffix.lower() in _UNREADABLE_SUFFIXES and file.with_suffix("") not in exported
    }
    others = [file for file in files if file not in found and file.suffix.lower() not in expected]
    for skipped, why in ((others, "what is not an image"), (hidden, "what is hidden")):
        if skipped:
            note(f"{path}: skipped {why}: {listed([each.relative_to(path) for each in skipped])}.")
    return sorted(found)


def list_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return two lists: the files at any depth, following links, and the hidden entries."""
    files, hidden, seen, waiting = [], [], {folder.resolve()}, [folder]
    for parent in waiting:
        for entry in sorted(os.scandir(parent), key=lambda each: each.name):
            path = parent / entry.name
            if entry.name.lower().startswith(_SYSTEM_FILES):
                continue
            if entry.name.startswith("."):
                hidden.append(path)
            elif not entry.is_dir():
                files.append(path)
            elif (real := path.resolve()) not in seen:
                seen.add(real)
                waiting.append(path)
    return sorted(files), hidden


def gather(
    paths: Sequence[Path], suffixes: Collection[str] = SUFFIXES, note: Note = warn
) -> list[Path]:
    """Return each image in any of the files and folders once, or refuse if there is none."""
    files = {file.resolve(): file for path in paths for file in find_images(path, suffixes, note)}
    if not files:
        raise InputError(f"{', '.join(map(str, paths))}: no {_KINDS} images")
    return list(files.values())


def read_rgb(path: Path, colour_needed: bool = False) -> np.ndarray:
    """Return the image as a viewer shows it: upright, in sRGB, without alpha, at 8 bits."""
    with decoding(path):
        if is_tiff(path):
            with closing(TiffPicture(path)) as picture:
                samples, colours, orientation = picture.read_samples()
        else:
            samples, colours, orientation = photo_files.read_samples(path)
        samples = raster.to_srgb(samples, colours)
    pixels = np.ascontiguousarray(raster.upright(samples, orientation))
    del samples  # frees the original, in case turning it upright made a copy
    if colour_needed and (colours.model == "L" or is_grey(pixels)):
        raise InputError(f"{path}: a monochrome image; stains are told by their colour")
    return pixels


def as_rgb(array: np.ndarray) -> np.ndarray:
    """Return a caller's RGB or RGBA array, of any depth, as `read_rgb` would give it."""
    samples = np.asarray(array)
    shape, is_numeric = samples.shape, samples.dtype.kind in "uif"
    if len(shape) != 3 or shape[2] not in (3, 4) or not samples.size or not is_numeric:
        raise InputError(
            "The image should be an RGB array of height by width by 3 numbers, "
            f"and is an array of {samples.dtype} with the shape {shape}."
        )
    colours = raster.Colours(has_alpha=shape[2] == 4, white=raster.white_level(samples[..., :3]))
    if is_grey(pixels := raster.to_srgb(samples, colours)):
        raise InputError("The image is monochrome, and stains are told by their colour.")
    return pixels


@contextmanager
def loaded(path: Path) -> Iterator[np.ndarray]:
    """Read a colour image, and hold its share of memory until the block ends.

    Threads that read large images in this way take turns, which bounds the memory in use.
    """
    with _memory.reserve(math.prod(read_header(path).size_px)):
        yield read_rgb(path, colour_needed=True)


def is_grey(pixels: np.ndarray) -> bool:
    """Tell whether an RGB image shows something, and shows it with no colour at all.

    One pink rod on clear glass is colour enough, and a coloured scale bar is not.
    """
    step = max(min(pixels.shape[:2]) // 32, 1)
    if np.mean(np.ptp(pixels[::step, ::step], axis=2) > _GREY_CHROMA_DN) > 0.2:
        return False
    mask, step = smear_mask(pixels), 2 + min(pixels.shape[:2]) // 2000
    if mask is not None:  # JPEG smears a caption's colour over its block
        mask = cv2.erode(mask[::step, ::step].astype(np.uint8), np.ones((17, 17), np.uint8))
    red, green, blue = cv2.split(pixels[::step, ::step])
    chroma = cv2.max(cv2.absdiff(red, green), cv2.absdiff(blue, green))
    darkest, brightest, *_ = cv2.minMaxLoc(green, mask)
    return brightest - darkest > 16 and cv2.minMaxLoc(chroma, mask)[1] <= _GREY_CHROMA_DN


def read_header(path: Path) -> raster.Header:
    """Return what an image file says about its size, without decoding it."""
    with decoding(path):
        if not is_tiff(path):
            return photo_files.read_header(path)
        with closing(TiffPicture(path)) as picture:
            return picture.header()


def upright_size_px(path: Path) -> tuple[int, int]:
    """Return the width and height that `read_rgb` will give, without decoding the image."""
    return read_header(path).upright_size_px


def stored_um_per_px(path: Path) -> float | None:
    """Return the pixel size that a microscope's software wrote into the file, if it wrote one."""
    return square_um_per_px(path, read_header(path).um_per_px)


def square_um_per_px(path: Path, um_per_px: tuple[float, float] | None) -> float | None:
    """Return one size for both directions, or refuse pixels that are far from square."""
    if um_per_px and max(um_per_px) > 1.1 * min(um_per_px):
        raise InputError(
            f"{path}: records pixels of {um_per_px[0]:.3g} by {um_per_px[1]:.3g} um. Resample it "
            "to square ones or, if that record is wrong, give --um-per-px"
        )
    return um_per_px[0] if um_per_px else None


@contextmanager
def decoding(path: Path, otherwise: str = f"damaged, or not a {_KINDS} image") -> Iterator[None]:
    """Turn whatever a decoder raises into an error that names the file and the likely cause."""
    _quieten_decoders()
    try:
        if path.suffix.lower() in _UNREADABLE_SUFFIXES:
            raise InputError(f"{path}: {path.suffix} files cannot be read; export it as TIFF")
        yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        limit = raster.MAX_PIXELS // 10**6
        raise InputError(f"{path}: over the limit of {limit} megapixels") from error
    except Exception as error:  # decoders raise anything at all on a damaged file
        cause = getattr(error, "strerror", None) or otherwise
        if path.is_file() and not path.stat().st_size:
            cause = "damaged: the file is empty"
        raise InputError(f"{path}: {cause}") from error


@cache
def _quieten_decoders() -> None:
    """Keep the libraries' remarks on odd metadata, which show their internals, off the terminal."""
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for library in ("tifffile", "imagecodecs"):
        logging.getLogger(library).addHandler(logging.NullHandler())


def turned_to(pixels: np.ndarray, size_px: tuple[int, int]) -> np.ndarray:
    """Return a photo at this width and height, turned if the phone was held the other way."""
    return pixels if pixels.shape[1::-1] == size_px else np.ascontiguousarray(np.rot90(pixels))


def encode(pixels: np.ndarray, suffix: str, quality: int = 90) -> bytes:
    """Return an RGB or grey image as the bytes of a `.jpg` or `.png` file."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    stored = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, stored, options)[1].tobytes()


def decode(content: bytes) -> np.ndarray:
    """Return the bytes of a `.jpg` or `.png` file as an RGB image."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))
