"""Finds each bacillus on a whole slide once, and measures how much tissue could be read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from smearscope.analysis.bacilli.finding import Detection
from smearscope.analysis.bacilli.jobs import Examined, Examiner
from smearscope.analysis.bacilli.quality import FAULTS, Fault
from smearscope.analysis.images import read_rgb
from smearscope.analysis.sections.layout import Layout, Tile
from smearscope.analysis.sections.reader import open_slide
from smearscope.analysis.workers import Workers
from smearscope.progress import Progress

MOST_UNREADABLE = 0.1  # share of the tissue
_UNREADABLE: dict[Fault, str] = {
    "out of focus": "blurred",
    "too thick": "too dark",
    "wrong colour": "not the colour of an acid-fast stain",
    "dark field": "not in bright-field light",
}
_SAME_UM = {"single": 1.5, "cluster": 4}
_OFF_TISSUE_UM = 20


@dataclass(frozen=True)
class SectionObject:
    """An object on a whole slide, with the number of the tile that it was found in."""

    tile: int
    detection: Detection  # in the slide's pixels
    contaminant: bool  # lies outside the tissue


@dataclass(frozen=True)
class Section:
    """The objects found on a whole slide, and the parts of its tissue that were unreadable."""

    layout: Layout
    faults: np.ndarray  # as in `Quality`, for each cell of tissue that cannot be read
    found: list[SectionObject]

    @property
    def afb(self) -> int:
        """The number of accepted bacilli, without likely contaminants."""
        return sum(
            f.detection.bacilli for f in self.found if f.detection.accepted and not f.contaminant
        )

    def areas_mm2(self, tile: Tile | None = None) -> dict[Fault | None, float]:
        """Return the area of tissue with each fault, in one tile or in all. None is no fault."""
        cells = self.layout.cells(tile) if tile else np.s_[:, :]
        counts = np.bincount(
            self.faults[cells][self.layout.tissue[cells]], minlength=len(FAULTS) + 1
        )
        cell_mm2 = np.prod(self.layout.cell_px * self.layout.um_per_px / 1000)
        return dict(zip((None, *FAULTS), (counts * cell_mm2).tolist(), strict=True))


def inadequate_reason(areas_mm2: dict[Fault | None, float]) -> str | None:
    """Return why too little tissue was read to call it free of AFB, or None if enough was."""
    unreadable_mm2 = {words: areas_mm2.get(fault, 0) for fault, words in _UNREADABLE.items()}
    if not (whole_mm2 := areas_mm2.get(None, 0) + sum(unreadable_mm2.values())):
        return "No tissue was found."
    if sum(unreadable_mm2.values()) <= MOST_UNREADABLE * whole_mm2:
        return None
    shares = [
        f"{mm2 / whole_mm2:.0%} is {words}"
        for words, mm2 in unreadable_mm2.items()
        if mm2 > whole_mm2 / 100
    ]
    return f"Too little of the tissue could be read: {'; '.join(shares)}."


def read_section(
    file: Path,
    layout: Layout,
    examiner: Examiner,
    workers: Workers,
    progress: Progress,
    keep: Callable[[int, Examined], None] = lambda number, examined: None,
) -> Section:
    """Run the detector on every tile, and combine the results.

    `keep` is called with each tile's number and result, so that an import can store the tile.
    """
    job = partial(_examine, examiner, file.resolve(), layout.side_px, layout.um_per_px)
    faults, seen = np.zeros(layout.tissue.shape, np.uint8), []
    unreadable = [FAULTS.index(fault) + 1 for fault in _UNREADABLE]
    # Two tiles may put one object on either side of their border, so each reports a little more.
    near_px, far_px = layout.margin_px / 2, layout.side_px - layout.margin_px / 2
    for number, examined in enumerate(workers.map(job, layout.tiles)):
        tile, blocks = layout.tiles[number], examined.quality.faults
        keep(number, examined)
        seen += [
            (number, each.moved(tile.x_px, tile.y_px))
            for each in examined.found
            if near_px <= min(each.x_px, each.y_px) and max(each.x_px, each.y_px) < far_px
        ]
        cells = layout.cells(tile)
        places_px = (
            (np.arange(span.start, span.start + count) + 0.5) * cell_px - corner_px
            for span, count, cell_px, corner_px in zip(
                cells,
                faults[cells].shape,
                layout.cell_px[::-1],
                (tile.y_px, tile.x_px),
                strict=True,
            )
        )
        indices = [
            np.clip(px * len(blocks) // layout.side_px, 0, len(blocks) - 1) for px in places_px
        ]
        faults[cells] = (blocks * np.isin(blocks, unreadable))[
            np.ix_(*(each.astype(int) for each in indices))
        ]
        progress("Reading tiles", number + 1, len(layout.tiles))
    reach = 2 * round(_OFF_TISSUE_UM / layout.um_per_px / layout.cell_px[0]) + 1
    on_tissue = cv2.dilate(layout.tissue.astype(np.uint8), np.ones((reach, reach), np.uint8))
    found = []
    for number, each in merge_duplicates(seen, layout.um_per_px):
        if 0 <= each.x_px < layout.size_px[0] and 0 <= each.y_px < layout.size_px[1]:
            column, row = ((each.x_px, each.y_px) // layout.cell_px).astype(int)
            found.append(SectionObject(number, each, not on_tissue[row, column]))
    return Section(layout, faults * layout.tissue, found)


def merge_duplicates(
    seen: Sequence[tuple[int, Detection]], um_per_px: float
) -> list[tuple[int, Detection]]:
    """Return the detections, with an object that several tiles saw listed only once.

    Detections from different tiles are paired, nearest first, and the highest score is kept.
    """
    places_um = np.reshape([(each.x_px, each.y_px) for _, each in seen], (-1, 2)) * um_per_px
    pairs = KDTree(places_um).query_pairs(max(_SAME_UM.values()), output_type="ndarray")
    distances_um = np.linalg.norm(places_um[pairs[:, 0]] - places_um[pairs[:, 1]], axis=1)
    groups = [[index] for index in range(len(seen))]
    for um, a, b in sorted(zip(distances_um.tolist(), *pairs.T.tolist(), strict=True)):
        tiles = [seen[index][0] for index in groups[a] + groups[b]]
        if len(set(tiles)) == len(tiles) and um <= max(_SAME_UM[seen[n][1].kind] for n in (a, b)):
            for index in (joined := groups[a] + groups[b]):
                groups[index] = joined
    return [
        seen[n] for n, group in enumerate(groups) if n == max(group, key=lambda m: seen[m][1].score)
    ]


def _examine(
    examiner: Examiner, file: Path, side_px: int, um_per_px: float, tile: Tile
) -> Examined:
    if tile.file:
        return examiner(read_rgb(tile.file), um_per_px)
    pixels = open_slide(file).read(tile.x_px, tile.y_px, side_px, side_px)
    if not pixels[::16, ::16].any(axis=2).all():  # some scanners pad with black, which is glass
        pixels[~pixels.any(axis=2)] = 255
    return examiner(pixels, um_per_px)
