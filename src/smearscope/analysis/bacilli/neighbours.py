"""Let the plain bacilli of a field count in favour of its unclear objects.

A faint rod or a tangle is more likely to be acid-fast among bacilli than in a field with none.
"""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

_PLAIN_SCORE = 0.7
# The odds rise by a step for each plain bacillus, up to a limit chosen on validation images.
_MOST_STEPS, _MOST_LOG_ODDS = 3, 1.4
_SAME_BODY_PX = 55  # the parts of one crystal or lake of stain must not support each other
_MOST_COMPARED = 20
_CROWD = 6


def is_crowded(scores: np.ndarray) -> bool:
    """Tell whether a field holds so many plain bacilli that no result hangs on an unclear one."""
    return bool(np.sum(scores >= _PLAIN_SCORE) >= _CROWD)


def supported_scores(places_px: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return a field's scores, each raised for the plain bacilli elsewhere in the field."""
    best = np.argsort(-scores, kind="stable")[:_MOST_COMPARED]
    apart_px = cdist(places_px, places_px[best[scores[best] >= _PLAIN_SCORE]])
    steps = np.minimum((apart_px > _SAME_BODY_PX).sum(axis=1), _MOST_STEPS)
    return expit(logit(scores) + _MOST_LOG_ODDS * steps / _MOST_STEPS)
