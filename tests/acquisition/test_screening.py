"""Searching the whole smear through a dry objective, from the scan to the signed report."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from smearscope.acquisition.screening import frame_centres, shortfalls
from smearscope.analysis.screening import ScreenNetwork
from smearscope.assays.afb.screener import BacillusScreener
from smearscope.drivers.microscope import Frame
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.scans.manifest import CandidateRecord, ScreenRecord
from smearscope.scope.rig_file import load_rig
from smearscope.scope.settings_files import merged
from smearscope.simulators.optics import Lens
from testkit.fields import Scene
from testkit.rigs import BRIEF, SMALL, read, simulated, slide, write_rig
from testkit.screening import places_on_smear, screening_rig, share_screened, watching_the_screen
from testkit.station import Slide, text_of

SEED, SIZE_UM = 3, (2400, 1700)
PLANTED_UM = places_on_smear(8, SEED, size_um=SIZE_UM)
SCREENING = merged(
    screening_rig("20x"),
    SMALL,
    {"slide": {"search_area_um": [18600, 9000, 21400, 11000]}},
    slide(size_um=SIZE_UM, artefacts_per_field=0),
)


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """A slide with a few bacilli, on an uncalibrated rig."""
    on_stage = slide(seed=SEED, planted_um=PLANTED_UM.tolist())
    protocol = merged(BRIEF, {"afb": {"screen_candidates": 12}})
    with simulated(SCREENING, on_stage) as (microscope, bench), watching_the_screen() as frames:
        result = read(microscope, tmp_path_factory.mktemp("data"), protocol=protocol)
    return result, bench, frames


def test_no_strip_of_readable_smear_is_left_unsearched(scanned):
    result, bench, frames = scanned
    shown, in_focus = share_screened(bench, frames, places_on_smear(2000, SEED, size_um=SIZE_UM))
    screen = result.manifest.findings.screen
    assert shown > 0.99 and in_focus > 0.95
    assert result.summary()["screened_mm2"] == pytest.approx(screen.readable_mm2, rel=0.03)
    assert 2.4 < screen.readable_mm2 < np.pi / 4 * np.prod(SIZE_UM) / 1e6
    assert bench.collisions == [] and result.manifest.flags == ()


def test_candidates_are_found_again_and_never_enter_the_density(scanned):
    result, bench, _ = scanned
    findings, summary = result.manifest.findings, result.summary()
    targeted = {field.number for field in findings.fields if field.targeted}
    accepted = [each for each in findings.objects if each.state == "accepted"]
    places_um = np.add(
        [(each.x_um, each.y_um) for each in accepted], bench.lenses[-1].offset_um[:2]
    )
    distances_um = np.linalg.norm(places_um[:, None] - PLANTED_UM, axis=2)
    assert distances_um.min(axis=1).max() < 10
    assert len(set(distances_um.argmin(axis=1))) == len(accepted)  # none counts twice
    from_screen = [each for each in accepted if each.field in targeted]
    assert len(from_screen) == summary["screen_afb"] >= 2
    assert all(each.stack and not each.graded for each in from_screen)
    assert all(each.examined for each in findings.screen.candidates)
    assert summary["grade"] == "scanty" and summary["standard_fields"] < 102
    assert summary["afb_count"] == len(accepted)


def test_the_two_findings_stay_apart_through_review(scanned, lab):
    result, *_ = scanned
    shutil.copytree(result.folder, lab.data / "scans" / result.folder.name)
    assert lab.file_new_scans() == []
    case, findings = Slide(lab.reviewer, result.folder.name), result.manifest.findings
    assert "Whole-smear search" in (result.folder / "report.html").read_text("utf-8")
    assert lab.reviewer.get(f"{case.url}/layout").json()["screen"]["candidates"]
    assert case.judge("rejected", *range(len(findings.objects)))["result"] == "negative"
    assert "Whole-smear search: no further AFB" in case.look()["tally"]
    standing = case.judge("accepted", len(findings.objects) - 1)
    assert (standing["result"], standing["graded_afb"], standing["screen_afb"]) == ("scanty", 0, 1)
    case.sign()
    report = text_of(lab.reviewer.get(f"{case.url}/report.pdf"))
    assert "AFB counted 0" in report and "AFB from that search 1" in report


def test_a_plainly_positive_slide_ends_the_search(small_scan):
    result, *_ = small_scan(SCREENING, slide(seed=51, afb_per_field=40), protocol=BRIEF)
    screen = result.manifest.findings.screen
    assert screen.stopped_early and screen.screened_mm2 < 0.5 * screen.readable_mm2
    assert result.manifest.findings.grade == "3+" and screen.candidates is None
    assert result.summary()["whole_smear"] is None
    assert result.manifest.flags == ()


def test_dust_on_the_camera_is_no_candidate_and_ends_no_search(detector):
    """The same rods at the same places in every frame can only lie on the optics."""
    pixels = Scene((320, 240), afb_per_field=30).frame(lens=Lens("40x", 0.65, 0.372, 5))
    screener = BacillusScreener(ScreenNetwork(), detector, 0.372, 10, stop_early=True)
    screener.analyse(Frame(1, pixels, 0, 0, 0, 0), np.zeros(2))
    assert screener.best_candidates()
    for number in range(2, 12):
        assert not screener.analyse(Frame(number, pixels, 0, 0, 0, 0), np.full(2, 300.0 * number))
    assert screener.best_candidates() == []


def test_a_search_that_fell_short_is_flagged():
    lost = CandidateRecord(x_um=0, y_um=0, score=0.9, examined=False)
    areas = {"objective": "40x", "readable_mm2": 100, "screened_mm2": 40, "strips_um": ()}
    assert shortfalls(ScreenRecord(**areas, stopped_early=True, candidates=None)) == []
    partial, not_found = shortfalls(ScreenRecord(**areas, stopped_early=True, candidates=(lost,)))
    assert "40%" in partial and "1 could not be found" in not_found


@given(st.tuples(*[st.integers(300, 2000)] * 2), st.tuples(*[st.floats(100, 9000)] * 2))
def test_frames_overlap_and_reach_the_edges_of_the_search_area(frame_px, span_um):
    table = merged(SCREENING, {"slide": {"search_area_um": [0, 0, *span_um]}})
    rig = Rig.model_validate({key: table[key] for key in table if key != "simulator"})
    centres_um = frame_centres(SimpleNamespace(rig=rig, frame_px=frame_px))
    for along_um, side_px, end_um in zip(centres_um.T, frame_px, span_um, strict=True):
        lines_um, size_um = np.unique(along_um), side_px * 0.465
        assert np.all(np.diff(lines_um) <= size_um - 12)
        assert lines_um[0] - size_um / 2 <= 1e-6 and lines_um[-1] + size_um / 2 >= end_um - 1e-6


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"screen": {"immersion": "oil"}}, "must be 'air'"),
        ({"screen": {"label": "100x"}}, "must differ"),
        ({"screen": {"na": 0.25}}, "cannot resolve bacilli"),
        ({"pilot": None}, "needs a pilot"),
    ],
)
def test_an_objective_that_cannot_screen_is_refused(tmp_path, change, cause):
    file = write_rig(tmp_path / "rig.toml", merged(SCREENING, {"objectives": change}))
    with pytest.raises(InputError, match=cause):
        load_rig(str(file), tmp_path)
