"""Count clumps of known size, which are composited from real single bacilli."""

import cv2
import numpy as np

from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX, to_working_scale
from smearscope.analysis.bacilli.stain import local_density, redness

_DENSEST = 3.0  # stray light limits how dark a pile of rods can look
_ROD_PX = 48


def clump_counts(detector, images, size, clumps=120):
    """Return the bacilli counted in each clump of `size` rods, pasted on clear parts of images."""
    rng, counts = np.random.default_rng(size), []
    fields = [to_working_scale(each.pixels(), each.um_per_px) for each in images]
    rods = [rod for each in zip(images, fields, strict=True) for rod in cut_rods(*each)]

    def counted(pixels, centre_px):
        return sum(
            each.bacilli
            for each in detector(pixels, WORKING_UM_PER_PX)
            if each.accepted and np.hypot(*(centre_px - (each.x_px, each.y_px))) < 60
        )

    while len(counts) < clumps:
        pixels = fields[rng.integers(len(fields))]
        centre_px = rng.uniform(70, np.subtract(pixels.shape[1::-1], 70))
        if counted(pixels, centre_px) == 0:
            counts.append(counted(paste_clump(pixels, rods, centre_px, size, rng), centre_px))
    return np.array(counts)


def cut_rods(image, working):
    """Yield the optical density of each boxed rod that can be cut out cleanly, lying along x."""
    red = redness(density := local_density(working))
    boxes_px = image.boxes_px.clip(0) * image.um_per_px / WORKING_UM_PER_PX
    for x0, y0, x1, y1 in np.rint(boxes_px).astype(int):
        inside = np.zeros_like(red)
        inside[y0 : y1 + 1, x0 : x1 + 1] = red[y0 : y1 + 1, x0 : x1 + 1]
        stained = inside > max(0.45 * inside.max(), 0.03)
        if len(points := np.argwhere(stained)[:, ::-1]) < 20:
            continue
        spread, axes = np.linalg.eigh(np.cov(points.T))
        if spread[1] < 4 * spread[0] or spread[0] > 5 or density[stained][:, 1].mean() < 0.12:
            continue
        outline = cv2.dilate(stained.astype(np.float32), np.ones((3, 3), np.uint8))
        rod = np.maximum(density, 0) * cv2.GaussianBlur(outline, (0, 0), 1)[..., None]
        turn = axes[:, ::-1]
        warp = np.c_[turn, points.mean(axis=0) - turn @ np.full(2, (_ROD_PX - 1) / 2)]
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        yield cv2.warpAffine(rod, warp, (_ROD_PX, _ROD_PX), flags=flags)


def paste_clump(pixels, rods, centre_px, count, rng):
    """Return the image with `count` rods piled at a point."""
    axis = rng.uniform(0, 2 * np.pi)
    spread = np.sqrt(count - 1)
    along_px = rng.normal(0, rng.uniform(2.5, 5), count) * spread
    across_px = np.linspace(-0.5, 0.5, count) * rng.uniform(2.2, 5) * spread
    places_px = centre_px + np.c_[along_px, across_px] @ _rotation(axis).T
    # Two or three rods that cross can be told apart, and so make no clump.
    angles = axis + rng.normal(0, rng.choice([0.1, 0.3, 0.8 if count > 3 else 0.1]), count)
    density = np.zeros(pixels.shape, np.float32)
    for place_px, angle in zip(places_px, angles, strict=True):
        rod = rods[rng.integers(len(rods))]
        turn = _rotation(angle + np.pi * rng.integers(2))
        warp = np.c_[turn, place_px - 0.5 - turn @ np.full(2, (len(rod) - 1) / 2)]
        density += cv2.warpAffine(rod, warp, pixels.shape[1::-1])
    return cv2.convertScaleAbs(pixels * np.exp(_DENSEST * (np.exp(-density / _DENSEST) - 1)))


def _rotation(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
