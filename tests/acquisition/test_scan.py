"""Whole scans through the Micro-Manager core, judged by the simulator's ground truth."""

import errno
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from scipy.spatial.distance import pdist

from smearscope.acquisition import pilot
from smearscope.analysis.tables import read_table
from smearscope.scans.folder import read_manifest
from smearscope.simulators import truth
from smearscope.simulators.settings import SAMPLES
from testkit.rigs import (
    BRIEF,
    HEAVY,
    QUICK,
    SMALL,
    AutomaticOperator,
    counted,
    faults,
    read,
    simulated,
    slide,
)


@pytest.fixture
def scan(tmp_path):
    def run(*changes, rig=QUICK, meddle=lambda step, done, bench, operator: None, **request):
        operator = AutomaticOperator(lambda step, done: meddle(step, done, bench, operator))
        with simulated(rig, *changes, operator=operator) as (microscope, bench):
            result = read(microscope, tmp_path, operator, **request)
            assert (microscope.z_um(), bench.lamp_on) == (microscope.rig.focus.retract_um, False)
        assert bench.collisions == []
        assert read_manifest(result.folder) == result.manifest
        return result, result.manifest.findings, bench

    return run


@pytest.fixture
def brief_scan(scan):
    """The same on a smaller rig, for tests in which the area read does not matter."""
    return partial(scan, rig=SMALL, protocol=BRIEF)


@pytest.mark.parametrize(
    ("grade", "fields"), [("negative", 300), ("scanty", 130), ("1+", 100), ("2+", 50), ("3+", 20)]
)
def test_each_load_gets_its_grade(scan, grade, fields):
    protocol = {"afb": {"fields_for_negative": fields}} if grade in ("scanty", "1+") else {}
    result, findings, bench = scan(slide(seed=21, **SAMPLES[grade]), protocol=protocol)
    assert (result.manifest.status, findings.grade) == ("complete", grade)
    assert fields <= findings.standard_fields < fields + 1
    assert truth.share_in_focus(bench, counted(result)) >= 0.95
    assert findings.afb_count == pytest.approx(truth.bacilli_in(bench, counted(result)), rel=0.2)
    centres_um = np.array([bench.exposure(number).centre_um for number in counted(result)])
    assert pdist(centres_um / (179, 112), "chebyshev").min() > 1
    assert np.ptp(centres_um, axis=0).max() > 1500


def test_the_reference_rig_places_tiles_and_stays_within_its_storage(scan, monkeypatch):
    surveys, survey = [], pilot.survey
    monkeypatch.setattr(pilot, "survey", lambda *a: surveys.append(survey(*a)) or surveys[0])
    tiles, send = [], pilot.FrameStream.send
    monkeypatch.setattr(
        pilot.FrameStream, "send", lambda s, f: tiles.append(f.number) or send(s, f)
    )
    full_frames = {
        "objectives": {"pilot": {"um_per_px": 0.93}, "detail": {"um_per_px": 0.093}},
        "simulator": {"frame_px": [1920, 1200]},
    }
    result, findings, bench = scan(full_frames, slide(seed=22, **SAMPLES["3+"]))

    true_um = np.array([bench.exposure(n).centre_um for n in tiles[: result.manifest.map.tiles]])
    on_smear = bench.slide.geometry.cover(*true_um.T) > 0.5
    error_px = (surveys[0].corners_px - true_um / 0.93)[on_smear]
    assert on_smear.sum() >= 10
    assert np.linalg.norm(error_px - error_px.mean(axis=0), axis=1).max() < 1
    with tifffile.TiffFile(result.folder / "map.ome.tif") as tiff:
        assert tiff.is_ome and len(tiff.series[0].levels) >= 4
    field_bytes = np.mean([(result.folder / each.image).stat().st_size for each in findings.fields])
    assert 300 * field_bytes < 110e6


@pytest.mark.parametrize(
    ("changes", "status", "reason"),
    [
        (slide(**SAMPLES["blank"]), "inadequate", "No smear"),
        (slide(size_um=[900, 700]), "inadequate", "a result needs 100"),
        (slide(**SAMPLES["too-thick"], size_um=[2300, 1600]), "inadequate", "too thick"),
        (slide(**SAMPLES["under-decolourised"]), "inadequate", "not the colour"),
        (slide(**SAMPLES["not-zn"]), "inadequate", "not the colour"),
        (faults(lamp_dies_after_frames=0), "failed", "no light"),
        (faults(stage_sticks_after_moves=0), "failed", "'XY' did not reach"),
        (faults(stage_sticks_after_moves=1, stage_reports_target=True), "failed", "stays the same"),
        (
            faults(stage_sticks_after_moves=40, stage_reports_target=True),
            "failed",
            "stays the same",
        ),
    ],
)
def test_an_incomplete_read_gives_a_reason_and_no_grade(brief_scan, changes, status, reason):
    result, findings, _ = brief_scan(slide(seed=23), changes)
    assert (result.manifest.status, findings.grade) == (status, None)
    assert reason in findings.reason
    assert reason != "too thick" or "thinner smear" in findings.advice[0]
    assert "not a negative result" in (result.folder / "report.html").read_text("utf-8")


def test_a_carpet_of_bacilli_is_three_plus(brief_scan):
    assert brief_scan(HEAVY, slide(seed=24, afb_per_field=2000, clumping=0.6))[1].grade == "3+"


