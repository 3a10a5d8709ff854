import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.errors import InputError
from smearscope.scans.slides import OilRecord, clean_slide_id


@pytest.mark.parametrize(
    "typed",
    [
        "POS-1\u200b",
        "\ufeffPOS-1",
        "PO\u00adS-1",
        "pos\u20131",
        "\u202aPOS-1\u202c",
        "\uff30OS-1\ufe0f",
    ],
)
def test_an_id_that_looks_the_same_has_the_same_oil_record(tmp_path, typed):
    OilRecord(tmp_path, "POS-1").set(True)
    assert OilRecord(tmp_path, clean_slide_id(typed)).oiled


@pytest.mark.parametrize("typed", ["2027-\u202e2410", "\u200b", "\u3164", "\u095b" * 61])
def test_an_id_that_is_not_what_it_seems_is_refused(typed):
    with pytest.raises(InputError, match="slide ID"):
        clean_slide_id(typed)


@given(st.text(max_size=20))
def test_a_clean_id_is_printable_and_stays_as_it_is(typed):
    try:
        slide_id = clean_slide_id(typed)
    except InputError:
        return
    assert clean_slide_id(slide_id) == slide_id == " ".join(slide_id.split())
