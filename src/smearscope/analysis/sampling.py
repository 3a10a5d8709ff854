"""Which fields to read: runs of neighbours, spread over the smear, chosen for quality alone."""

from collections.abc import Iterator

import cv2
import numpy as np

from smearscope.analysis.smear_map import SmearMap

Rect = tuple[float, float, float, float]  # x0, y0, x1, y1
_GAP_UM = 15  # more than backlash plus a bacillus, so that no object shows in two fields
_WELL_MADE_DENSITY = 1.1
_OPAQUE_DENSITY = 2.5


def spread(points: np.ndarray) -> Iterator[int]:
    """Indices from the middle outward, ordered so that any first few cover the whole evenly."""
    if len(points) == 0:
        return
    apart = np.full(len(points), np.inf)
    # Plain farthest-point order would start with the rim, where a smear is least typical.
    inward = np.linalg.norm((points - points.mean(axis=0)) / (points.std(axis=0) + 1e-9), axis=1)
    weight = 1 / (1 + inward**2 / 2)
    index = int(inward.argmin())
    for _ in points:
        yield index
        apart = np.minimum(apart, np.linalg.norm(points - points[index], axis=1))
        index = int((apart * weight).argmax())


def plan_runs(
    area_um: Rect, field_um: tuple[float, float], run_fields: int, smear_map: SmearMap
) -> Iterator[np.ndarray]:
    """Field centres, a run at a time: well-made smear first, then whatever else may be readable.

    Every field lies on one grid, so none overlaps another. A coarse map rules out none.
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
        runs = [
            line[start : min(start + run_fields, stop)]
            for line, chosen in zip(centres_um, rank == tier, strict=True)
            for first, stop in np.flatnonzero(np.diff(np.r_[0, chosen, 0])).reshape(-1, 2)
            for start in range(first, stop, run_fields)
        ]
        for short in (False, True):
            alike = [run for run in runs if (2 * len(run) < run_fields) == short]
            yield from (alike[i] for i in spread(np.array([run.mean(axis=0) for run in alike])))


def _rank(smear_map: SmearMap, centres_um: np.ndarray, pitch_um: np.ndarray) -> np.ndarray:
    """1 for well-made smear, 2 for patchy or thick smear, 0 for what is not worth a visit."""
    window = np.maximum(np.rint(pitch_um / smear_map.cell_um), 1).astype(int).tolist()
    cells = ((centres_um - smear_map.origin_um) // smear_map.cell_um).astype(np.float32)

    def mean(plane: np.ndarray) -> np.ndarray:
        smooth = cv2.blur(plane.astype(np.float32), window)
        return cv2.remap(smooth, cells[..., 0], cells[..., 1], cv2.INTER_NEAREST)

    cover, density = mean(smear_map.smear()), mean(smear_map.thickness())
    well_made = (cover > 0.9) & (density < _WELL_MADE_DENSITY)
    return np.select(
        [well_made, (cover > 0.5) & (density < _OPAQUE_DENSITY)], [1, 2], 2 * smear_map.coarse
    )
