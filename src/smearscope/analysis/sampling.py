"""Chooses the fields to read, in runs of neighbours that are spread over the smear.

Fields are chosen only for the quality of the smear, so that the sample is not biased.
"""

from collections.abc import Callable, Iterator
from itertools import chain, islice

import cv2
import numpy as np

from smearscope.analysis.smear_map import SmearMap

Rect = tuple[float, float, float, float]  # x0, y0, x1, y1
_GAP_UM = 15  # more than backlash plus a bacillus, so that no object shows in two fields
_WELL_MADE_DENSITY = 1.1
OPAQUE_DENSITY = 2.5
_SHORT_RUNS, _LONGER = 5, 6  # a long run also steps over small holes
_PATCH_SPOTS, _THIN_SHARE = 25, 0.7
_TOUR = 5  # how many runs are put in travel order at a time; about what a negative needs


def spread_order(points: np.ndarray) -> Iterator[int]:
    """Yield the points' indices, from the middle, so that any first few cover the area evenly."""
    if len(points) == 0:
        return
    distances = np.full(len(points), np.inf)
    # Plain farthest-point order would start with the rim, where a smear is least typical.
    inward = np.linalg.norm((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9), axis=1)
    weight = 1 / (1 + inward**2 / 2)
    index = int(inward.argmin())
    for _ in points:
        yield index
        distances = np.minimum(distances, np.linalg.norm(points - points[index], axis=1))
        index = int((distances * weight).argmax())


def plan_runs(
    area_um: Rect, field_um: tuple[float, float], run_fields: int, smear_map: SmearMap
) -> Iterator[np.ndarray]:
    """Yield the centres of the fields to read, one run of neighbours at a time.

    Well-made smear comes first, and then whatever else may be readable. All fields lie on one grid,
    so none overlaps another. If the map is coarse, no field is ruled out.
    """
    pitch_um = np.add(field_um, _GAP_UM)
    x0, y0, x1, y1 = area_um
    x_um, y_um = (
        np.arange(low + min(step, high - low) / 2, high, step)
        for low, high, step in zip((x0, y0), (x1, y1), pitch_um, strict=True)
    )
    centres_um = np.stack(np.meshgrid(x_um, y_um), axis=-1)
    rank = _rank(smear_map, centres_um, pitch_um)
    if pitch_um[1] < pitch_um[0]:  # the shorter step is the quicker, and keeps focus better
        centres_um, rank = centres_um.swapaxes(0, 1), rank.T
    for tier in (1, 2):
        chosen = rank == tier
        if smear_map.coarse:  # a run is left at its first empty field, so none should be long
            yield from (
                centres_um[line, run] for line, run in _runs(centres_um, chosen, run_fields)
            )
            continue
        if tier == 1:  # a heavy slide stops early, and must have been seen in several places
            for line, run in islice(_runs(centres_um, chosen, run_fields), _SHORT_RUNS):
                chosen[line, run] = False
                yield centres_um[line, run]
        runs = _runs(centres_um, chosen, _LONGER * run_fields)
        while tour := [centres_um[line, run] for line, run in islice(runs, _TOUR)]:
            yield from _in_travel_order(tour)


def visit_spots(smear_map: SmearMap, run_length: Callable[[], int]) -> Iterator[np.ndarray]:
    """Yield runs of the spots that an assay marked on the map, such as leukocytes.

    Spots are taken in patches of neighbours, and those in the thinner parts of the smear come
    first.
    """
    spots_um = smear_map.spots_um
    cells = ((spots_um - smear_map.origin_um) // smear_map.cell_um).astype(int)
    cells = np.clip(cells, 0, np.subtract(smear_map.textured.shape[::-1], 1))
    # Thickness is averaged over 0.3 mm, so that a leukocyte's own stain does not count.
    density = cv2.blur(smear_map.thickness(), (21, 21))[cells[:, 1], cells[:, 0]]
    thin = density <= 1.3 * np.quantile(density, _THIN_SHARE) if len(density) else np.empty(0, bool)

    def in_order(left_um: np.ndarray) -> Iterator[np.ndarray]:
        unseen = np.ones(len(left_um), bool)
        for index in spread_order(left_um):
            for _ in range(min(_PATCH_SPOTS, unseen.sum())):
                index = int(
                    np.where(unseen, np.abs(left_um - left_um[index]).max(axis=1), np.inf).argmin()
                )
                unseen[index] = False
                yield left_um[index]

    spots = chain(in_order(spots_um[thin]), in_order(spots_um[~thin]))
    while run := list(islice(spots, max(run_length(), 1))):
        yield np.array(run)


def _runs(
    centres_um: np.ndarray, chosen: np.ndarray, most: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each run's grid line and its indices on that line, spread out, with short runs last."""
    runs = []
    for line, places in enumerate(map(np.flatnonzero, chosen)):
        for stretch in np.split(
            places, np.flatnonzero(np.diff(places) > max(most // _LONGER, 1)) + 1
        ):
            runs += [
                (line, run)
                for run in np.array_split(stretch, -(-len(stretch) // most) or 1)
                if len(run)
            ]
    for short in (False, True):
        alike = [(line, run) for line, run in runs if (2 * len(run) < most) == short]
        middles_um = [centres_um[line, run].mean(axis=0) for line, run in alike]
        yield from (alike[index] for index in spread_order(np.array(middles_um)))


def _in_travel_order(runs: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the runs so that each starts at the free end nearest to where the last one ended."""
    yield (last := runs.pop(0))
    while runs:
        ends_um = np.array([(run[0], run[-1]) for run in runs])
        index, backward = divmod(int(np.abs(ends_um - last[-1]).max(axis=2).argmin()), 2)
        yield (last := runs.pop(index)[:: -1 if backward else 1])


def _rank(smear_map: SmearMap, centres_um: np.ndarray, pitch_um: np.ndarray) -> np.ndarray:
    """Rank each field: 1 for well-made smear, 2 for patchy or thick smear, and 0 to skip it."""
    window = np.maximum(np.rint(pitch_um / smear_map.cell_um), 1).astype(int).tolist()
    cells = ((centres_um - smear_map.origin_um) // smear_map.cell_um).astype(np.float32)

    def mean(plane: np.ndarray) -> np.ndarray:
        smooth = cv2.blur(plane.astype(np.float32), window)
        return cv2.remap(smooth, cells[..., 0], cells[..., 1], cv2.INTER_NEAREST)

    cover, density = mean(smear_map.smear()), mean(smear_map.thickness())
    well_made = (cover > 0.9) & (density < _WELL_MADE_DENSITY)
    return np.select(
        [well_made, (cover > 0.5) & (density < OPAQUE_DENSITY)], [1, 2], 2 * smear_map.coarse
    )
