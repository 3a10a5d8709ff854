"""Turn a picture of an object into the form in which the atlas stores and compares it."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from smearscope.analysis.bacilli.embedding import embed
from smearscope.analysis.cells import describe, segmentation
from smearscope.analysis.cells.classifier import shipped_classifier
from smearscope.analysis.cells.embedding import embedding
from smearscope.analysis.images import decode, encode
from smearscope.errors import InputError
from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case

Kind = Literal["cell", "bacillus"]
CROP_UM: dict[Kind, float] = {"cell": 30, "bacillus": 11}


@dataclass(frozen=True)
class Sample:
    """An object's picture and its measurements.

    They always come from the shipped models, so that all entries can be compared.
    """

    kind: Kind
    picture: bytes  # JPEG
    um_per_px: float
    embedding: np.ndarray
    outline: bytes | None = None  # a PNG mask of the picture
    signature: np.ndarray | None = None


def of_cell(pixels: np.ndarray, um_per_px: float | None) -> Sample:
    """Outline and measure the cell in the middle of a picture."""
    if (cell := segmentation.central_cell(pixels, um_per_px)) is None:
        raise InputError("No cell could be outlined in the middle of this picture.")
    library = np.asarray(shipped_classifier("textons").model.textons)
    return Sample(
        "cell",
        encode(cell.pixels, ".jpg", 95),
        cell.um_per_px,
        embedding(shipped_classifier().features(cell)),
        encode(cell.mask, ".png"),
        describe.signature(cell, library),
    )


def of_object(case: Case, number: int) -> Sample:
    """Measure one object of a stored scan."""
    if (kind := case.rules.atlas_kind) is None:
        raise InputError(f"The atlas holds no {case.rules.noun[1]}.")
    return of_crop(kind, decode(pictures.crop(case, number)), case.manifest.um_per_px)


def of_crop(kind: Kind, pixels: np.ndarray, um_per_px: float) -> Sample:
    """Measure the cell or the bacillus in the middle of a picture."""
    if kind == "cell":
        return of_cell(pixels, um_per_px)
    vector = embed(pixels, um_per_px)
    return Sample("bacillus", encode(pixels, ".jpg", 95), um_per_px, vector)


def with_outline(picture: bytes, outline: bytes | None) -> bytes:
    """Return a JPEG with the outline drawn on it, if there is one."""
    if outline is None:
        return picture
    return encode(
        segmentation.draw_outlines(decode(picture), cv2.extractChannel(decode(outline), 0)), ".jpg"
    )
