import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.assays.afb.grading import Tally, count_words, grade, indicated_grade, on_cdc_scale

ORDER = ["negative", "scanty", "1+", "2+", "3+"]
areas, counts = st.floats(0, 1000), st.integers(0, 20_000)


@pytest.mark.parametrize(
    ("fields", "afb", "expected"),
    [
        (300, 0, "negative"),
        (299, 0, None),
        (300, 1, "scanty"),
        (100, 9, "scanty"),
        (99, 9, None),
        (100, 10, "1+"),
        (100, 99, "1+"),
        (50, 49, None),
        (50, 50, "2+"),
        (50, 500, "2+"),
        (20, 200, None),
        (20, 201, "3+"),
        (300.4, 30, "1+"),
        (50.6, 505, "3+"),
        (19, 5000, None),
        (sum([0.1] * 1000), 10, "1+"),
    ],
)
def test_the_edges_of_the_scale(fields, afb, expected):
    assert grade(Tally(fields, afb), 300) == expected


@given(areas, counts, counts, st.integers(1, 1000))
def test_a_negative_needs_the_whole_area_and_no_bacillus(fields, graded, other, wanted):
    if grade(Tally(fields, graded, other), wanted) == "negative":
        assert graded + other == 0
        assert fields > max(wanted, 100) - 0.001


@given(areas, counts, counts)
def test_more_bacilli_never_lower_the_grade(fields, afb, more):
    before, after = (indicated_grade(Tally(fields, n)) for n in (afb, afb + more))
    assert ORDER.index(after) >= ORDER.index(before)


@given(st.floats(100, 1000), st.integers(1, 20_000))
def test_bacilli_outside_the_area_read_make_no_more_than_a_scanty(fields, other):
    assert grade(Tally(fields, 0, other), 300) == "scanty"


@pytest.mark.parametrize(
    ("fields", "afb", "symbol"),
    [
        *[(300, 0, "negative"), (100, 0, None), (300, 2, "doubtful"), (300, 3, "1+")],
        *[(150, 1, None), (299, 2, None), (100, 1, "1+"), (100, 10, "2+"), (50, 50, "3+")],
        *[(50, 450, "3+"), (50, 451, "4+")],
    ],
)
def test_the_cdc_scale(fields, afb, symbol):
    assert on_cdc_scale(Tally(fields, afb)) == symbol


@given(st.floats(20, 400), st.integers(1, 600), st.integers(0, 9))
def test_the_grade_follows_from_the_printed_figures(area, graded, other):
    words = count_words(tally := Tally(area, graded, other), per_100_fields=True)
    afb, fields, per_100 = map(float, re.findall(r"[\d.]+", words)[:3])
    steps = afb / fields >= 0.1, afb / fields >= 1, afb / fields > 10
    assert indicated_grade(tally) == ORDER[1 + sum(steps)]
    assert (per_100 < 10) == (indicated_grade(tally) == "scanty")
