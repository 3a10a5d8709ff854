"""Reads the main picture of a TIFF file, with its pixel size and the meaning of its colours."""

import math
import unicodedata
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from smearscope.analysis import raster
from smearscope.analysis.input_warnings import listed, warn
from smearscope.analysis.raster import Colours, Header
from smearscope.errors import InputError

_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_UNIT_UM = {"pm": 1e-6, "å": 1e-4, "nm": 1e-3, "μm": 1, "um": 1, "micron": 1, "mm": 1e3}
_UNIT_UM |= {"cm": 1e4, "m": 1e6, "in": 25400, "inch": 25400, "inche": 25400}
_UNIT_UM |= {"nanom": 1e-3, "microm": 1, "millim": 1e3, "centim": 1e4}
# A coarser resolution tag is a printer's or a scanner's dpi, and not a measurement.
_FINEST_UM, _COARSEST_TAG_UM, _COARSEST_UM = 0.01, 2, 20
_TAG_UNIT_UM: dict[int, int] = {RESUNIT.INCH: 25400, RESUNIT.CENTIMETER: 10000}
_MODELS: dict[int, str] = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.YCBCR: "YCbCr",
}
_GREY = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE
_OME_COLOURS = {0xFF0000: "red", 0x00FF00: "green", 0x0000FF: "blue"}
_SERIES_WORDS = {"Z": "focal planes", "T": "time points", "C": "channels", "S": "channels"}


def is_tiff(path: Path) -> bool:
    """Tell whether a file starts as a TIFF or BigTIFF file does."""
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


