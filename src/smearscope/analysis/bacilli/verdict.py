"""Deciding on the few objects that a slide's result hangs on."""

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
    """One score from a stack centred on an object, and from its first sighting if that was whole.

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


def any_is_real(scores: Sequence[float], lone_score: float) -> bool:
    """Whether one or more of a slide's only objects is more likely a bacillus than not.

    Scores are calibrated on positive slides. Where nothing else suggests AFB, even odds take
    `lone_score` from one object, or less from each of several.
    """
    chances = expit(logit(np.clip(scores, *_SCORE_RANGE)) - logit(lone_score))
    return bool(np.prod(1 - chances) <= 0.5 + 1e-9)
