"""Which parts of a field could show a bacillus, and what is wrong with the rest."""

from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np

from smearscope.analysis import edges, texture
from smearscope.analysis.bacilli.network import STRIDE_PX

Fault = Literal["empty", "too thick", "saturated", "wrong colour", "out of focus"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
_BLOCK_CELLS = 20  # about 15 um
_DARKEST_RED_DN = 50  # below it a red rod is as black as its background
_GLASS_DN = 225
_REDDEST = 1.25  # green over red absorbance: 0.5 for methylene blue, over 3 for fuchsin
_EDGE_BLOCK_PX, _LEAST_STEEPNESS = 256, 0.32  # where about half of all bacilli are lost
_CARPET_BACILLI = 4  # in one block


@dataclass(frozen=True)
class Quality:
    faults: np.ndarray  # per block: 0 where readable, otherwise 1 + an index into `FAULTS`

    @property
    def fault(self) -> Fault | None:
        """The commonest fault of a field that is mostly unreadable."""
        shares = self.shares()
        return None if shares[None] >= 0.5 else max(FAULTS, key=shares.__getitem__)

    @property
    def readable_share(self) -> float:
        return 0 if self.fault else float(np.mean(self.faults == 0))

    def shares(self) -> dict[Fault | None, float]:
        counts = np.bincount(self.faults.ravel(), minlength=len(FAULTS) + 1)
        return dict(zip((None, *FAULTS), (counts / counts.sum()).tolist(), strict=True))

    def is_readable(self, x_share: float, y_share: float) -> bool:
        """At a point given as shares of the field's width and height."""
        last = np.subtract(self.faults.shape, 1)
        row, column = np.clip(np.multiply((y_share, x_share), self.faults.shape), 0, last)
        return not self.fault and not self.faults[int(row), int(column)]


def assess(working: np.ndarray, bacilli_per_cell: np.ndarray, check_focus: bool = False) -> Quality:
    """Judge a field at the network's working scale, given its density of bacilli.

    A scan measures focus as it goes, and only images from elsewhere need `check_focus`.
    """
    colour = texture.shrink(working, STRIDE_PX)
    grid = [max(round(side / _BLOCK_CELLS), 1) for side in colour.shape[1::-1]]

    def blocks(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane.astype(np.float32), grid, interpolation=cv2.INTER_AREA)

    red, green, _ = cv2.split(texture.detail(colour))
    red_power, green_power = (blocks(texture.power(plane, 1)) for plane in (red, green))
    # Clear gaps between cells are part of a smear; only wider stretches of glass are not.
    textured = (np.maximum(red_power, green_power) > texture.SMEAR_CONTRAST**2).astype(np.float32)
    empty = cv2.blur(textured, (3, 3), borderType=cv2.BORDER_REPLICATE) < 0.4
    # Texture shows the dyes' colour without knowing the lamp's.
    too_red = (green_power > _REDDEST**2 * red_power) & (textured > 0)
    too_red = cv2.blur(too_red.astype(np.float32), (3, 3), borderType=cv2.BORDER_REPLICATE) > 0.5
    thick = blocks(colour[..., 0] < _DARKEST_RED_DN) > 0.5
    saturated = blocks(colour[..., 1] >= 254) > 0.8
    faults = np.select([thick, saturated, empty, too_red], [2, 3, 1, 4], 0)
    if check_focus:
        steepness = edges.steepness(cv2.extractChannel(working, 1), _EDGE_BLOCK_PX)
        blurred = cv2.resize(cv2.medianBlur(steepness, 3), grid) < _LEAST_STEEPNESS
        # Bare glass has no edges either, and is told from a blur by its brightness.
        glass = empty & (blocks(colour.min(axis=2)) > _GLASS_DN)
        faults[blurred & ~thick & ~glass] = 5
    bacilli = blocks(bacilli_per_cell) * _BLOCK_CELLS**2
    crowded = cv2.blur(bacilli, (3, 3)) > _CARPET_BACILLI / 8
    faults[(bacilli > _CARPET_BACILLI) | (crowded & (faults == 4))] = 0
    return Quality(faults)
