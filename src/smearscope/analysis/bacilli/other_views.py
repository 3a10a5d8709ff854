"""Score unclear objects again, turned and at other sizes, and average their scores.

A bacillus looks like one in every view. A speck or a gap between nuclei that scored well by chance
seldom does so again.
"""

from collections.abc import Callable
from itertools import product

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

_VIEWS = ((0.82, 30), (1, 135), (1.22, 255))  # magnification, and turn in degrees
_TILE_PX, _EDGE_PX = 128, 14
_UNCLEAR_SCORES = 0.05, 0.98
_MOST_OBJECTS = 8  # bounds the time
_SCORE_RANGE = 0.01, 0.9999  # so that no single view outweighs the rest
_SINGLE_REACH_PX, _CLUSTER_REACH_PX = 10, 18

# Takes a picture and the places of interest in it. Returns the nearby objects' places and scores.
Reading = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def averaged_scores(
    working: np.ndarray,
    level: np.ndarray,
    places_px: np.ndarray,
    scores: np.ndarray,
    clustered: np.ndarray,
    read: Reading,
) -> np.ndarray:
    """Return the scores of a field's objects, with the unclear ones averaged over more views."""
    unclear = np.flatnonzero((scores > _UNCLEAR_SCORES[0]) & (scores < _UNCLEAR_SCORES[1]))
    unclear = unclear[np.argsort(np.abs(scores[unclear] - 0.5), kind="stable")[:_MOST_OBJECTS]]
    if len(unclear) == 0:
        return scores
    tiles = [_tile(working, level, at, *view) for at, view in product(places_px[unclear], _VIEWS)]
    middles_px = _TILE_PX * np.c_[np.full(len(tiles), 0.5), np.arange(len(tiles)) + 0.5]
    seen_px, seen_scores = read(np.concatenate(tiles), middles_px)
    # An object must not borrow the score of a stronger neighbour.
    to_stronger_px = np.where(
        scores > scores[unclear, None], cdist(places_px[unclear], places_px), np.inf
    )
    reach_px = np.where(clustered[unclear], _CLUSTER_REACH_PX, _SINGLE_REACH_PX)
    reach_px = np.minimum(reach_px, to_stronger_px.min(axis=1) / 2).repeat(len(_VIEWS))
    is_near = cdist(middles_px, seen_px) < reach_px[:, None]
    again = (is_near * seen_scores).max(axis=1, initial=0).reshape(len(unclear), -1)
    averaged = scores.copy()
    averaged[unclear] = expit(logit(np.c_[scores[unclear], again].clip(*_SCORE_RANGE)).mean(axis=1))
    # The end of a crystal that the field's edge cuts off looks like a whole rod once it is turned.
    at_edge = np.minimum(places_px, working.shape[1::-1] - places_px).min(axis=1) < _EDGE_PX
    return np.where(at_edge, np.minimum(averaged, scores), averaged)


def _tile(
    working: np.ndarray, level: np.ndarray, place_px: np.ndarray, zoom: float, turn_deg: float
) -> np.ndarray:
    """Cut a turned and magnified square around a place."""
    warp = cv2.getRotationMatrix2D((place_px - 0.5).tolist(), turn_deg, zoom)
    warp[:, 2] += _TILE_PX / 2 - place_px
    return cv2.warpAffine(working, warp, (_TILE_PX, _TILE_PX), borderValue=level.tolist())
