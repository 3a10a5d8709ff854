"""Finds the sharpest plane at one position, by a wide sweep or by a short hill climb."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from smearscope.acquisition.focus_camera import FocusCamera, Shot
from smearscope.analysis.focus import interpolate_peak

# In depths of field. The best frame of a climb lies within half a step of the peak.
CLIMB_STEP = 0.9
_SWEEP_STEP = 3
_SWEEP_CONTRAST = 2  # a peak's height over the dullest frame's
_CLIMB_DROP = 0.96


@dataclass(frozen=True)
class Peak:
    """The height of best focus, and the frames from which it was found."""

    shot: Shot  # the sharpest taken
    z_um: float  # interpolated
    shots: Sequence[Shot]


def sweep(
    focus_camera: FocusCamera, far_um: float, near_um: float, inside: bool = False
) -> float | None:
    """Return roughly where focus lies between two heights, or None if no peak shows.

    The sweep works toward the slide, and stops once it is past a clear peak. With `inside`, the
    sharpest frame does not count if it lies at an end.
    """
    focus = focus_camera.microscope.rig.focus
    far_um, near_um = focus.clip(far_um), focus.clip(near_um)
    steps = (
        int(abs(near_um - far_um) / (_SWEEP_STEP * focus_camera.objective.depth_of_field_um)) + 2
    )
    heights_um, scores, best = np.linspace(far_um, near_um, steps).tolist(), [], None
    for z_um, next_um in zip(heights_um, [*heights_um[1:], None], strict=True):
        shot = focus_camera.at_height(z_um, next_um)
        scores.append(shot.measures.coarse_sharpness)
        if shot.shows_smear and (best is None or scores[-1] > scores[best]):
            best = len(scores) - 1
        if best and scores[best] > 2 * _SWEEP_CONTRAST * max(scores[0], scores[-1]):
            break
    if best is None or scores[best] < _SWEEP_CONTRAST * min(scores):
        return None
    if inside and best in (0, len(scores) - 1):
        return None
    near = slice(max(best - 1, 0), best + 2)
    return interpolate_peak(heights_um[: len(scores)][near], scores[near])


def climb(focus_camera: FocusCamera, first: Sequence[Shot], most_steps: int) -> Peak | None:
    """Step on from the first frames until the sharpest has duller frames on both sides."""
    focus = focus_camera.microscope.rig.focus
    step_um = CLIMB_STEP * focus_camera.objective.depth_of_field_um * focus.toward_slide
    shots = list(first)  # furthest from the slide first
    for _ in range(most_steps):
        top = _CLIMB_DROP * max(shot.measures.sharpness for shot in shots)
        ends = [end for end in (-1, 0) if shots[end].measures.sharpness > top]
        if not ends:
            break
        end = max(ends, key=lambda end: shots[end].measures.sharpness)
        z_um = shots[end].z_um + (step_um if end else -step_um)
        if focus.clip(z_um) != z_um:
            return None
        shots.insert(
            len(shots) if end else 0,
            focus_camera.at_height(z_um, z_um + step_um if end and len(shots) == 1 else None),
        )
    sharpness = [shot.measures.sharpness for shot in shots]
    best = shots[int(np.argmax(sharpness))]
    if max(sharpness[0], sharpness[-1]) > _CLIMB_DROP * max(sharpness) or not best.shows_smear:
        return None
    return Peak(best, interpolate_peak([shot.z_um for shot in shots], sharpness), shots)
