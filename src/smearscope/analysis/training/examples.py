"""Bring training images to the working scale, and turn their labels into marked points."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from smearscope.analysis.bacilli.field import prepared
from smearscope.analysis.bacilli.network import STRIDE_PX, background
from smearscope.analysis.bacilli.stain import local_density, redness

_USUAL_SINGLE = np.array([0.2, 9, 0.2])  # see _measure


class Role(IntEnum):
    """Says what a marked point is, and so what training learns there."""

    SINGLE = 0
    MEMBER = 1  # one bacillus of a clump whose members are all marked
    CLUMP = 2  # a point on a clump of unknown size
    UNSURE = 3  # teaches nothing
    DECOY = 4  # background that is worth showing often
    UNBOXED = 5  # stained like a clump; teaches nothing until the network agrees that it is one
    BODY = 6  # a point along a bacillus whose centre is marked too


@dataclass
class Example:
    """Holds one training image at the working scale, with its marked points."""

    pixels: np.ndarray
    marks: np.ndarray  # x_px, y_px, role
    complete: bool  # every bacillus is marked
    # Rows and columns of the reddest pixels in the boxes of singles.
    stained: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    level: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.level = background(self.pixels)

    def places(self, *roles: Role) -> np.ndarray:
        return places_of(self.marks, *roles)


class TrainingSets(NamedTuple):
    """Holds all the examples that a detector learns from."""

    labelled: list[Example]
    generated: list[Example]
    negatives: list[Example]


def places_of(marks: np.ndarray, *roles: Role) -> np.ndarray:
    """Return the x and y of the marks that have any of the roles."""
    return marks[(marks[:, 2:] == roles).any(axis=1), :2]


def marked(places_px: np.ndarray, role: Role | np.ndarray) -> np.ndarray:
    """Return marks with the given role at the given places."""
    places_px = np.reshape(places_px, (-1, 2))
    return np.c_[places_px, np.broadcast_to(role, len(places_px))].astype(np.float32)


def from_points(
    pixels: np.ndarray,
    um_per_px: float,
    places_px: np.ndarray,
    group_sizes: np.ndarray,
) -> Example:
    """Mark an image whose every body is known, by the size of its group: 0 if not a bacillus."""
    working = prepared(pixels, um_per_px).working
    roles = np.select([group_sizes == 0, group_sizes == 1], [Role.DECOY, Role.SINGLE], Role.MEMBER)
    scale = working.shape[1] / pixels.shape[1]
    return Example(working, marked(places_px * scale, roles), complete=True)


def from_boxes(
    pixels: np.ndarray, um_per_px: float, boxes_px: np.ndarray, labels: list[str]
) -> Example:
    """Mark an image boxed by a person, who may have passed over clumps and some clear rods."""
    working = prepared(pixels, um_per_px).working
    density = local_density(working)
    red = redness(density)
    unboxed, on_singles = np.ones(red.shape, bool), np.zeros(red.shape, bool)
    marks, singles = [marked(np.empty(0), Role.DECOY)], []
    for box, label in zip(boxes_px * working.shape[1] / pixels.shape[1], labels, strict=True):
        x0, y0, x1, y1 = np.rint(np.maximum(box, 0)).astype(int)
        inside = np.zeros_like(red)
        inside[y0 : y1 + 1, x0 : x1 + 1] = red[y0 : y1 + 1, x0 : x1 + 1]
        unboxed[max(y0 - 3, 0) : y1 + 4, max(x0 - 3, 0) : x1 + 4] = False
        stained = inside > max(0.45 * inside.max(), 0.03)
        middle = (box[:2] + box[2:]) / 2
        if label == "single":
            # Boxes are loose, and the stain shows better where the rod's centre is.
            centre = np.argwhere(stained).mean(axis=0)[::-1] + 0.5 if stained.any() else middle
            marks.append(marked((centre + middle) / 2, Role.SINGLE))
            marks.append(marked(grid_points(stained), Role.BODY))
            singles += [_measure(density, red, stained)] if stained.any() else []
            on_singles |= stained
        else:
            role = {"cluster": Role.CLUMP, "unsure": Role.UNSURE}.get(label, Role.DECOY)
            marks += [marked(middle, role), marked(grid_points(stained), role)]
    usual = np.median(singles, axis=0) if singles else _USUAL_SINGLE
    marks.append(marked(grid_points(_heavier_than(usual, density, red * unboxed)), Role.UNBOXED))
    return Example(working, np.concatenate(marks), complete=False, stained=np.argwhere(on_singles))


def _measure(density: np.ndarray, red: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a body's peak redness, total redness and hue: 0 for pure red, 1 for grey."""
    absorbed = density[mask].sum(axis=0)
    return np.array([red[mask].max(), red[mask].sum(), absorbed[0] / max(absorbed[1], 1e-3)])


def _heavier_than(single: np.ndarray, density: np.ndarray, red: np.ndarray) -> np.ndarray:
    """Mask the bodies of a single bacillus's colour that hold more stain than it does."""
    count, bodies, stats, _ = cv2.connectedComponentsWithStats(
        (red > max(0.5 * single[0], 0.06)).astype(np.uint8)
    )
    heavy = np.zeros(count, bool)
    for index in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > 20) + 1:
        x, y, width, height, _ = stats[index]
        near = np.s_[y : y + height, x : x + width]
        peak, total, hue = _measure(density[near], red[near], bodies[near] == index)
        heavy[index] = peak > single[0] and total > 1.2 * single[1] and hue < single[2] + 0.2
    return heavy[bodies.astype(np.intp)]


def grid_points(mask: np.ndarray) -> np.ndarray:
    """Return the centre of each output cell that the mask covers by a quarter or more."""
    share = cv2.blur(mask.astype(np.float32), (STRIDE_PX, STRIDE_PX))
    cells = share[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
    return (np.argwhere(cells >= 0.25)[:, ::-1] + 0.5) * STRIDE_PX
