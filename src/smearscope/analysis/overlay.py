"""Draws boxes on a field, and cuts crops from it."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

ACCEPTED_RGB = (0, 150, 60)
DOUBTFUL_RGB = (255, 170, 0)


def draw_boxes(pixels: np.ndarray, boxes: Iterable[tuple[Sequence[float], bool]]) -> np.ndarray:
    """Draw each box onto `pixels`, and return them: green if accepted, otherwise amber."""
    for box_px, accepted in boxes:
        x0, y0, x1, y1 = map(round, box_px)
        colour = ACCEPTED_RGB if accepted else DOUBTFUL_RGB
        cv2.rectangle(pixels, (x0, y0), (x1, y1), colour, max(round(max(pixels.shape) / 600), 1))
    return pixels


def crop(
    pixels: np.ndarray, x_px: float, y_px: float, side_px: int, fill: np.ndarray | int = 200
) -> np.ndarray:
    """Return a square of pixels centred on a point, with `fill` beyond the frame's edges."""
    left, top = round(x_px - side_px / 2), round(y_px - side_px / 2)
    part = pixels[max(top, 0) : max(top + side_px, 0), max(left, 0) : max(left + side_px, 0)]
    square = np.full((side_px, side_px, 3), fill, np.uint8)
    square[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return square
