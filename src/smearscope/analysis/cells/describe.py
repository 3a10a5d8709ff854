"""Computes PathMiner's features of a cell: the nucleus's shape, colours, areas and textons.

A texton is a typical local texture, given as a cluster centre of a filter bank's responses.
"""

from functools import cache

import cv2
import numpy as np

from smearscope.analysis.cells.cell import CYTOPLASM, NUCLEUS, Cell, outer_outline
from smearscope.analysis.cells.colour import luv
from smearscope.analysis.outlines import evenly_spaced

HARMONICS = 8
TEXTONS = {NUCLEUS: 30, CYTOPLASM: 15}
GROUPS = {"shape": 4 * HARMONICS, "colour": 6, "area": 3, "texture": sum(TEXTONS.values())}
_FILTER_SCALE, _FILTER_PX = 0.5, 29  # a cell's picture has about half the paper's pixels across it


def elliptic_fourier(outline: np.ndarray) -> np.ndarray:
    """Return an outline's elliptic Fourier descriptors (Kuhl and Giardina), four a harmonic.

    They do not depend on the outline's position, size, rotation or starting point.
    """
    points = evenly_spaced(outline.astype(float), 128) @ (1, 1j)
    spectrum, orders = np.fft.fft(points, norm="forward"), np.arange(1, HARMONICS + 1)
    onward, back = spectrum[orders], spectrum[-orders]
    if abs(back[0]) > abs(onward[0]):  # traced the other way round
        onward, back = back, onward
    # Start at an end of the first ellipse's long axis, and lay that axis along x.
    start, turn = np.angle(back[0] / (onward[0] + 1e-12)) / 2, np.angle(back[0] * onward[0]) / 2
    onward, back = (
        onward * np.exp(1j * (orders * start - turn)),
        back * np.exp(-1j * (orders * start + turn)),
    )
    size = (onward[0] + back[0]).real + 1e-9
    cosines, sines = (onward + back) / size, 1j * (onward - back) / size
    terms = np.c_[cosines.real, sines.real, cosines.imag, sines.imag]
    # The axis's other end would negate the even harmonics.
    terms[1::2] *= np.sign(terms[1::2].flat[np.abs(terms[1::2]).argmax()])
    return terms.ravel()


@cache
def filter_bank() -> list[list[np.ndarray]]:
    """Return 38 filters in 8 sets: edges and bars at 3 scales and 6 angles, and 2 round ones."""
    y, x = np.indices((_FILTER_PX,) * 2) - _FILTER_PX // 2
    sets = []
    for across_px in np.array([1, 2, 4]) * _FILTER_SCALE:
        edges, bars = [], []
        for angle in np.arange(6) * np.pi / 6:
            across, along = (
                ((x + 1j * y) * np.exp(1j * angle) / across_px).view(float).reshape(*x.shape, 2).T
            )
            bell = np.exp(-0.5 * (across**2 + (along / 3) ** 2))
            edges.append(across * bell)
            bars.append((across**2 - 1) * bell)
        sets += [edges, bars]
    squared = (x**2 + y**2) / (10 * _FILTER_SCALE) ** 2
    sets.append([(squared - 2) * np.exp(-squared / 2)])
    sets = [[each - each.mean() for each in filters] for filters in sets] + [[np.exp(-squared / 2)]]
    return [
        [(each / np.abs(each).sum()).astype(np.float32) for each in filters] for filters in sets
    ]


def responses(cell: Cell) -> dict[int, np.ndarray]:
    """Return each filter set's strongest response at each pixel of nucleus and of cytoplasm."""
    left, top, width, height = cv2.boundingRect(cell.mask)
    near = np.s_[max(top - 8, 0) : top + height + 8, max(left - 8, 0) : left + width + 8]
    grey, mask = (
        cv2.cvtColor(cell.pixels[near], cv2.COLOR_RGB2GRAY).astype(np.float32),
        cell.mask[near],
    )
    grey = (grey - grey[mask > 0].mean()) / (grey[mask > 0].std() + 1)
    planes = [[cv2.filter2D(grey, -1, each) for each in filters] for filters in filter_bank()]
    strongest = np.dstack([np.abs(each).max(axis=0) if each[1:] else each[0] for each in planes])
    strongest = np.arcsinh(5 * strongest)  # or the two round filters would outweigh the rest
    return {part: strongest[mask == part] for part in TEXTONS}


def texton_histogram(cell: Cell, library: np.ndarray) -> np.ndarray:
    """Return the area of the cell, in um², that is most like each texton of the library.

    The histogram is not normalised, because a cell's size helps to tell its class.
    """
    own = dict(zip(TEXTONS, np.split(library, [TEXTONS[NUCLEUS]]), strict=True))
    counts = [
        np.bincount(
            (np.sum(own[part] ** 2, axis=1) - 2 * rows @ own[part].T).argmin(axis=1),
            minlength=TEXTONS[part],
        )
        for part, rows in responses(cell).items()
    ]
    return np.concatenate(counts) * cell.um_per_px**2


def signature(cell: Cell, library: np.ndarray) -> np.ndarray:
    """Return all of a cell's features as one vector, in the order of `GROUPS`."""
    colours, parts = luv(cell.pixels, cell.white), [cell.mask == part for part in TEXTONS]
    areas_um2 = np.array([part.sum() for part in parts]) * cell.um_per_px**2
    return np.r_[
        elliptic_fourier(outer_outline(parts[0] if parts[0].any() else cell.mask)),
        *(colours[part if part.any() else cell.mask > 0].mean(axis=0) for part in parts),
        np.log(areas_um2 + 2),
        np.log((areas_um2[1] + 2) / (areas_um2[0] + 2)),
        np.sqrt(texton_histogram(cell, library)),
    ].astype(np.float32)


def roundness(mask: np.ndarray) -> float:
    """Return perimeter squared over 4 pi times area: 1 for a disc, and more for other shapes."""
    outline = cv2.approxPolyDP(outer_outline(mask), 1, True)
    return cv2.arcLength(outline, True) ** 2 / (4 * np.pi * max(cv2.contourArea(outline), 1))
