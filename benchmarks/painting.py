"""Paint the bacilli out of real fields, and put chosen ones back."""

import csv
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis.bacilli.stain import local_density, redness

# Red objects that the sets' creators left unboxed, and that could be AFB. The list is
# model-labelled: a language model looked at every unboxed candidate of several detectors.
UNBOXED = Path(__file__).with_name("unboxed_rods.csv")
_UNBOXED_REACH_UM, _BOX_MARGIN_UM, _HALO_UM = 3.5, 1, 0.8
_THIN_LINE_DENSITY = 0.06


def can_be_painted(image):
    """Tell whether a field can be cleared. Kampala's fuller ones hold too many unboxed rods."""
    return "zn-kampala-val" not in image.file.parts or len(image.labels) <= 3


def painted_out(image):
    """Return a labelled image's pixels without its bacilli, or anything that may be one."""
    pixels, um_per_px = image.pixels(), image.um_per_px
    with UNBOXED.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if image.file.match(row["image"])]
    unboxed_px = np.reshape([(row["x_px"], row["y_px"]) * 2 for row in rows], (-1, 4)).astype(float)
    outward = np.array([-1, -1, 1, 1]) / um_per_px
    boxes_px = np.r_[
        image.boxes_px[np.array(image.labels) != "artefact"] + _BOX_MARGIN_UM * outward,
        unboxed_px + _UNBOXED_REACH_UM * outward,
    ]
    red, mask = redness(local_density(pixels)), np.zeros(pixels.shape[:2], np.uint8)
    # A rod on a nucleus is not red, but it is a thin line that absorbs green.
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_HALO_UM / um_per_px) + 1,) * 2)
    green = cv2.GaussianBlur(np.log(pixels[..., 1] + np.float32(8)), (0, 0), 0.7)
    thin = cv2.morphologyEx(green, cv2.MORPH_BLACKHAT, disc) > _THIN_LINE_DENSITY
    for box in map(_window, boxes_px):
        mask[box] |= thin[box] | (red[box] > np.clip(0.25 * red[box].max(), 0.02, 0.1))
    # A rod may reach beyond its box.
    _, bodies = cv2.connectedComponents((thin & (red > 0.05)).astype(np.uint8))
    mask |= np.isin(bodies, bodies[mask > 0]) & (bodies > 0)
    mask = cv2.dilate(mask, disc)
    # A smooth patch with a hard edge would be a seam, so it is given grain and blended in.
    filled = cv2.GaussianBlur(cv2.inpaint(pixels, mask, 5, cv2.INPAINT_TELEA), (0, 0), 2)
    grain = np.clip(pixels - cv2.GaussianBlur(pixels.astype(float), (0, 0), 1.5), -3, 3)
    share = cv2.GaussianBlur(mask.astype(float), (0, 0), 1.5)[..., None]
    patch = np.maximum(filled + np.roll(grain, (53, 71), axis=(0, 1)), 0)
    return cv2.convertScaleAbs(pixels * (1 - share) + patch * share)


def put_back(image, painted, box_px):
    """Return the painted pixels with the contents of one box as they were."""
    share = np.zeros(painted.shape[:2])
    share[_window(box_px + np.array([-2, -2, 2, 2]))] = 1
    share = cv2.GaussianBlur(share, (0, 0), 1.5)[..., None]
    return cv2.convertScaleAbs(painted * (1 - share) + image.pixels() * share)


def _window(box_px):
    x0, y0, x1, y1 = np.rint(np.maximum(box_px, 0)).astype(int)
    return np.s_[y0 : y1 + 1, x0 : x1 + 1]
