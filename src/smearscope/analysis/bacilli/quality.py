"""Judge which parts of a field could show a bacillus, and what is wrong with the rest."""

from dataclasses import dataclass
from typing import Literal, get_args

import cv2
import numpy as np

from smearscope.analysis import edges, texture
from smearscope.analysis.bacilli.network import STRIDE_PX
from smearscope.analysis.bacilli.plausibility import (
    DARK_FIELD,
    DARKEST_RED_DN,
    NO_COLOUR,
    NO_RED,
    Appearance,
)
from smearscope.analysis.smear_mask import copy_nearest, resize_mask

Fault = Literal["empty", "too thick", "saturated", "wrong colour", "out of focus", "dark field"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
NOT_SMEAR = len(FAULTS) + 1  # the code of a place that lies outside the smear mask
_FOREIGN_FAULTS: dict[str, Fault] = {
    DARK_FIELD: "dark field",
    NO_RED: "too thick",
    NO_COLOUR: "wrong colour",
}
_BLOCK_CELLS = 20  # about 15 um
_GLASS_DN = 225
_EDGE_BLOCK_PX, _LEAST_STEEPNESS = 256, 0.32  # where about half of all bacilli are lost
_CARPET_BACILLI = 4  # in one block


@dataclass(frozen=True)
class Quality:
    """Says for each part of a field whether it is readable, or what its fault is."""

    # A grid over the frame: 0 where readable, `NOT_SMEAR`, or 1 + an index into `FAULTS`.
    faults: np.ndarray
    foreign: str | None = None  # what kind of picture it is, if nothing in it may be counted

    @property
    def fault(self) -> Fault | None:
        """Return the commonest fault of a field that is mostly unreadable, or else None."""
        shares = self.shares()
        mostly_readable = 2 * shares[None] >= sum(shares.values())
        return None if mostly_readable else max(FAULTS, key=shares.__getitem__)

    @property
    def readable_share(self) -> float:
        """Return the share of the frame that counts as area read."""
        return 0 if self.fault else float(np.mean(self.faults == 0))

    def shares(self) -> dict[Fault | None, float]:
        """Return the share of the frame that has each fault, and that has none."""
        counts = np.bincount(self.faults.ravel(), minlength=NOT_SMEAR)[:NOT_SMEAR]
        return dict(zip((None, *FAULTS), (counts / self.faults.size).tolist(), strict=True))

    def is_readable(self, x_share: float, y_share: float) -> bool:
        """Tell whether a point is readable. It is given as shares of the width and height."""
        return not self.fault and not self._code_at(x_share, y_share)

    def fault_at(self, x_share: float, y_share: float) -> Fault | None:
        """Return what is wrong at one point, whatever the rest of the field is like."""
        code = self._code_at(x_share, y_share)
        return FAULTS[code - 1] if 0 < code < NOT_SMEAR else None

    def _code_at(self, x_share: float, y_share: float) -> int:
        last = np.subtract(self.faults.shape, 1)
        row, column = np.clip(np.multiply((y_share, x_share), self.faults.shape), 0, last)
        return int(self.faults[int(row), int(column)])


def assess(
    working: np.ndarray,
    bacilli_per_cell: np.ndarray,
    check_focus: bool = False,
    mask: np.ndarray | None = None,
) -> Quality:
    """Judge a field at the network's working scale, given its density of bacilli.

    A scan measures focus as it goes, and only images from elsewhere need `check_focus`. `mask`
    is the frame's `smear_mask`, and `working` must then have been through `fill_outside`.
    """
    if mask is None:
        return _by_blocks(working, bacilli_per_cell, check_focus, None)
    # Only the smear's own rectangle is judged, so the width of the surround changes nothing.
    inside = resize_mask(mask, bacilli_per_cell.shape)
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    faults = np.full(inside.shape, NOT_SMEAR, np.uint8)
    if not inside.any():
        return Quality(faults)
    cells = np.s_[top : top + height, left : left + width]
    part = working[tuple(slice(each.start * STRIDE_PX, each.stop * STRIDE_PX) for each in cells)]
    judged = _by_blocks(part, bacilli_per_cell[cells], check_focus, inside[cells])
    spread = cv2.resize(judged.faults, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
    faults[cells] = np.where(inside[cells], spread, NOT_SMEAR)
    return Quality(faults, judged.foreign)


def _by_blocks(
    working: np.ndarray, bacilli_per_cell: np.ndarray, check_focus: bool, mask: np.ndarray | None
) -> Quality:
    colour = texture.shrink(working, STRIDE_PX)
    grid = [max(round(side / _BLOCK_CELLS), 1) for side in colour.shape[1::-1]]

    def means(plane: np.ndarray) -> np.ndarray:
        return cv2.resize(plane.astype(np.float32, copy=False), grid, interpolation=cv2.INTER_AREA)

    def blocks(plane: np.ndarray) -> np.ndarray:
        if mask is None:
            return means(plane)
        smear = resize_mask(mask, plane.shape)
        share = means(smear)
        return copy_nearest(means(plane * smear) / np.maximum(share, 1e-6), share > 0.25)

    seen = Appearance(colour, None if mask is None else resize_mask(mask, colour.shape), blocks)
    if foreign := seen.foreign():
        return Quality(np.full(grid[::-1], _code(_FOREIGN_FAULTS[foreign]), np.uint8), foreign)
    red_power, green_power = seen.power
    # Clear gaps between cells are part of a smear; only wider stretches of glass are not.
    textured = (np.maximum(red_power, green_power) > texture.SMEAR_CONTRAST**2).astype(np.float32)
    empty = cv2.blur(textured, (3, 3), borderType=cv2.BORDER_REPLICATE) < 0.4
    thick = blocks(colour[..., 0] < DARKEST_RED_DN) > 0.5
    bacilli = blocks(bacilli_per_cell) * _BLOCK_CELLS**2
    # A crowd of bacilli is red too.
    crowded = cv2.blur(bacilli, (3, 3)) > _CARPET_BACILLI / 2
    found: dict[Fault, np.ndarray] = {
        "too thick": thick,
        "saturated": blocks(colour[..., 1] >= 254) > 0.8,
        "empty": empty,
        "wrong colour": (seen.too_red & ~crowded) | seen.haematoxylin,
    }
    faults = np.select(list(found.values()), list(map(_code, found)), 0).astype(np.uint8)
    if check_focus:
        steepness = edges.steepness(cv2.extractChannel(working, 1), _EDGE_BLOCK_PX, mask)
        blurred = cv2.resize(cv2.medianBlur(steepness, 3), grid) < _LEAST_STEEPNESS
        # Bare glass has no edges either, and is told from a blur by its brightness.
        glass = empty & (blocks(colour.min(axis=2)) > _GLASS_DN)
        faults[blurred & ~thick & ~glass] = _code("out of focus")
    faults[bacilli > _CARPET_BACILLI] = 0
    return Quality(faults)


def _code(fault: Fault) -> int:
    return FAULTS.index(fault) + 1