def test_bacilli_seen_before_a_failure_stay_visible(scan):
    _, findings, _ = scan(slide(**SAMPLES["2+"]), faults(stage_sticks_after_moves=65))
    assert findings.grade is None
    assert findings.afb_count > 10


def test_too_few_fields_make_no_negative(brief_scan):
    result, findings, _ = brief_scan(slide(seed=25), fields=30)
    assert (result.manifest.status, round(findings.standard_fields - 0.5)) == ("inadequate", 30)


def test_asking_for_fields_turns_off_the_early_stop(brief_scan):
    findings = brief_scan(slide(afb_per_field=40), fields=30)[1]
    assert (findings.grade, int(findings.standard_fields)) == ("3+", 30)


@pytest.mark.parametrize("measure", ["brenner", "variance"])
def test_a_rough_steep_slide_stays_in_focus(scan, measure):
    rough = slide(seed=26, afb_per_field=4, relief_um=0.6, tilt_um_per_mm=6)
    result, findings, bench = scan(rough, protocol={"autofocus": {"measure": measure}})
    assert findings.grade == "2+"
    assert truth.share_in_focus(bench, counted(result)) >= 0.95


def test_focus_that_runs_the_other_way(brief_scan):
    inverted = {"limits_um": [-2100, 0], "retract_um": -1000, "slide_um": -2000}
    result, _, bench = brief_scan({"focus": inverted | {"larger_is_nearer": False}})
    assert truth.share_in_focus(bench, counted(result)) >= 0.95


def test_focus_is_found_again_after_a_knock(scan):
    knocks = []

    def knock(step, done, bench, operator):
        if step == "Reading fields" and done > 20 and not knocks:
            knocks.append(done)
            bench.slide.geometry._offset_um += 18

    result, findings, bench = scan(meddle=knock, fields=80)
    assert (len(knocks), findings.grade) == (1, "2+")
    assert truth.share_in_focus(bench, counted(result)) >= 0.95


def test_an_oil_objective_that_never_focuses_is_given_up(brief_scan):
    def misalign(step, done, bench, operator):
        bench.lenses[1] = replace(bench.lenses[1], offset_um=(0, 0, 300))

    result, findings, _ = brief_scan(meddle=misalign)
    assert (result.manifest.status, "not be focused" in findings.reason) == ("inadequate", True)


def test_a_small_smear_off_centre_is_found(scan):
    corner = slide(afb_per_field=25, centre_um=[22000, 11500], size_um=[2000, 1500])
    assert scan(corner)[1].grade == "3+"


def test_oil_is_remembered_and_keeps_the_dry_objective_away(brief_scan):
    _, _, first = brief_scan()
    objectives = [each.objective for each in first.exposures]
    assert objectives == sorted(objectives, reverse=True) and objectives[0] == "10x"
    result, findings, second = brief_scan()
    assert {each.objective for each in second.exposures} == {"100x"}
    assert (findings.grade, result.manifest.map.image) == ("2+", None)
    assert (result.folder / result.manifest.map.overview).exists()
    assert brief_scan(oiled=False)[2].exposures[0].objective == "10x"


@pytest.mark.parametrize("seed", range(3))
def test_an_oiled_blank_is_never_hit(brief_scan, seed):
    result = brief_scan(slide(seed=seed, **SAMPLES["blank"]), oiled=True)[0]
    assert result.manifest.status == "inadequate"


@pytest.mark.parametrize("when", ["Mapping the slide", "Reading fields"])
def test_a_cancelled_scan_keeps_what_it_read(brief_scan, when):
    def stop(step, done, bench, operator):
        operator.wants_to_stop |= step == when and done > 5

    result, findings, _ = brief_scan(meddle=stop)
    assert (result.manifest.status, findings.grade) == ("cancelled", None)
    assert bool(findings.fields) == (when == "Reading fields")
    assert all((result.folder / field.image).exists() for field in findings.fields)
    assert not (result.folder / "tiles").exists()


def test_a_full_disk_fails_the_scan(brief_scan, monkeypatch):
    write = Path.write_bytes

    def no_room_for_fields(path, data):
        if path.parent.name == "fields":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, data)

    monkeypatch.setattr(Path, "write_bytes", no_room_for_fields)
    result, findings, _ = brief_scan()
    assert (result.manifest.status, "No space left" in findings.reason) == ("failed", True)


def test_boxes_on_a_slide_paved_with_real_fields_sit_on_bacilli(scan, real_data):
    folder = real_data / "zn-znsm-tiles"
    _, findings, bench = scan(slide(folder=folder / "images", folder_um_per_px=0.17))
    assert findings.grade == "3+"
    boxes = {}
    for row in read_table(folder / "boxes.csv", ["image"]):
        boxes.setdefault(row.text("image"), []).append(
            [row.number(k) for k in ("x0", "y0", "x1", "y1")]
        )
    on_a_box = []
    for found in (each for each in findings.objects if each.state == "accepted"):
        offset_um = (np.array([found.x_px, found.y_px]) - (480, 300)) * 0.186
        file, x, y = bench.slide.source(*bench.exposure(found.field).centre_um + offset_um)
        on_a_box.append(any(a <= x <= c and b <= y <= d for a, b, c, d in boxes.get(file.name, [])))
    assert np.mean(on_a_box) > 0.8
