"""Finds the pixels of a frame that show the smear, and not an eyepiece's surround or a caption."""

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

_OUTLINE_CELLS = 100  # along the shorter side, in the copy on which the surround is traced
_BLACK_SHARE, _BRIGHTEST_BLACK_DN = 0.3, 64  # the share is of the view's own brightness
_LEAST_VIEW_SHARE = 0.06  # of the frame; anything smaller is an object, and not a view
_RIM_SHARE = 0.012  # of the view's width, where an eyepiece blurs and adds a coloured fringe

_LEAST_KINK_DN, _KINK_OVER_USUAL = 14, 3  # at a drawn edge, and over the frame's 90th percentile
_ROW_STEP_PX, _COLUMN_STEP_PX = 6, 24  # these cross the smallest legible text, and any bar twice
_SHORTEST_BAR_PX, _SHORTEST_TEXT_PX, _LEAST_STROKES = 60, 60, 6
_CAPTION_BAND_SHARE, _SPOILT_ROWS = 0.18, 3


def smear_mask(pixels: np.ndarray) -> np.ndarray | None:
    """Return True for each pixel of an RGB frame that shows the slide, or None if all do.

    Left out are a black or white surround, such as that of an eyepiece's disc, scale bars and lines
    of text. Pass the frame at its own resolution, because drawn marks are recognised by edges that
    are sharper than optics can make.
    """
    if min(pixels.shape[:2]) < _OUTLINE_CELLS:
        return None
    mask, boxes = _view(pixels), _captions(pixels)
    if mask is None and boxes:
        mask = np.ones(pixels.shape[:2], np.uint8)
    if mask is None:
        return None
    for box in boxes:
        mask[box] = 0
    return mask.view(bool) if mask.any() else None


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return the mask for a copy of its frame that has another size."""
    size = shape[1], shape[0]
    return cv2.resize(mask.view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def fill_outside(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return a copy in which the smear's colour continues smoothly over all that is not smear.

    A detector then sees no edge there. `mask` may be that of the frame at another size.
    """
    mask, size = resize_mask(mask, pixels.shape), pixels.shape[1::-1]
    grid = [max(side // 8, 1) for side in size]
    inside = cv2.resize(mask.view(np.uint8) * 255, grid, interpolation=cv2.INTER_AREA) == 255
    colours = copy_nearest(cv2.resize(pixels, grid, interpolation=cv2.INTER_AREA), inside)
    filled = cv2.resize(cv2.blur(colours, (3, 3)), size)
    return cv2.copyTo(pixels, mask.view(np.uint8), filled)


def copy_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give each place that is not `known` the value of the nearest place that is."""
    if known.all() or not known.any():
        return values
    rows, columns = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[rows, columns]


def _view(pixels: np.ndarray) -> np.ndarray | None:
    """Return 1 inside a convex view that a blank surround encloses, wholly or in part."""
    step = max(min(pixels.shape[:2]) // _OUTLINE_CELLS, 1)
    grid = pixels.shape[1] // step, pixels.shape[0] // step
    darkest, brightest = _extremes(cv2.resize(pixels, grid, interpolation=cv2.INTER_NEAREST_EXACT))
    corners = np.ix_((0, -1), (0, -1))
    if brightest[corners].min() < _BRIGHTEST_BLACK_DN:
        brightest = cv2.medianBlur(brightest, 3)
        blank = brightest < min(_BLACK_SHARE * np.percentile(brightest, 95), _BRIGHTEST_BLACK_DN)
        rim_share = _RIM_SHARE
    elif darkest[corners].max() >= 254:  # what an editor leaves around a cut-out
        blank = cv2.medianBlur(darkest, 3) >= 252
        rim_share = 2 * _RIM_SHARE  # all of a soft edge lies inside this outline
    else:
        return None
    if (outline := _convex_outline(blank)) is None:
        return None
    zoom = np.divide(pixels.shape[1::-1], grid)
    # The frame's own border is no rim, so an outline that touches it is carried past it.
    beyond = (outline == np.subtract(grid, 1)).astype(int) - (outline == 0)
    corners_px = np.rint((outline + 0.5 + beyond) * zoom - 0.5).astype(np.int32)
    mask = cv2.fillConvexPoly(np.zeros(pixels.shape[:2], np.uint8), corners_px, [1])
    rim_px = max(round(rim_share * np.ptp(corners_px, axis=0).min()), 2)
    for index in np.flatnonzero(~np.any((beyond != 0) & (beyond == np.roll(beyond, 1, 0)), axis=1)):
        cv2.line(mask, corners_px[index - 1].tolist(), corners_px[index].tolist(), [0], 2 * rim_px)
    return mask


def _convex_outline(blank: np.ndarray) -> np.ndarray | None:
    """Return the corners of what is not blank, if that is one convex piece.

    A patch of smear too thick for light has a ragged or hollow edge, and is not a surround.
    """
    shown = cv2.morphologyEx((~blank).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    pieces = cv2.findContours(shown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    if not pieces:
        return None
    outline = cv2.convexHull(max(pieces, key=cv2.contourArea))[:, 0]
    inside = cv2.fillConvexPoly(np.zeros_like(shown), outline, [1])
    rim = inside > cv2.erode(inside, np.ones((5, 5), np.uint8))
    if not _LEAST_VIEW_SHARE < inside.mean() < 0.998:
        return None
    return outline if shown[rim].mean() > 0.75 and blank[inside == 0].mean() > 0.85 else None


def _captions(pixels: np.ndarray) -> list[tuple[slice, slice]]:
    """Return the boxes of scale bars and lines of text near the top or the bottom of a frame."""
    height_px, boxes = round(_CAPTION_BAND_SHARE * len(pixels)), []
    # Some cameras spoil their first or last rows.
    for top in (_SPOILT_ROWS, len(pixels) - _SPOILT_ROWS - height_px):
        band = pixels[top : top + height_px]
        rows, columns = _kinks(band[::_ROW_STEP_PX]), _kinks(_columns(band))
        # Each direction has its own limit, because some cameras stripe their rows.
        least_dn = _least_kink_dn(rows), _least_kink_dn(columns)
        strokes, level = (rows >= least_dn[0]).sum(axis=1), columns >= least_dn[1]
        # Nearly every frame is cleared on this sample of its rows and columns.
        if strokes.max() > 2 * _LEAST_STROKES or np.any(level[1:] & level[:-1]):
            boxes += [
                np.s_[max(top + y0, 0) : top + y1, max(x0, 0) : x1]
                for x0, y0, x1, y1 in _drawn_boxes(band, least_dn)
            ]
    return boxes


def _least_kink_dn(kinks: np.ndarray) -> int:
    usual = np.sort(kinks[::2, ::7], axis=None, kind="stable")
    return max(_KINK_OVER_USUAL * int(usual[len(usual) * 9 // 10]), _LEAST_KINK_DN)


def _drawn_boxes(pixels: np.ndarray, least_dn: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """Group hard edges, and keep the groups that are a level bar or a row of upright strokes."""
    upright = (_kinks(pixels) >= least_dn[0]).view(np.uint8)
    level = np.ascontiguousarray(least_dn[1] <= _kinks(cv2.transpose(pixels)).T).view(np.uint8)
    gap = np.ones((3, max(pixels.shape[1] // 60, 19) | 1), np.uint8)
    groups = cv2.morphologyEx(upright | level, cv2.MORPH_CLOSE, gap, borderValue=[0])
    count, labels, stats, _ = cv2.connectedComponentsWithStats(groups)
    bars = cv2.erode(level, np.ones((1, _SHORTEST_BAR_PX), np.uint8), borderValue=[0])
    stroke_starts = upright > cv2.dilate(upright, np.array([[1, 1, 0, 0, 0]], np.uint8))
    bar_px, strokes, edge_px = (
        np.bincount(np.asarray(labels, np.int32)[each], minlength=count)
        for each in (bars > 0, stroke_starts, (upright | level) > 0)
    )
    left, top, width, height, area = stats.T
    word = (height >= 7) & (area >= 0.5 * width * height) & (edge_px >= 0.2 * width * height)
    text = word & (width >= np.maximum(4 * height, _SHORTEST_TEXT_PX))
    text &= (area >= 0.7 * width * height) & (strokes >= _LEAST_STROKES * height)
    bar = (bar_px > 0) & (width < 0.7 * pixels.shape[1])  # a longer line is a seam or a fault
    boxes = []
    for index in np.flatnonzero((text | bar)[1:]) + 1:
        # A bar's label lies just above or below it, and a short word just beside a long one.
        gaps_px = [
            np.maximum(start, start[index]) - np.minimum(start + side, start[index] + side[index])
            for start, side in ((left, width), (top, height))
        ]
        label = word & (gaps_px[0] < 2 * height[index]) & (gaps_px[1] < 24 * bar[index])
        label[0], label[index] = False, True
        first = left[label].min() - 4, top[label].min() - 4
        boxes.append((*first, (left + width)[label].max() + 4, (top + height)[label].max() + 4))
    return boxes


def _columns(pixels: np.ndarray) -> np.ndarray:
    """Return a sample of the columns, as rows."""
    size = pixels.shape[1] // _COLUMN_STEP_PX, len(pixels)
    return cv2.transpose(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST))


def _kinks(pixels: np.ndarray) -> np.ndarray:
    """Return how far each pixel lies from the mean of its left and right neighbours.

    Optics spread every edge over a few pixels, so only what is drawn has large values.
    """
    between = cv2.addWeighted(pixels[:, :-2], 0.5, pixels[:, 2:], 0.5, 0)
    greatest = _extremes(cv2.absdiff(pixels[:, 1:-1], between))[1]
    return cv2.copyMakeBorder(greatest, 0, 0, 1, 1, cv2.BORDER_CONSTANT)


def _extremes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, green, blue = cv2.split(pixels)
    return cv2.min(cv2.min(red, green), blue), cv2.max(cv2.max(red, green), blue)
