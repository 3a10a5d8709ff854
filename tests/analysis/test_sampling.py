from itertools import islice

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from smearscope.analysis.sampling import plan_runs
from smearscope.analysis.smear_map import SmearMap, from_samples

sizes_um = st.tuples(st.floats(60, 400), st.floats(60, 400))

GLASS = from_samples(np.full((2, 2, 3), 200), (0, 0), 1000)  # too coarse to rule anything out


@settings(max_examples=40)
@given(st.floats(-1e5, 1e5), sizes_um, st.floats(10, 3000), st.integers(1, 12))
def test_fields_stay_in_the_area_and_never_overlap(x0, field_um, side_um, run_fields):
    runs = list(plan_runs((x0, 0, x0 + side_um, side_um), field_um, run_fields, GLASS))
    centres = np.concatenate(runs)
    assert np.all((centres >= (x0, 0)) & (centres <= (x0 + side_um, side_um)))
    assert np.all(pdist(centres / np.add(field_um, 10), "chebyshev") > 1)
    assert max(map(len, runs)) <= run_fields


def striped_map():
    """From the left, 3 mm each: glass, good smear, smear red with bacilli, thick smear."""
    stripes = np.array([(240, 240, 240), (170, 200, 230), (170, 60, 140), (40, 90, 180)], np.uint8)
    colour = np.tile(np.repeat(stripes, 200, axis=0), (300, 1, 1))
    return SmearMap(colour, colour[..., 0] < 240, (0, 0), 15)


def test_runs_spread_over_well_made_smear_whatever_its_load():
    runs = list(islice(plan_runs((0, 0, 12000, 4500), (179, 112), 10, striped_map()), 30))
    x_um, y_um = np.concatenate(runs).T
    assert 3000 < x_um.min() < 4000 and 8000 < x_um.max() < 9100
    assert np.ptp(y_um) > 3000
    assert 0.35 < np.mean(x_um > 6000) < 0.65


def test_thick_smear_comes_last_and_glass_never():
    x_um = np.concatenate(list(plan_runs((0, 0, 12000, 4500), (179, 112), 10, striped_map())))[:, 0]
    assert x_um.min() > 3000
    assert x_um[-100:].min() > 8900
