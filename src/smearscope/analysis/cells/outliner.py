"""Segments the central cell into nucleus and cytoplasm with a small U-Net, the default method."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis.cells.cell import NUCLEUS, central_piece, extent, square
from smearscope.analysis.cells.colour import network_input
from smearscope.analysis.cells.finder import find_leukocytes
from smearscope.analysis.model_files import open_session

INPUT_PX, CLOSE_DIAMETERS = 112, 1.7
_USUAL_SIDE_UM = 32  # of a picture of one cell
_SURE_LOG_ODDS = 5  # summed over two views
SHIPPED = Path(__file__).with_name("outliner.onnx")


class Outliner:
    """Outlines cells with an ONNX network."""

    def __init__(self, onnx: bytes) -> None:
        self._session = open_session(onnx, threads=1)

    def __call__(self, pixels: np.ndarray, white: np.ndarray) -> np.ndarray:
        """Return the central cell's mask, which is all zeros if there is no cell.

        A pass over the whole picture finds the cell, and a pass over a closer crop outlines it. If
        no cell lies in the middle, the nearest leukocyte is taken.
        """
        size_px = np.array(pixels.shape[1::-1])
        mask = self._segment_square(pixels, white, size_px / 2, float(size_px.min()))
        if not mask.any() and len(
            others_px := find_leukocytes(pixels, _USUAL_SIDE_UM / size_px.min())
        ):
            nearest = np.linalg.norm(others_px - size_px / 2, axis=1).argmin()
            mask = self._segment_square(pixels, white, others_px[nearest], float(size_px.min()))
        if not mask.any():
            return mask
        centre_px, diameter_px = extent(mask)
        closer = self._segment_square(
            pixels, white, centre_px, CLOSE_DIAMETERS * max(diameter_px, 8)
        )
        return closer if closer.any() else mask

    def _segment_square(
        self, pixels: np.ndarray, white: np.ndarray, centre_px: np.ndarray, side_px: float
    ) -> np.ndarray:
        planes = network_input(square(pixels, centre_px, side_px, INPUT_PX, white), white)
        both_ways = np.stack([planes, planes[:, ::-1, ::-1]])
        logits = self._session.run(None, {"log_image": both_ways})[0]
        cell, nucleus = logits[0] + logits[1, :, ::-1, ::-1]
        zoom = side_px / INPUT_PX
        warp = np.c_[zoom * np.eye(2), centre_px - 0.5 - zoom * (INPUT_PX - 1) / 2]
        inside, in_nucleus = (
            cv2.warpAffine(plane, warp, pixels.shape[1::-1], borderValue=[-9]) > 0
            for plane in (cell, nucleus)
        )
        mask = central_piece(inside & (cell.max() > _SURE_LOG_ODDS))
        mask[in_nucleus & (mask > 0)] = NUCLEUS
        return mask


@cache
def shipped_outliner() -> Outliner:
    """Return the outliner that comes with Smearscope."""
    return Outliner(SHIPPED.read_bytes())
