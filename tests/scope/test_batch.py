import csv
import json
from datetime import UTC, datetime, timedelta
from itertools import groupby

import pytest
import time_machine

from smearscope.acquisition.operator import CancelledError
from smearscope.assays.afb.reader import SputumReader
from smearscope.errors import SmearscopeError
from smearscope.scans.folder import finished_scans
from smearscope.scope.batch.run import Batch, BatchRequest
from smearscope.scope.batch.worklist import Entry
from smearscope.scope.protocol import load_protocol
from testkit.rigs import (
    BRIEF,
    BY_HAND,
    HEAVY,
    HOLDER,
    SMALL,
    AutomaticOperator,
    faults,
    instrument_of,
    rig_table,
    slide,
    write_rig,
)


@pytest.fixture
def batch(tmp_path):
    """Gives the summaries, the error that stopped the batch, and the bench."""
    protocol = load_protocol(BRIEF)
    journal = {"simulator": {"journal": tmp_path / "bench.jsonl"}}

    def run(slides, *changes, operator=None, name="w", **options):
        entries = [
            Entry(**each if isinstance(each, dict) else {"slide_id": each}) for each in slides
        ]
        lines, error = [], None
        with instrument_of(rig_table(HEAVY, journal, *changes), tmp_path) as instrument:
            request = BatchRequest(name, entries, protocol, **options)
            try:
                for line in Batch(instrument, request, operator or AutomaticOperator()).run():
                    lines.append(line)
            except SmearscopeError as stop:
                error = stop
        assert not list(tmp_path.glob("scans/*.*"))
        return lines, error, instrument.simulation.bench

    return run


def column(lines, key):
    return [line[key] for line in lines]


def test_a_holder_is_mapped_dry_before_any_oil(batch):
    operator = AutomaticOperator()
    slides = ["A", {"slide_id": "B", "oiled": True}, "C", "D"]
    lines, error, bench = batch(slides, HOLDER, {"devices": {"oiler": None}}, operator=operator)
    assert (column(lines, "grade"), error, bench.collisions) == (["3+"] * 4, None, [])
    assert column(lines, "slot") == [1, 2, 3, 1]
    visits = [(each.objective, round(each.centre_um[0] / 26000)) for each in bench.exposures]
    assert [visit for visit, _ in groupby(visits)] == [
        *[("10x", 1), ("10x", 3), ("100x", 1), ("100x", 2), ("100x", 3)],
        *[("10x", 1), ("100x", 1)],
    ]
    assert operator.prompts == ["slide", *["oil", "wipe"] * 3, "slide", "oil", "wipe"]


def test_bad_slides_are_recorded_and_the_batch_goes_on(batch, monkeypatch):
    analyse, operator = SputumReader.analyse, AutomaticOperator()
    monkeypatch.setattr(
        SputumReader, "analyse", lambda *a: 1 / 0 if operator.slides[-1] == "C" else analyse(*a)
    )
    slides = [{"slide_id": "A", "sample": "blank"}, "B", "C", "D"]
    lines, error, bench = batch(slides, faults(wrong_label_in_slot=2), operator=operator)
    assert column(lines, "status") == ["inadequate", "failed", "failed", "complete"]
    assert (column(lines, "held"), error) == ([False, True, False, False], None)
    assert "label on this slide reads 'not B'" in lines[1]["reason"]
    assert (operator.prompts, bench.collisions) == (["wipe"], [])


def test_a_slide_that_was_not_changed_is_held_by_its_map(batch):
    blind = {"devices": {"label_camera": None}}
    lines, _, _ = batch("ABC", blind, faults(loader_skips_slot=2))
    assert column(lines, "held") == [False, True, False]
    assert "matches that of slide A" in lines[1]["reason"]


def test_a_broken_rig_stops_the_batch_and_it_resumes(batch, tmp_path):
    first, error, _ = batch("ABC", faults(loader_jams_at_slot=2), {"timing": {"timeout_s": 1}})
    assert column(first, "status") == ["complete", "failed"]
    assert "Stopped at slide B. Device 'Loader'" in str(error)
    (summary,) = tmp_path.glob("batches/*/summary.csv")
    rows = list(csv.DictReader(summary.read_text("utf-8-sig").splitlines()))
    assert column(rows, "status") == ["complete", "failed", "not scanned"]

    operator = AutomaticOperator()
    second, error, bench = batch("ABC", faults(left_in_focus=True), operator=operator)
    assert (column(second, "resumed"), error) == ([True, False, False], None)
    assert (second[0]["scan_id"], column(second, "flags")) == (first[0]["scan_id"], [[], [], []])
    assert (set(operator.slides), bench.collisions) == ({"B", "C"}, [])


