"""Outlines the central cell of an image by any of the methods, and crops it for a classifier."""

from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis import texture
from smearscope.analysis.cells.cell import (
    NUCLEUS,
    USUAL_UM_PER_PX,
    VIEW_PX,
    Cell,
    crop_cell,
    square,
)
from smearscope.analysis.cells.colour import white_of
from smearscope.analysis.cells.methods import Segmentation
from smearscope.analysis.cells.outliner import shipped_outliner
from smearscope.analysis.images import loaded
from smearscope.analysis.smear_mask import smear_mask

MASK_LEVELS = np.array([0, 128, 255], np.uint8)  # background, cytoplasm and nucleus in files
_ENOUGH_SIDE_PX = 1000
_TISSUE_SQUARES = 3  # along the shorter side


def segment(pixels: np.ndarray, method: Segmentation = "network") -> np.ndarray:
    """Return a mask of the central cell. A large photo is outlined on a smaller copy."""
    if (factor := min(pixels.shape[:2]) // _ENOUGH_SIDE_PX) > 1:
        mask = segment(texture.shrink(pixels, factor), method)
        return cv2.resize(mask, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    if method == "network":
        return shipped_outliner()(pixels, white_of(pixels))
    from smearscope.analysis.cells import classical  # slow to import

    return (classical.by_snake if method == "snake" else classical.by_watershed)(
        pixels, white_of(pixels)
    )


def central_cell(pixels: np.ndarray, um_per_px: float | None = None) -> Cell | None:
    """Return the cell in the middle of an image, or None if there is none."""
    mask = segment(pixels)
    cell = (
        crop_cell(pixels, mask, white_of(pixels), um_per_px or USUAL_UM_PER_PX)
        if mask.any()
        else None
    )
    return cell if cell and cell.mask.any() else None


def cells_in(file: Path, tissue: bool, um_per_px: float | None) -> list[Cell]:
    """Return an image file's central cell or, for tissue, squares that cover the image."""
    with loaded(file) as pixels:
        pixels = blank_outside_smear(pixels)
        if tissue:
            return _squares(pixels, um_per_px)
        return list(filter(None, [central_cell(pixels, um_per_px)]))


def blank_outside_smear(pixels: np.ndarray) -> np.ndarray:
    """Paint any eyepiece's surround and any caption as clear glass, and return the image."""
    if (mask := smear_mask(pixels)) is not None:
        np.copyto(pixels, (white_of(pixels, mask) - 1).astype(np.uint8), where=~mask[..., None])
    return pixels


def _squares(pixels: np.ndarray, um_per_px: float | None = None) -> list[Cell]:
    """Cut a field of tissue into squares, in which the darker pixels are marked as nuclei."""
    size_px, white, cells = np.array(pixels.shape[1::-1]), white_of(pixels), []
    side_px = 1.5 * size_px.min() / _TISSUE_SQUARES
    counts = np.rint(size_px / size_px.min() * _TISSUE_SQUARES).astype(int).clip(1, 6)
    for place in np.ndindex(*counts):
        centre_px = side_px / 2 + (size_px - side_px) * place / (counts - 1)
        view = square(pixels, centre_px, side_px, VIEW_PX, white)
        darker_part = cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU
        mask = 1 + cv2.threshold(view[..., 0], 0, NUCLEUS - 1, darker_part)[1]
        cells.append(Cell(view, mask, white, (um_per_px or USUAL_UM_PER_PX) * side_px / VIEW_PX))
    return cells


def draw_outlines(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the picture at twice the size, with the cell ringed green and its nucleus yellow."""
    picture = cv2.resize(pixels, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    for least, colour in ((1, (0, 170, 70)), (NUCLEUS, (255, 220, 0))):
        inside = cv2.resize((mask >= least).astype(np.float32), None, fx=2, fy=2) > 0.5
        rings = cv2.findContours(inside.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, rings, -1, colour, 1, cv2.LINE_AA)
    return picture
