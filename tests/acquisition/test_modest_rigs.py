import json

import pytest

from testkit.rigs import BY_HAND, SMALL, rig_table, slide, write_rig

NO_MOTORS = {"devices": {"turret": None, "lamp": None}}


def test_a_manual_turret_and_lamp_are_asked_for(small_scan):
    result, _, operator = small_scan(NO_MOTORS)
    assert result.manifest.findings.grade == "3+"
    assert operator.prompts == ["objective", "lamp", "oil", "objective"]


def test_yes_never_confirms_a_change_of_objective(cli, tmp_path):
    rig = write_rig(tmp_path / "rig.toml", rig_table(SMALL, NO_MOTORS))
    result = json.loads(cli("scan", "--rig", rig, "--slide-id", "A", "--yes", "--json").stdout)
    assert (result["status"], result["reason"]) == (
        "cancelled",
        "Nobody answered the objective prompt.",
    )


def test_a_dry_hundred_needs_no_oil_and_refuses_an_oiled_slide(small_scan):
    dry = {"objectives": {"detail": {"immersion": "air", "na": 0.9}}}
    result, _, operator = small_scan(dry)
    assert (result.manifest.findings.grade, operator.prompts) == ("3+", [])
    result, bench, _ = small_scan(dry, oiled=True)
    assert (result.manifest.held, len(bench.exposures)) == (True, 0)


def test_a_single_objective_surveys_and_reads(small_scan):
    single = {"devices": {"turret": None}, "objectives": {"pilot": None}}
    result, _, operator = small_scan(BY_HAND, single)
    assert (result.manifest.findings.grade, operator.prompts) == ("3+", ["oil"])


@pytest.mark.parametrize("size_um", [[1500, 1200], [9000, 9000]])
def test_an_oiled_slide_is_surveyed_without_the_dry_objective(small_scan, size_um):
    def oil(microscope, bench):
        bench.drop_oil()

    smear = slide(afb_per_field=40, size_um=size_um)
    result, bench, _ = small_scan(smear, prepare=oil, oiled=True)
    assert result.manifest.findings.grade == "3+"
    assert {each.objective for each in bench.exposures} == {"100x"}