def test_a_used_id_is_scanned_anew_flagged_and_kept_from_the_dry_objective(batch):
    runs = [batch("AB"), batch("A", name="another"), batch("A", repeat="rescan")]
    assert len({lines[0]["scan_id"] for lines, _, _ in runs}) == 3
    assert [len(lines[0]["flags"]) for lines, _, _ in runs] == [0, 1, 1]
    assert [bench.collisions for _, _, bench in runs] == [[], [], []]


def test_a_worklist_is_known_by_its_ids_and_never_resumed_in_doubt(batch):
    first, _, _ = batch("AB", faults(wrong_label_in_slot=2))
    with time_machine.travel(datetime.now(UTC) + timedelta(30)):
        lines, error, _ = batch("AB")
        assert (lines, error.topic) == ([], "worklist")
    longer, _, _ = batch(["a", "B", "C"], name="renamed")
    assert column(longer, "resumed") == [True, False, False]
    assert longer[0]["scan_id"] == first[0]["scan_id"]
    for finished in ("ABC", "ABCD"):
        lines, error, _ = batch(finished, name="renamed")
        assert (lines, "3 were read in an earlier batch" in str(error)) == ([], True)


def test_a_scanty_after_a_heavy_positive_is_flagged(batch):
    operator = AutomaticOperator()
    slides = ["A", {"slide_id": "B", "sample": "scanty"}]
    planted_um = [
        [19000 + 470 * n, 9400 + 310 * n] for n in range(5)
    ]  # 100 small fields may hold none
    planted = slide(seed=3, afb_per_field=50, planted_um=planted_um)
    lines, _, _ = batch(slides, SMALL, BY_HAND, planted, operator=operator)
    assert column(lines, "grade") == ["3+", "scanty"]
    assert "follows a heavy positive" in lines[1]["flags"][0]
    assert operator.prompts == ["slide", "oil", "wipe"] * 2


def test_a_cancel_drops_slides_that_were_only_mapped(batch, tmp_path):
    operator = AutomaticOperator(
        lambda step, _: setattr(operator, "wants_to_stop", step == "Reading fields")
    )
    lines, error, _ = batch("AB", HOLDER, operator=operator)
    assert (column(lines, "status"), type(error)) == (["cancelled"], CancelledError)
    assert len(finished_scans(tmp_path)) == 1


def test_the_command_prints_json_lines_and_a_safe_summary(cli, tmp_path):
    write_rig(tmp_path / "rig.toml", rig_table(HEAVY))
    write_rig(tmp_path / "protocol.toml", BRIEF)
    (tmp_path / "w.csv").write_text("Slide ID;slot\n007;3\n=1+1;9\n")
    settings = "--rig", "rig.toml", "--protocol", "protocol.toml"
    command = "batch", "w.csv", *settings, "--yes", "--data", "data"
    done = cli(*command, "--json")
    lines = list(map(json.loads, done.stdout.splitlines()))
    assert (done.returncode, column(lines, "slide_id")) == (0, ["007", "=1+1"])
    (summary,) = tmp_path.glob("data/batches/*/summary.csv")
    assert [row[:5] for row in summary.read_text("utf-8").splitlines()[1:]] == ["007,3", "'=1+1"]
    assert len(summary.with_name("results.jsonl").read_text().splitlines()) == 2
    refused, again = cli(*command), cli(*command, "--resume")
    assert (refused.returncode, refused.stdout, "--rescan" in refused.stderr) == (2, "", True)
    assert again.stdout.count("Read before this run") == 2 and "Reading" not in again.stderr


def test_a_faulty_worklist_moves_nothing(cli, tmp_path):
    (tmp_path / "w.csv").write_text("slide_id,simulated_sample\nA,\nB,4+\n")
    done = cli("batch", "w.csv", "--rig", "simulated", "--data", "data")
    assert (done.returncode, done.stdout, "line 3" in done.stderr) == (2, "", True)
    assert not (tmp_path / "data" / "scans").exists()
