"""The histogram and the focus meter that are shown beside a live picture."""

import cv2
import numpy as np

from smearscope.analysis.focus import measure_focus
from smearscope.frozen import Frozen

_BINS = 64
_BLANK, _SHARP = 1e-6, 3e-4  # the ends of the focus level's logarithmic scale


class Meter(Frozen):
    """How bright and how sharp one picture is."""

    histogram: tuple[tuple[int, ...], ...]  # of red, green and blue, from dark to bright
    clipped_share: float  # of the pixels whose green is at the top of the camera's range
    sharpness: float  # has no unit, and compares only pictures of one place
    focus_level: float  # from 0 for a blank picture to about 1 for a sharp smear


def read_meter(pixels: np.ndarray) -> Meter:
    counts = (cv2.calcHist([pixels], [each], None, [_BINS], [0, 256]) for each in range(3))
    histogram = tuple(tuple(each.ravel().astype(int).tolist()) for each in counts)
    sharpness = measure_focus(pixels, binning=1).sharpness
    return Meter(
        histogram=histogram,
        clipped_share=histogram[1][-1] / sum(histogram[1]),
        sharpness=sharpness,
        focus_level=float(np.interp(np.log(sharpness), np.log([_BLANK, _SHARP]), [0, 1])),
    )
