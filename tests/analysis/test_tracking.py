import cmath

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.analysis.tracking.focus_judge import FocusJudge
from smearscope.analysis.tracking.poses import Pose
from smearscope.analysis.tracking.selection import ShotSelector
from smearscope.analysis.tracking.sharpness import Edges
from smearscope.analysis.tracking.thumbnails import Thumbnail
from smearscope.analysis.tracking.tracker import Position, Shot

LIT = np.ones((100, 100), np.uint8)
places = st.complex_numbers(max_magnitude=1e4)
poses = st.builds(Pose, places, st.floats(-4, 4).map(lambda angle: cmath.rect(1, angle)))


def chosen(sharpness, step_um=0, in_focus=True, places_um=None, judge=None):
    """The sharpness of the frames that are chosen to count, or else only to be searched."""
    selector, thumbnail = ShotSelector(judge or FocusJudge()), Thumbnail(LIT, LIT, LIT, 1, 0.02)
    edges = Edges(*np.ones((2, 4, 3, 3)))
    places_um = places_um or step_um * np.arange(len(sharpness))
    shots = [
        Shot(LIT, thumbnail, edges, each, Position(1, at_um))
        for at_um, each in zip(places_um, sharpness, strict=True)
    ]
    kept = [each for shot in shots for each in selector.offer(shot)] + selector.flush()
    return [each.shot.sharpness for each in kept if each.in_focus.any() == in_focus]


@given(poses, poses, places)
def test_poses_compose_and_invert(outer, inner, place):
    assert (outer @ inner)(place) == pytest.approx(outer(inner(place)), abs=1e-6)
    assert outer.inverse(outer(place)) == pytest.approx(place, abs=1e-6)


def test_a_soft_field_counts_only_if_the_focus_went_through_its_best():
    assert chosen([0.31, 0.31, 0.35, 0.32]) == [0.35]
    assert chosen([0.33, 0.33, 0.35, 0.33]) == []  # compression alone makes such a peak
    assert chosen([0.31, 0.32, 0.34, 0.35]) == []  # it may have been getting sharper still
    assert chosen([0.35, 0.35, 0.35, 0.35]) == []
    assert chosen([0.28, 0.28, 0.31, 0.28]) == []
    assert chosen([0.31, 0.31, 0.35, 0.32], step_um=1) == []  # motion explains the duller ones


def test_a_movement_gives_the_sharpest_frame_of_each_span():
    assert chosen([0.4, 0.45, 0.41, 0.42, 0.3, 0.44, 0.3, 0.3, 0.3], step_um=15) == [0.45, 0.44]


def test_a_soft_pause_is_searched_and_a_soft_movement_is_not():
    assert chosen([0.31, 0.32, 0.34, 0.35], in_focus=False) == [0.35]
    assert chosen([0.31, 0.32, 0.4, 0.35], in_focus=False) == []
    assert chosen([0.31, 0.32, 0.34, 0.35], step_um=15, in_focus=False) == []


def test_a_camera_that_sharpens_its_pictures_must_reach_more():
    assert chosen([0.6, 0.62, 0.6, 0.42, 0.58], step_um=50) == [0.6, 0.62, 0.6, 0.58]
    assert 0.42 in chosen([0.45, 0.46, 0.45, 0.42], step_um=50)


def test_a_soft_camera_is_believed_once_the_focus_has_been_turned():
    def counts(*stops):
        judge = FocusJudge()
        places = [(50 * n, each) for n, stop in enumerate(stops) for each in (stop[0], *stop)]
        chosen([each for _, each in places], places_um=[at for at, _ in places], judge=judge)
        return [judge.is_in_focus(each) for each in (0.32, 0.35, 0.39)]

    assert counts(*[(0.35, 0.36, 0.35)] * 3) == [False, False, False]  # as when it sharpens a blur
    assert counts(*[(0.37, 0.39, 0.38)] * 3) == [False, False, True]
    assert counts(*[(0.3, 0.39, 0.38)] * 3) == [False, True, True]
    assert counts(*[(0.3, 0.45, 0.44)] * 3) == [False, False, True]
