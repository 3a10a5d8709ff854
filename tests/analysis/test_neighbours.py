import numpy as np
import pytest

from smearscope.analysis.bacilli.neighbours import supported_scores

APART_PX = np.c_[np.arange(6) * 100, np.zeros(6)]


def test_an_unclear_object_gains_from_each_plain_bacillus_up_to_three():
    scores = [supported_scores(APART_PX[: n + 1], np.r_[0.3, [0.9] * n])[0] for n in range(6)]
    assert scores[0] == pytest.approx(0.3)
    assert scores[0] < scores[1] < 0.5 < scores[3] == scores[5]


def test_unclear_objects_do_not_support_each_other():
    assert supported_scores(APART_PX, np.full(6, 0.45)) == pytest.approx(0.45)


def test_the_parts_of_one_body_do_not_support_each_other():
    scores = np.r_[0.3, [0.9] * 5]
    assert supported_scores(APART_PX / 20, scores) == pytest.approx(scores)
