"""Recognise a raw camera's colour mosaic, and balance a picture's white."""

from typing import cast

import cv2
import numpy as np

from smearscope.scope.setup.draft import BayerOrder

_COARSE_PX = (64, 48)
_LEAST_COLOUR = 0.015  # the mean relative difference between two sites of a mosaic
_MOST_GAIN = 3.9


def find_bayer_order(raw: np.ndarray) -> BayerOrder | None:
    """Return the colours of a raw frame's top left four pixels, or None if it shows no mosaic.

    The two green sites are those that agree. Red is told from blue by the counterstain, blue or
    green, which absorbs more red light. So that part is right only when a smear is in view.
    """
    sites = [np.log(_coarse(raw[row::2, column::2]) + 1) for row in range(2) for column in range(2)]

    def difference(first: int, second: int) -> float:
        return float(np.abs(sites[first] - sites[second]).mean())

    green, others = sorted([(0, 3), (1, 2)], key=lambda pair: difference(*pair))
    if max(difference(green[0], other) for other in others) < _LEAST_COLOUR:
        return None
    red = max(others, key=lambda site: float(sites[site].std()))
    return cast(BayerOrder, "".join("G" if s in green else "RB"[s != red] for s in range(4)))


def swap_red_and_blue(order: BayerOrder) -> BayerOrder:
    return cast(BayerOrder, order.translate(str.maketrans("RB", "BR")))


def white_balance(pixels: np.ndarray) -> tuple[float, float, float]:
    """Return the gains of red, green and blue that make the brightest part of a picture white."""
    colours = _coarse(pixels).reshape(-1, 3)
    brightness = colours.sum(axis=1)
    white = np.maximum(colours[brightness >= np.quantile(brightness, 0.98)].mean(axis=0), 1)
    red, green, blue = np.minimum(white.max() / white, _MOST_GAIN).tolist()
    return red, green, blue


def _coarse(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels.astype(np.float32), _COARSE_PX, interpolation=cv2.INTER_AREA)
