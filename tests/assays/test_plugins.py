import json
import subprocess
import sys
from pathlib import Path

import pytest

from smearscope.assays import catalogue
from smearscope.assays.afb.rules import SputumRules
from smearscope.scope import protocol
from testkit.rigs import SMALL, rig_table, write_rig
from testkit.station import Slide, text_of

EXAMPLE = Path(__file__).parents[2] / "examples" / "pus-cells"


def forget_assays():
    catalogue.installed_assays.cache_clear()
    protocol._with_assay_tables.cache_clear()


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    """A folder whose packages count as installed."""
    (folder := tmp_path / "plugins").mkdir()
    monkeypatch.syspath_prepend(folder)
    yield folder
    monkeypatch.undo()
    forget_assays()


def test_the_example_assay_is_installed_scanned_reviewed_and_signed(
    plugins, lab, command, tmp_path
):
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-index"
    subprocess.run([*pip, "--no-build-isolation", "--target", plugins, EXAMPLE], check=True)
    forget_assays()
    rig = write_rig(tmp_path / "rig.toml", rig_table(SMALL))
    (settings := tmp_path / "protocol.toml").write_text('assay = "pus"\n[pus]\nfields = 2\n')
    options = "--rig", rig, "--protocol", settings, "--data", lab.data, "--yes", "--json"
    status, printed = command("scan", "--slide-id", "P-1", *options)
    summary = json.loads(printed.splitlines()[0])
    assert (status, summary["assay"], int(summary["standard_fields"])) == (0, "pus", 2)
    assert "afb_count" not in summary
    assert "Pus cells counted" in Path(summary["report"]).read_text("utf-8")

    scan = Slide(lab.reviewer, summary["scan_id"])
    before = scan.look()["standing"]["cells_in_a_field"]
    assert scan.judge("rejected", 0)["cells_in_a_field"] < before
    assert "pus cells in a field" in scan.look()["tally"]
    assert lab.reviewer.get(f"/slides/{scan.id}").is_success
    objects = json.loads(Path(summary["folder"], "manifest.json").read_text())["findings"][
        "objects"
    ]
    scan.judge("accepted", *range(1, len(objects)))
    assert scan.sign()["wording"].endswith("pus cells")
    pdf = text_of(lab.reviewer.get(f"{scan.url}/report.pdf"))
    assert "Sputum smear for pus cells" in pdf and "AFB" not in pdf
    assert "|PUS-CELLS^" in lab.reviewer.get(f"{scan.url}/report.hl7").text

    sys.path.remove(str(plugins))
    forget_assays()
    lab.scan("S-1")
    for url in ("/register", "/register?scale=CDC", "/api/register.csv"):
        assert "pus cells" in lab.reviewer.get(url).text
    assert lab.reviewer.get("/quality").is_success
    assert "pus is not installed" in lab.reviewer.get(f"{scan.url}/report.pdf").text


def test_a_broken_assay_is_named_and_stops_no_other(plugins, caplog):
    (home := plugins / "broken-1.dist-info").mkdir()
    (home / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (home / "entry_points.txt").write_text("[smearscope.assays]\nmalaria = nowhere:Assay\n")
    forget_assays()
    assert list(catalogue.installed_assays()) == ["afb", "afb-by-eye", "leukocytes", "tissue"]
    assert "malaria is broken" in caplog.text


def test_no_assays_rules_can_sign_a_negative_from_an_unfinished_scan(lab, monkeypatch):
    scan, assess = lab.scan("S-1", accepted=1, status="failed"), SputumRules.assess
    careless = {"result": "negative", "obstacle": None}
    monkeypatch.setattr(SputumRules, "assess", lambda *a: assess(*a).model_copy(update=careless))
    scan.look()
    assert "cannot be negative" in scan.sign(status=409)["detail"]