class TiffPicture:
    """Opens the largest picture among a file's own pages. Close it after use.

    Micro-Manager and OME describe all of a slide's positions in each of their files, and tifffile
    would follow that description into the others.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.file = tifffile.TiffFile(path, is_mmstack=False, is_ndtiff=False, _multifile=False)
        try:
            self.series = max(self.file.series, key=lambda each: _area_px(each.keyframe))
            self.page = self.series.keyframe
            self._ome = self._ome_pixels()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the file."""
        self.file.close()

    def header(self) -> Header:
        """Return the picture's size, orientation and pixel size."""
        orientation = raster.valid_orientation(self.page.tags.valueof(raster.ORIENTATION_TAG))
        return Header((self.page.imagewidth, self.page.imagelength), orientation, self._um_per_px())

    def check_is_one_picture(self) -> None:
        """Refuse a stack or several positions, and name any smaller picture that is not read."""
        for axis, size in (beyond := self._beyond_rows_and_columns()):
            in_ome = axis in "IQ" and [self._ome.get(f"Size{n}") for n in "CZT"] == ["3", "1", "1"]
            colours = size <= 5 if axis == "S" else size == 3 and (axis == "C" or in_ome)
            if len(beyond) > 1 or not colours:
                raise InputError(
                    f"{self._path}: holds a stack of {size} {_SERIES_WORDS.get(axis, 'pictures')}; "
                    "save each picture in a file of its own, in red, green and blue"
                )
        others = [each for each in self.file.series if each is not self.series]
        others = [each for each in others if not each.keyframe.is_reduced]
        if peers := [each for each in others if 2 * _area_px(each.keyframe) > _area_px(self.page)]:
            raise InputError(
                f"{self._path}: holds {len(peers) + 1} pictures or positions; save each in a "
                "file of its own"
            )
        if others:
            names = [each.name or "x".join(map(str, each.shape[:2])) for each in others]
            warn(f"{self._path}: read its largest picture, and left out {listed(names)}.")

    def read_samples(self) -> tuple[np.ndarray, Colours, int]:
        """Return the stored pixels as rows, columns and channels, their meaning and orientation."""
        self.check_is_one_picture()
        header, area_px = self.header(), _area_px(self.page)
        for size_px in (header.size_px, (self.page.tilewidth, self.page.tilelength)):
            raster.check_size(self._path, *size_px, max(self.series.nbytes // area_px, 1))
        if not all(self.series.pages):
            raise EOFError  # tifffile would give black for a missing page
        samples = np.moveaxis(
            self.series.asarray(), list(map(self.series.axes.index, "YX")), (0, 1)
        )
        samples = samples.reshape(*samples.shape[:2], -1)
        if self.page.photometric == PHOTOMETRIC.PALETTE and samples.shape[2] == 1:
            table = np.asarray(self.page.colormap).T
            samples = (table >> 8 if table.max() > 255 else table).astype(np.uint8)[samples[..., 0]]
            return samples, Colours(profile=self.page.iccprofile), header.orientation
        colours = self.colours(samples)
        if self.page.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples if samples.dtype == bool else int(colours.white) - samples
        if (order := self.channel_order()) != [0, 1, 2]:
            samples = samples[..., order]
        return samples, colours, header.orientation

    def colours(self, samples: np.ndarray) -> Colours:
        """Return what the numbers mean, given some of them as rows, columns and channels."""
        page, count = self.page, samples.shape[2]
        model = _MODELS.get(page.photometric, "L" if count < 3 else "RGB")
        if model == "YCbCr" and page.compression in (6, 7, 33003, 33005, 34712):
            model = "RGB"  # as JPEG's decoders give it
        known = page.photometric in (*_MODELS, *_GREY, PHOTOMETRIC.RGB)
        if not known or count < raster.CHANNELS[model] or (model == "LAB" and samples.itemsize > 1):
            raise InputError(f"{self._path}: raw, or in a rare colour model; export it as RGB")
        alphas = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
        has_alpha = count > raster.CHANNELS[model] and any(
            x in alphas for x in page.extrasamples[:1]
        )
        white = raster.white_level(samples[..., : raster.CHANNELS[model]], self._stated_bits())
        return Colours(model, has_alpha, page.iccprofile, white)

    def channel_order(self) -> list[int]:
        """Return which channels are red, green and blue, where the file labels them."""
        names = [str(each.get("Name")).casefold() for each in self._ome.iterfind("{*}Channel")]
        colours = [
            _OME_COLOURS.get(int(each.get("Color", -1)) >> 8 & 0xFFFFFF)
            for each in self._ome.iterfind("{*}Channel")
        ]
        tables = np.array((self.file.imagej_metadata or {}).get("LUTs", []))
        shown = (
            [("red", "green", "blue")[n] for n in tables[..., -1].argmax(1)]
            if tables.ndim == 3
            else []
        )
        for labels in (colours, shown, names):
            if len(labels) == 3 and set(labels) == {"red", "green", "blue"}:
                return [labels.index(name) for name in ("red", "green", "blue")]
        return [0, 1, 2]

    def _beyond_rows_and_columns(self) -> list[tuple[str, int]]:
        pairs = zip(self.series.axes, self.series.shape, strict=True)
        return [(axis, size) for axis, size in pairs if size > 1 and axis not in "YX"]

    def _ome_pixels(self) -> Element:
        """Return the OME description of this picture, or an empty one."""
        root = fromstring(self.file.ome_metadata or "<OME/>")
        described = root.findall("{*}Image/{*}Pixels")
        for pixels in described:
            for data in pixels.iterfind("{*}TiffData"):
                link = data.find("{*}UUID")
                here = link is None or link.text == root.get("UUID", "")
                here = here or (link is not None and link.get("FileName") == self._path.name)
                if here and int(data.get("IFD", 0)) == self.page.index:
                    return pixels
        # A renamed file cannot tell which position it is, which is no matter if all are alike.
        alike = len({str(sorted((each.attrib | {"ID": ""}).items())) for each in described}) == 1
        return described[0] if alike else Element("Pixels")

    def _micro_manager(self) -> dict[str, Any]:
        return self.page.tags.valueof("MicroManagerMetadata") or {}

    def _stated_bits(self) -> int:
        stated = (
            self._ome.get("SignificantBits"),
            self._micro_manager().get("BitDepth"),
            int(np.max(self.page.tags.valueof("MaxSampleValue", 0))).bit_length(),
            np.max(self.page.bitspersample),
        )
        bits = [int(each) for each in stated if each]
        return min(each for each in bits if each >= min(bits[-1], 8))

    def _um_per_px(self) -> tuple[float, float] | None:
        ome = [
            float(self._ome.get(f"PhysicalSize{axis}", 0))
            * _unit_um(self._ome.get(f"PhysicalSize{axis}Unit", "µm"))
            for axis in "XY"
        ]
        measured = [float(self._micro_manager().get("PixelSizeUm", 0))] * 2
        per_unit = np.array([each or math.inf for each in self.page.resolution])
        imagej_um = _unit_um(str((self.file.imagej_metadata or {}).get("unit", "")))
        tag_um = _TAG_UNIT_UM.get(self.page.resolutionunit, 0)
        for (across, down), coarsest in (
            (ome, _COARSEST_UM),
            (measured, _COARSEST_UM),
            (imagej_um / per_unit, _COARSEST_UM),
            (tag_um / per_unit, _COARSEST_TAG_UM),
        ):
            if _FINEST_UM <= across <= coarsest:
                return float(across), float(down if _FINEST_UM <= down <= coarsest else across)
        return None


def _unit_um(name: str) -> float:
    """Return a unit's length, however it is spelt, or 0 if it is no length."""
    name = unicodedata.normalize("NFKC", name).casefold().strip().replace("â", "")
    name = name.replace("\\u00b5", "μ").replace("\\u03bc", "μ").removesuffix("s")
    return _UNIT_UM.get(name.removesuffix("eter").removesuffix("etre"), 0)


def _area_px(page: tifffile.TiffPage) -> int:
    return page.imagewidth * page.imagelength
