import tracemalloc

import cv2
import numpy as np
import pytest

from smearscope.analysis.focus import measure_focus
from smearscope.simulators.optics import Lens
from testkit.fields import DRY, Scene
from testkit.rigs import QUICK, simulated


def test_a_seed_fixes_the_slide_whatever_was_seen_before():
    wandered = Scene(afb_per_field=20)
    wandered.frame((15000, 9000))
    np.testing.assert_array_equal(wandered.bacilli_px(), Scene(afb_per_field=20).bacilli_px())
    np.testing.assert_array_equal(Scene().frame(), Scene().frame())
    assert np.abs(Scene().frame().astype(int) - Scene(seed=12).frame()).mean() > 5


def test_both_objectives_see_the_same_slide():
    near = cv2.resize(Scene().frame(), (192, 120), interpolation=cv2.INTER_AREA)
    far = Scene((192, 120)).frame(lens=DRY)
    assert np.corrcoef(near[..., 0].ravel(), far[..., 0].ravel())[0, 1] > 0.9


def test_the_load_is_in_bacilli_per_standard_field():
    slide = Scene(afb_per_field=8).slide
    x_um, y_um = np.meshgrid(np.arange(18000, 22000, 20), np.arange(8000, 12000, 20))
    fields = slide.geometry.cover(x_um, y_um).mean() * 16 / 0.02
    bacilli = np.count_nonzero(slide.bodies_in((18000, 8000, 22000, 12000))["group_size"])
    assert bacilli / fields == pytest.approx(8, rel=0.1)


def test_blur_grows_alike_on_both_sides_of_focus():
    scene = Scene()
    below, sharp, above = (
        measure_focus(scene.frame(defocus_um=z), 1).sharpness for z in (-1, 0, 1)
    )
    assert below == pytest.approx(above, rel=0.1)
    assert sharp > 1.5 * above


def test_memory_does_not_grow_with_the_area_seen():
    scene, lens, used = Scene((120, 120), size_um=(70000, 70000)), Lens("", 0.25, 7.44, 5), []
    tracemalloc.start()
    for row in range(4):
        for column in range(12):
            scene.frame((8000 + 1600 * column, 5000 + 1500 * row), lens=lens)
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[-1] < 1.2 * used[0]


def test_a_field_takes_the_reference_rigs_time():
    with simulated(QUICK) as (microscope, bench):
        started_s = bench.clock.now_s()
        microscope.move(20000, 10112)
        microscope.snap()
        assert bench.clock.now_s() - started_s == pytest.approx(0.047 + 0.025 + 0.030, abs=0.002)


def test_the_stage_has_backlash_that_it_does_not_report():
    with simulated(QUICK, {"simulator": {"xy_repeatability_um": 0}}) as (microscope, bench):
        landed_um = []
        for start_um in (19900, 20100):
            microscope.move(start_um, 10000)
            microscope.move(20000, 10000)
            landed_um.append(bench.xy.load_um()[0])
        assert (microscope.xy_um(), np.diff(landed_um)) == ((20000, 10000), 5)
