"""Combine an object's first score with those from a second look through focus."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.special import expit, logit

from smearscope.analysis.focus import brenner

_SCORE_RANGE = (0.01, 0.999)
_FIRST_SIGHT_SHARE = 0.3


def through_focus(
    scores: Sequence[float], crops: Sequence[np.ndarray], first_score: float | None
) -> float:
    """Return one score from a stack centred on an object, and from its first sighting if given.

    Blur makes grains and needles look like rods, so the planes in which the object itself is
    sharpest decide, and not those in which it scores best.
    """
    third = len(crops[0]) // 3
    middles = (cv2.GaussianBlur(crop[third:-third, third:-third, 1], (3, 3), 0) for crop in crops)
    sharpness = np.array([brenner(middle) for middle in middles]) + 1e-6
    odds = np.average(
        logit(np.clip(scores, *_SCORE_RANGE)), weights=(sharpness / sharpness.max()) ** 8
    )
    if first_score is not None and odds > logit(2 * _SCORE_RANGE[0]):
        odds += _FIRST_SIGHT_SHARE * (logit(np.clip(first_score, *_SCORE_RANGE)) - odds)
    return float(expit(odds))
