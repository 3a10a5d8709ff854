import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.analysis.focus import MEASURES, interpolate_peak, measure_focus
from smearscope.analysis.images import find_images, read_rgb
from smearscope.analysis.surface import FocusSurface, Place
from testkit.fields import Scene


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(("stack", "sharpest"), [("blood", {4, 5}), ("cytology", {14, 15})])
def test_measures_peak_at_the_sharpest_plane_of_real_stacks(real_data, measure, stack, sharpest):
    # The sharpest planes are model-labelled, from enlarged crops.
    planes = map(read_rgb, find_images(real_data / "focus-stacks" / stack))
    assert np.argmax([measure_focus(plane, 1, measure).sharpness for plane in planes]) in sharpest


@pytest.mark.parametrize("measure", MEASURES)
def test_three_frames_locate_the_peak(measure):
    scene, heights_um = Scene(), [-0.33, 0.15, 0.63]
    sharpness = [measure_focus(scene.frame(defocus_um=z), 1, measure).sharpness for z in heights_um]
    assert abs(interpolate_peak(heights_um, sharpness)) < 0.1


@given(st.floats(-0.49, 0.49), st.floats(0.4, 5), st.sampled_from([1, -1]))
def test_a_gaussian_peak_is_interpolated_exactly(peak_um, width_um, direction):
    heights_um = direction * np.arange(-2.0, 3)
    sharpness = np.exp(-0.5 * ((heights_um - peak_um) / width_um) ** 2)
    assert interpolate_peak(heights_um, sharpness) == pytest.approx(peak_um, abs=1e-6)


def test_dusty_glass_is_not_smear():
    assert measure_focus(Scene(thickness=0, dust_specks=8).frame(), 1).structure < 0.15
    assert measure_focus(Scene().frame(), 1).structure > 0.9


def test_a_view_repeats_only_at_its_own_place():
    scene = Scene()
    here, jolted, next_field = (
        measure_focus(scene.frame((20000 + dx, 10000)), 1) for dx in (0, 2, 127)
    )
    assert jolted.repeats(here, 5)
    assert not next_field.repeats(here, 5)


def test_the_pilots_tilt_serves_the_other_objective():
    surface = FocusSurface()
    for x_um in range(0, 10_001, 1000):
        for y_um in (0, 2000, 4000):
            surface.add(Place(x_um, y_um, 0, "10x"), 2000 + 0.002 * x_um - 0.001 * y_um, 0.5)
    assert surface.predict(Place(0, 0, 0, "100x")).sd_um > 10
    surface.add(Place(0, 0, 0, "100x"), 2008, 0.05)
    far = surface.predict(Place(9000, 3000, 0, "100x"))
    assert far.z_um == pytest.approx(2008 + 18 - 3, abs=0.5)
    assert surface.predict(Place(100, 0, 0, "100x")).sd_um < far.sd_um < 2


def test_a_dense_pass_gives_the_shape_of_places_that_it_left_long_ago():
    def height_um(x_um, y_um):
        return 2000 + np.sin(x_um / 500) * np.cos(y_um / 500)

    surface = FocusSurface()
    for x_um in range(0, 15_000, 500):
        for y_um in range(0, 3000, 500):
            surface.add(Place(x_um, y_um, 0, "40x"), height_um(x_um, y_um), 0.1)
    surface.fix_shape()
    surface.add(Place(14_000, 0, 0, "100x"), height_um(14_000, 0) + 8, 0.05)
    for x_um in (800, 2400):
        forecast = surface.predict(Place(x_um, 1500, 0, "100x"))
        assert forecast.z_um == pytest.approx(height_um(x_um, 1500) + 8, abs=0.25)
