"""Recognise dirt on the optics, which shows at the same place in field after field."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit, pdtrc

_SAME_PLACE_UM = 1.2
_LEAST_REPEATS = 3
_CHANCE = 1e-5
_OUTSTANDING_LOG_ODDS = 4


def recurring(places_um: np.ndarray, scores: np.ndarray, field_um2: float) -> np.ndarray:
    """Mark the candidates at places in the frame that hold more of them than chance would.

    One that far outscores the others at its place is spared: a bacillus may lie behind a speck.
    """
    if len(places_um) == 0:
        return np.zeros(0, bool)
    tree = KDTree(places_um)
    others = tree.query_ball_point(places_um, _SAME_PLACE_UM, return_length=True) - 1
    expected = len(places_um) * np.pi * _SAME_PLACE_UM**2 / field_um2
    dusty = (others >= _LEAST_REPEATS) & (pdtrc(np.maximum(others - 1, 0), expected) < _CHANCE)
    # A fibre is found now here and now there along its length, and seldom at its ends.
    dusty |= KDTree(places_um[dusty]).query(places_um)[0] <= _SAME_PLACE_UM
    odds = logit(np.clip(scores, 0.02, 0.999))
    for index in np.flatnonzero(dusty & (odds > 0)):
        usual = np.median(odds[tree.query_ball_point(places_um[index], _SAME_PLACE_UM)])
        dusty[index] = odds[index] < usual + _OUTSTANDING_LOG_ODDS
    return dusty
