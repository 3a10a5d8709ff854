"""Crops one cell from its image, at a size that does not depend on the camera."""

from dataclasses import dataclass

import cv2
import numpy as np

CYTOPLASM, NUCLEUS = 1, 2  # in masks
VIEW_PX, VIEW_DIAMETERS = 160, 2.2
USUAL_UM_PER_PX = 0.1  # assumed where an image's own is not known


@dataclass(frozen=True)
class Cell:
    """A picture of one cell, with a mask of its `CYTOPLASM` and `NUCLEUS`."""

    pixels: np.ndarray
    mask: np.ndarray
    white: np.ndarray  # the RGB colour of clear glass in the picture
    um_per_px: float


def square(
    image: np.ndarray,
    centre_px: np.ndarray,
    side_px: float,
    out_px: int,
    fill: np.ndarray | None = None,
    turn: np.ndarray | None = None,
) -> np.ndarray:
    """Return a square crop, resampled to `out_px` and transformed by the matrix `turn`.

    A picture needs `fill`, the colour to use beyond its edges. Without `fill`, the image is treated
    as a mask, and its values are not interpolated.
    """
    zoom, flags = side_px / out_px, cv2.INTER_NEAREST if fill is None else cv2.INTER_LINEAR
    if fill is not None and zoom > 1.4:  # or the warp would skip pixels
        low = np.maximum(centre_px - side_px, 0).astype(int)
        near = image[
            low[1] : int(centre_px[1] + side_px) + 1, low[0] : int(centre_px[0] + side_px) + 1
        ]
        image, centre_px = cv2.GaussianBlur(near, (0, 0), 0.35 * zoom), centre_px - low
    matrix = zoom * (np.eye(2) if turn is None else turn)
    warp = np.c_[matrix, centre_px - 0.5 - matrix @ np.full(2, (out_px - 1) / 2)]
    border = [0] if fill is None else fill.tolist()
    return cv2.warpAffine(
        image, warp, (out_px, out_px), flags=flags | cv2.WARP_INVERSE_MAP, borderValue=border
    )


def extent(mask: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre and the equivalent diameter of a mask that is not empty."""
    moments = cv2.moments(mask, binaryImage=True)
    centre_px = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    return centre_px, float(2 * np.sqrt(moments["m00"] / np.pi))


def crop_cell(pixels: np.ndarray, mask: np.ndarray, white: np.ndarray, um_per_px: float) -> Cell:
    """Return the masked cell, centred and scaled so that every cell has the same diameter."""
    centre_px, diameter_px = extent(mask)
    view = centre_px, VIEW_DIAMETERS * diameter_px, VIEW_PX
    return Cell(
        square(pixels, *view, white), square(mask, *view), white, um_per_px * view[1] / VIEW_PX
    )


def outer_outline(mask: np.ndarray) -> np.ndarray:
    """Return the outline of a mask's largest piece, as rows of x and y."""
    outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    return max(outlines, key=cv2.contourArea)[:, 0]


def filled(outline: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask that is 1 inside an outline."""
    return cv2.fillPoly(np.zeros(shape[:2], np.uint8), [np.rint(outline).astype(np.int32)], [1])


def central_piece(mask: np.ndarray) -> np.ndarray:
    """Return the piece of a mask that most fills the middle, with its holes filled.

    A large piece wins over a speck that is nearer the middle.
    """
    count, pieces = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    if count == 1:
        return np.zeros(mask.shape, np.uint8)
    rows, columns = (np.exp(-0.5 * (np.linspace(-1, 1, side) / 0.3) ** 2) for side in mask.shape)
    weights = np.bincount(np.asarray(pieces, np.intp).ravel(), np.outer(rows, columns).ravel())
    return filled(outer_outline(pieces == 1 + weights[1:].argmax()), mask.shape)
