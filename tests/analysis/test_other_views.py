import numpy as np
import pytest

from smearscope.analysis.bacilli.other_views import averaged_scores

LEVEL = np.full(3, 200.0)


def rescored(spots_px, places_px, scores):
    """Average over views in which each dark spot scores 0.99 and nothing else is seen."""
    working = np.full((200, 300, 3), 200, np.uint8)
    for x_px, y_px in spots_px:
        working[y_px - 1 : y_px + 2, x_px - 1 : x_px + 2] = 0

    def read(views, middles_px):
        seen_px = np.argwhere(views[..., 1] < 60)[:, ::-1] + 0.5
        return seen_px, np.full(len(seen_px), 0.99)

    places_px, singles = np.array(places_px) + 0.5, np.zeros(len(scores), bool)
    return averaged_scores(working, LEVEL, places_px, np.array(scores), singles, read)


def test_an_unclear_object_gains_only_if_other_views_show_it():
    seen, unseen, clear = rescored([(60, 50)], [(60, 50), (200, 50), (200, 150)], [0.4, 0.9, 0.995])
    assert seen > 0.9 and unseen < 0.1 and clear == 0.995


def test_a_weak_peak_does_not_borrow_its_neighbours_score():
    assert rescored([(60, 50)], [(60, 50), (68, 50)], [0.995, 0.3])[1] < 0.1


def test_what_the_edge_cuts_off_never_gains():
    assert rescored([(5, 50)], [(5, 50)], [0.3]) == pytest.approx([0.3])
