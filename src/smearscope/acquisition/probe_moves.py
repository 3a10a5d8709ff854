"""Measures how far the picture moves when the stage does."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from smearscope.acquisition.focus_camera import FocusCamera, Shot
from smearscope.analysis import texture
from smearscope.analysis.stitching.matching import match

_FRAME_SHARES = (0.55, 0.17, 0.05)  # shorter moves, for a field smaller than the rig file says
_LONGEST_MOVE_UM = 200
_STAGE_SCATTER_UM = 10
_MATCHED_SIDE_PX = 400


@dataclass(frozen=True)
class ProbeResult:
    """How the picture moved along one axis of the stage, and over what distance."""

    px_per_um: np.ndarray  # the picture's x and y, for a move along one axis of the stage
    length_um: float


def shift_px(first: Shot, second: Shot) -> np.ndarray | None:
    """Return where the second view lies in the first, or None if they do not match."""
    if not (first.shows_smear and second.shows_smear):
        return None
    return shift_between(first.frame.pixels, second.frame.pixels, reach_share=0.8)


def shift_between(first: np.ndarray, second: np.ndarray, reach_share: float) -> np.ndarray | None:
    """Return where one image lies in another, or None if they do not match.

    The search reaches as far as `reach_share` of the image's longer side.
    """
    factor = -(-max(first.shape) // _MATCHED_SIDE_PX)
    a, b = (
        cv2.cvtColor(texture.shrink(each, factor), cv2.COLOR_RGB2GRAY) for each in (first, second)
    )
    found = match(a, b, np.zeros(2), round(reach_share * max(a.shape)))
    return found.shift_px * factor if found else None


def probe_axis(focus_camera: FocusCamera, start: Shot, axis: int, moves: int) -> ProbeResult | None:
    """Move along one axis in equal steps, and measure how the picture moves.

    Returns None if the smear there shows too little.
    """
    rig, here_um = focus_camera.microscope.rig, np.array([start.frame.x_um, start.frame.y_um])
    frame_um = focus_camera.microscope.frame_px[axis] * focus_camera.objective.um_per_px
    low_um, high_um = rig.slide.search_area_um[axis::2]
    room_um = max(high_um - here_um[axis], low_um - here_um[axis], key=abs)
    for share in _FRAME_SHARES:
        move_um = min(share * frame_um, _LONGEST_MOVE_UM, abs(room_um) / (moves + 2))
        step_um = np.sign(room_um) * move_um * np.eye(2)[axis]
        places_um = (here_um + np.outer(range(1, moves + 2), step_um)).tolist()
        # The first move only takes up the backlash.
        shots, shifts = (focus_camera.at(x_um, y_um, start.z_um) for x_um, y_um in places_um), []
        for pair in pairwise(shots):
            if (shift := shift_px(*pair)) is None:
                break
            shifts.append(shift)
        shifts = _agreeing(shifts, _STAGE_SCATTER_UM / focus_camera.objective.um_per_px)
        if 2 * len(shifts) >= moves:
            return ProbeResult(np.mean(shifts, axis=0) / step_um[axis], len(shifts) * move_um)
        if not pair[1].shows_smear:
            break
    return None


def _agreeing(shifts_px: list[np.ndarray], slack_px: float) -> list[np.ndarray]:
    """Return the majority of shifts that agree, if any. Dust can make a false match."""
    groups = [[b for b in shifts_px if np.linalg.norm(a - b) < slack_px] for a in shifts_px]
    largest = max(groups, key=len, default=[])
    return largest if 3 * len(largest) > 2 * len(shifts_px) else []
