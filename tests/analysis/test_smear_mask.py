import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from smearscope.analysis.bacilli.quality import assess
from smearscope.analysis.images import decode, encode
from smearscope.analysis.smear_mask import fill_outside, smear_mask
from testkit.fields import Scene

RADIUS_PX = 290


@pytest.fixture(scope="module")
def field():
    return Scene(afb_per_field=40).frame()


def through_an_eyepiece(field, width_px, surround=5):
    """The middle of the field as a soft-edged disc, in a frame of the given width."""
    disc = cv2.circle(np.zeros((600, 600), np.float32), (300, 300), RADIUS_PX, 1, -1)
    disc = cv2.GaussianBlur(disc, (0, 0), 2)[..., None]
    view = (field[:, 180:780] * disc + surround * (1 - disc)).astype(np.uint8)
    margins = (0, 0), ((width_px - 600) // 2,) * 2, (0, 0)
    return decode(encode(np.pad(view, margins, constant_values=surround), ".jpg"))


def with_captions(field, ink):
    """Gives the frame, and where it was drawn on."""
    drawn = Image.new("L", field.shape[1::-1])
    pen, font = ImageDraw.Draw(drawn), ImageFont.load_default(22)
    pen.text((12, 12), "2027-01-05 14:32:07", 255, font)
    pen.text((830, 535), "20 um", 255, font)
    pen.rectangle((810, 566, 918, 571), 255)
    frame = Image.composite(Image.new("RGB", drawn.size, ink), Image.fromarray(field), drawn)
    return decode(encode(np.asarray(frame), ".jpg")), np.asarray(drawn) > 0


@pytest.mark.parametrize(
    "slide", [{}, {"thickness": 0}, {"thickness": 6}, {"afb_per_field": 2000}], ids=str
)
def test_a_full_frame_is_all_smear(slide):
    assert smear_mask(Scene(**slide).frame()) is None


@pytest.mark.parametrize(("width_px", "surround"), [(600, 5), (800, 25), (1300, 0), (1066, 255)])
def test_a_disc_has_one_readable_area_whatever_surrounds_it(field, width_px, surround):
    frame = through_an_eyepiece(field, width_px, surround)
    mask = smear_mask(frame)
    assert 0.9 < mask.sum() / (np.pi * RADIUS_PX**2) < 1
    quality = assess(fill_outside(frame, mask), np.zeros((150, -(-width_px // 4))), True, mask)
    assert quality.fault is None
    assert quality.readable_share == pytest.approx(mask.mean(), rel=0.02)


def test_black_bars_beside_a_picture_are_not_smear(field):
    mask = smear_mask(np.pad(field, ((0, 0), (200, 200), (0, 0))))
    assert mask[:, 230:-230].all() and not mask[:, :200].any() and not mask[:, -200:].any()


@pytest.mark.parametrize("ink", ["black", "red", "yellow"])
def test_a_scale_bar_and_a_time_stamp_are_not_smear(field, ink):
    frame, drawn = with_captions(field, ink)
    mask = smear_mask(frame)
    assert not mask[drawn].any() and mask.mean() > 0.96


def test_a_caption_is_found_on_a_camera_that_stripes_its_rows(field):
    striped = field.copy()
    striped[::2] = cv2.subtract(field[::2], np.full_like(field[::2], 13))
    frame, drawn = with_captions(striped, "red")
    assert not smear_mask(frame)[drawn].any()


def test_a_caption_does_not_make_a_blurred_field_look_sharp(field):
    frame = with_captions(cv2.GaussianBlur(field, (0, 0), 8), "black")[0]
    mask = smear_mask(frame)
    quality = assess(fill_outside(frame, mask), np.zeros((150, 240)), True, mask)
    assert quality.shares()[None] == 0
