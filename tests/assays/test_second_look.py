from dataclasses import replace

import cv2
import numpy as np
import pytest

from smearscope.analysis.bacilli.dust import recurring
from smearscope.analysis.bacilli.rescoring import through_focus
from smearscope.analysis.images import read_rgb
from smearscope.assays.afb import second_look
from smearscope.simulators import truth
from testkit.rigs import BRIEF, QUICK, SMALL, counted, read, simulated, slide


def with_fibre(microscope, detector, frames):
    """Lay something as red and as slim as a bacillus on the optics, for a span of frames."""
    shadow = np.zeros((600, 960, 3), np.float32)
    cv2.line(shadow, (472, 296), (488, 303), (0.12, 0.7, 0.25), 2)
    clear, snap = np.exp(-cv2.GaussianBlur(shadow, (0, 0), 0.9)), microscope.snap

    def dirty(*meanwhile):
        frame = snap(*meanwhile)
        pixels = (frame.pixels * clear).astype(np.uint8) if frame.number in frames else frame.pixels
        return replace(frame, pixels=pixels)

    microscope.snap = dirty


@pytest.mark.parametrize(
    ("frames", "looked_again"), [(range(10**6), False), (range(150, 154), True)]
)
def test_dirt_on_the_optics_makes_no_scanty(tmp_path, detector, frames, looked_again):
    clean = slide(seed=31, artefacts_per_field=0)
    with simulated(QUICK, clean, {"simulator": {"dust_specks": 0}}) as (microscope, _):
        with_fibre(microscope, detector, frames)
        findings = read(microscope, tmp_path, fields=100).manifest.findings
    fibres = [each for each in findings.objects if np.hypot(each.x_px - 480, each.y_px - 300) < 9]
    assert findings.grade == "negative"
    assert max(each.first_score or each.score for each in fibres) > 0.5
    assert {(each.state, bool(each.stack)) for each in fibres} == {("rejected", looked_again)}


def test_a_few_bacilli_are_confirmed_and_their_stacks_kept(tmp_path):
    with simulated(QUICK, slide(seed=32, afb_per_field=0.04, clumping=0)) as (microscope, bench):
        result = read(microscope, tmp_path, fields=100)
    accepted = [each for each in result.manifest.findings.objects if each.state == "accepted"]
    assert len(accepted) == truth.bacilli_in(bench, counted(result)) > 0
    for each in accepted:
        planes = np.array([read_rgb(result.folder / name) for name in each.stack], float)
        middle = (planes[..., 1] / planes[..., 0])[:, 25:35, 25:35].min(axis=(1, 2))
        assert len(planes) == 5
        assert middle.argmin() in (1, 2, 3)  # the rod is centred, and reddest in focus


def test_the_sharpest_plane_and_the_first_sighting_both_add_evidence():
    sharp = np.random.default_rng(0).integers(255, size=(60, 60, 3), dtype=np.uint8)
    crops = [cv2.blur(sharp, (9, 9)), sharp, cv2.blur(sharp, (9, 9))]
    assert through_focus([0.99, 0.3, 0.99], crops, None) == pytest.approx(0.3, abs=0.01)
    assert (
        through_focus([0.1, 0.45, 0.1], crops, 0.95) > 0.5 > through_focus([0.55] * 3, crops, 0.2)
    )


def test_one_object_is_judged_by_the_usual_score(tmp_path, monkeypatch):
    monkeypatch.setattr(second_look, "through_focus", lambda scores, *_: min(max(scores), 0.51))
    with simulated(SMALL, slide(seed=33, artefacts_per_field=0)) as (microscope, bench):
        place_um = bench.exposure(counted(read(microscope, tmp_path, fields=1))[0]).centre_um
    planted = slide(seed=33, artefacts_per_field=0, planted_um=[np.add(place_um, 20).tolist()])
    with simulated(SMALL, planted) as (microscope, _):
        summary = read(microscope, tmp_path, protocol=BRIEF, oiled=False).summary()
    assert (summary["grade"], summary["afb_count"]) == ("scanty", 1)


def test_dust_is_told_from_chance_and_from_a_bacillus_behind_it():
    rng = np.random.default_rng(0)
    scattered_um, speck_um = rng.uniform(0, (179, 112), (3000, 2)), rng.normal(50, 0.2, (40, 2))
    scores = np.r_[np.full(3000, 0.99), np.full(39, 0.2), 0.99]
    dusty = recurring(np.r_[scattered_um, speck_um], scores, 20_000)
    assert dusty[:3000].sum() <= 2
    assert dusty[3000:].tolist() == [True] * 39 + [False]


def test_a_fibre_is_dust_to_its_ends():
    along_um = np.array([-1.4, -0.3, -0.1, 0.1, 0.3, 1.4, 4])
    dusty = recurring(np.c_[along_um, np.zeros(7)], np.full(7, 0.6), 20_000)
    assert dusty.tolist() == [True] * 6 + [False]
