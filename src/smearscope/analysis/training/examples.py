"""Training images at the working scale, with their labels as marked points."""

from dataclasses import dataclass, field
from enum import IntEnum

import cv2
import numpy as np

from smearscope.analysis.bacilli.field import prepared
from smearscope.analysis.bacilli.network import STRIDE_PX, background
from smearscope.analysis.bacilli.stain import local_density, redness

_SPRITE_PX = 48
_USUAL_SINGLE = np.array([0.2, 9, 0.2])  # see _measure


class Role(IntEnum):
    SINGLE = 0
    MEMBER = 1  # one bacillus of a clump whose members are all marked
    CLUMP = 2  # a point on a clump of unknown size
    UNSURE = 3  # teaches nothing
    DECOY = 4  # background that is worth showing often
    UNBOXED = 5  # stained like a clump; teaches nothing until the network agrees that it is one
    BODY = 6  # a point along a bacillus whose centre is marked too


@dataclass
class Example:
    pixels: np.ndarray
    marks: np.ndarray  # x_px, y_px, role
    complete: bool  # every bacillus is marked
    faint: bool = False  # can be laid over another example
    rods: list[np.ndarray] = field(default_factory=list)  # optical density of marked singles
    # Rows and columns of the reddest pixels in the boxes of singles.
    stained: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))
    level: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.level = background(self.pixels)

    def places(self, *roles: Role) -> np.ndarray:
        return places_of(self.marks, *roles)


def places_of(marks: np.ndarray, *roles: Role) -> np.ndarray:
    return marks[(marks[:, 2:] == roles).any(axis=1), :2]


def marked(places_px: np.ndarray, role: Role | np.ndarray) -> np.ndarray:
    places_px = np.reshape(places_px, (-1, 2))
    return np.c_[places_px, np.broadcast_to(role, len(places_px))].astype(np.float32)


def from_points(
    pixels: np.ndarray,
    um_per_px: float,
    places_px: np.ndarray,
    group_sizes: np.ndarray,
    faint: bool,
) -> Example:
    """An image whose every body is known: 0 is no bacillus, 1 a single, more a clump's member."""
    working = prepared(pixels, um_per_px).working
    roles = np.select([group_sizes == 0, group_sizes == 1], [Role.DECOY, Role.SINGLE], Role.MEMBER)
    scale = working.shape[1] / pixels.shape[1]
    return Example(working, marked(places_px * scale, roles), complete=True, faint=faint)


def from_boxes(
    pixels: np.ndarray, um_per_px: float, boxes_px: np.ndarray, labels: list[str]
) -> Example:
    """An image boxed by a person, who may have passed over clumps and some clear rods."""
    working = prepared(pixels, um_per_px).working
    density = local_density(working)
    red = redness(density)
    unboxed, on_singles = np.ones(red.shape, bool), np.zeros(red.shape, bool)
    marks, rods, singles = [marked(np.empty(0), Role.DECOY)], [], []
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
            rods += _cut_rod(density, stained, centre)
        else:
            role = {"cluster": Role.CLUMP, "unsure": Role.UNSURE}.get(label, Role.DECOY)
            marks += [marked(middle, role), marked(grid_points(stained), role)]
    usual = np.median(singles, axis=0) if singles else _USUAL_SINGLE
    marks.append(marked(grid_points(_heavier_than(usual, density, red * unboxed)), Role.UNBOXED))
    return Example(
        working, np.concatenate(marks), complete=False, rods=rods, stained=np.argwhere(on_singles)
    )


def _measure(density: np.ndarray, red: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A body's peak redness, its total redness, and its hue: 0 for pure red, 1 for grey."""
    absorbed = density[mask].sum(axis=0)
    return np.array([red[mask].max(), red[mask].sum(), absorbed[0] / max(absorbed[1], 1e-3)])


def _heavier_than(single: np.ndarray, density: np.ndarray, red: np.ndarray) -> np.ndarray:
    """Bodies of a single bacillus's colour that hold more stain than it does."""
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
    """The centre of each output cell that the mask covers by a quarter or more."""
    share = cv2.blur(mask.astype(np.float32), (STRIDE_PX, STRIDE_PX))
    cells = share[STRIDE_PX // 2 :: STRIDE_PX, STRIDE_PX // 2 :: STRIDE_PX]
    return (np.argwhere(cells >= 0.25)[:, ::-1] + 0.5) * STRIDE_PX


def _cut_rod(density: np.ndarray, stained: np.ndarray, centre_px: np.ndarray) -> list[np.ndarray]:
    """The rod alone, centred and lying along x, unless it cannot be cut out cleanly."""
    points = np.argwhere(stained)[:, ::-1]
    if len(points) < 20:
        return []
    spread, axes = np.linalg.eigh(np.cov(points.T))
    if spread[1] < 4 * spread[0] or spread[0] > 5 or density[stained][:, 1].mean() < 0.12:
        return []
    outline = cv2.dilate(stained.astype(np.float32), np.ones((3, 3), np.uint8))
    rod = np.maximum(density, 0) * cv2.GaussianBlur(outline, (0, 0), 1)[..., None]
    turn = axes[:, ::-1]
    warp = np.c_[turn, centre_px - 0.5 - turn @ np.full(2, (_SPRITE_PX - 1) / 2)]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return [cv2.warpAffine(rod, warp, (_SPRITE_PX, _SPRITE_PX), flags=flags)]
