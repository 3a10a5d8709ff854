"""Reads JPEG, PNG, HEIC and the other formats in which phones and cameras save one picture."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from smearscope.analysis import raster
from smearscope.analysis.raster import Colours, Header
from smearscope.errors import InputError

# Pillow knows more, and would hand some of those to other programs.
_FORMATS = "JPEG", "PNG", "BMP", "GIF", "WEBP", "AVIF", "HEIF"
_STRIP_ROWS = 256
_WIDE_PRIMARIES, _HDR_TRANSFERS = (9, 11, 12), (16, 18)  # code points of ITU-T H.273


def read_header(path: Path) -> Header:
    """Return a photo's size, orientation and pixel size, without decoding it."""
    with _opened(path) as image:
        dpi = image.info.get("dpi", (0, 0))
        um_per_px = (25400 / float(dpi[0]), 25400 / float(dpi[1])) if min(dpi) > 12700 else None
        return Header(image.size, _orientation(image), um_per_px)


def read_samples(path: Path) -> tuple[np.ndarray, Colours, int]:
    """Return the stored pixels as rows, columns and channels, their meaning and orientation."""
    with _opened(path) as image:
        # A phone's JPEG or HEIC may carry a depth map or a preview, which is no second picture.
        if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
            raise InputError(f"{path}: holds a series of pictures; save them one by one")
        profile, orientation = _profile(path, image), _orientation(image)
        deep = image.format == "PNG" and ";16" in str(image.tile[0].args)
        # Some decoders keep a whole copy of their own.
        copies = 2 if deep or image.format in ("HEIF", "AVIF", "WEBP") else 1
        raster.check_size(path, *image.size, copies * (3 + image.has_transparency_data))
        # Pillow drops the lower 8 of a PNG's 16 bits, and fails on an AVIF of 50 megapixels.
        if image.format in ("PNG", "AVIF"):
            decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.avif_decode
            samples = np.atleast_3d(decode(path.read_bytes()))
            model = "RGB" if samples.shape[2] >= 3 else "L"
        else:
            model = "CMYK" if image.mode == "CMYK" else "RGB"
            samples = _copied(image, "RGBA" if image.has_transparency_data else model)
    has_alpha = samples.shape[2] > raster.CHANNELS[model]
    white = raster.white_level(samples[..., : raster.CHANNELS[model]])
    return samples, Colours(model, has_alpha, profile, white), orientation


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    with path.open("rb") as file:
        if file.read(8)[4:] == b"ftyp":
            _register_heic()
        # Pillow looks each name up in turn, and the last is known only once it is registered.
        formats = _FORMATS if "HEIF" in Image.OPEN else _FORMATS[:-1]
        with Image.open(file, formats=formats) as image:
            yield image


@cache
def _register_heic() -> None:
    import pi_heif  # type: ignore[import-untyped]  # slow to import

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _copied(image: Image.Image, mode: str) -> np.ndarray:
    """Return the pixels, copied in strips so that Pillow makes no whole copies of its own."""
    width, height = image.size
    samples = np.empty((height, width, len(mode)), np.uint8)
    for top in range(0, height, _STRIP_ROWS):
        strip = image.crop((0, top, width, min(top + _STRIP_ROWS, height)))
        samples[top : top + _STRIP_ROWS] = np.asarray(strip.convert(mode))
    return samples


def _orientation(image: Image.Image) -> int:
    return raster.valid_orientation(_exif(image).get(raster.ORIENTATION_TAG))


def _exif(image: Image.Image) -> Image.Exif:
    try:
        return Image.Image.getexif(image)  # PNG's own method would decode the whole picture
    except (SyntaxError, ValueError, OSError):  # viewers show a photo whose EXIF is broken
        return Image.Exif()


def _profile(path: Path, image: Image.Image) -> bytes | None:
    """Return the file's ICC profile, or one for the colour space that it only names."""
    if profile := image.info.get("icc_profile"):
        return profile
    named = image.info.get("nclx_profile", {})
    if named.get("transfer_characteristics") in _HDR_TRANSFERS:
        raise InputError(f"{path}: an HDR photo; take it with HDR off, or export it as JPEG")
    if named.get("color_primaries") in _WIDE_PRIMARIES:
        white, *primaries = (
            [named[f"color_primary_{name}_x"], named[f"color_primary_{name}_y"], 1]
            for name in ("white", "red", "green", "blue")
        )
        return imagecodecs.cms_profile(
            "rgb", whitepoint=white, primaries=np.ravel(primaries).tolist(), gamma=2.2
        )
    exif = _exif(image)
    if ExifTags.IFD.Interop in exif.get_ifd(ExifTags.IFD.Exif):
        adobe = exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
        return imagecodecs.cms_profile("adobergb") if adobe else None
    return None
