"""Kill a batch at random moments, and run it again until it ends. POSIX only.

python -m benchmarks.kills [--kills 50]
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

from smearscope.analysis.images import read_rgb
from smearscope.scope.storage.folder import finished_scans, read_manifest
from tests.rigs import BRIEF, HOLDER, SMALL, faults, rig_table, slide, write_rig

SLIDES = 6
LONGEST_LIFE_S = 6  # after the first sign of work; a slide takes about half of this


def whole_scans(data):
    """Slide IDs by scan, after opening every file that a reader could meet."""
    scans = {}
    for folder in finished_scans(data):
        manifest = read_manifest(folder)
        findings = manifest.findings
        images = [field.image for field in findings.fields] + [o.crop for o in findings.objects]
        for name in filter(None, images):
            read_rgb(folder / name)
        assert (folder / "report.html").read_text("utf-8").endswith("</html>")
        assert manifest.status == "complete", findings.reason
        scans[manifest.scan_id] = manifest.slide_id
    for summary in data.glob("batches/*/summary.csv"):
        assert len(list(csv.DictReader(summary.read_text("utf-8-sig").splitlines()))) == SLIDES
        list(map(json.loads, summary.with_name("results.jsonl").read_text().splitlines()))
    return scans


def survive(folder, seed, most_kills):
    """One batch, from a loader or a holder. Each restart finds the objective at the slide."""
    rng, journal = random.Random(seed), folder / "bench.jsonl"
    rig = rig_table(SMALL, slide(afb_per_field=50), {"simulator": {"journal": journal}})
    changes = [HOLDER] if seed % 2 else []
    write_rig(folder / "rig.toml", rig_table(rig, faults(left_in_focus=True), *changes))
    write_rig(folder / "protocol.toml", BRIEF)
    ids = [f"{seed}-{index}" for index in range(SLIDES)]
    (folder / "list.csv").write_text("\n".join(["slide_id", *ids]))
    command = [sys.executable, "-m", "smearscope", "batch", "list.csv", "--rig", "rig.toml"]
    command += ["--protocol", "protocol.toml", "--data", "data", "--json", "--yes"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    promised = set()
    for kills in count():
        with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
            process.stdin.write("\n" * SLIDES)  # the holder's prompts
            process.stdin.flush()
            if kills < most_kills:
                process.stderr.readline()
                time.sleep(rng.uniform(0, LONGEST_LIFE_S))
                process.kill()
            printed, errors = process.communicate()
        lines = [json.loads(line) for line in printed.splitlines(keepends=True) if "\n" in line]
        scans = whole_scans(folder / "data")
        promised |= {line["scan_id"] for line in lines}
        assert promised <= scans.keys(), "a finished slide was lost"
        assert max(Counter(scans.values()).values(), default=1) == 1, "a slide was read twice"
        promised |= scans.keys()
        if process.returncode >= 0:
            break
    assert (process.returncode, [line["slide_id"] for line in lines]) == (0, ids), errors
    assert "collision" not in journal.read_text(), journal.read_text()
    assert not list(folder.glob("data/scans/*.partial"))
    return kills


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, kills, batches = parser.parse_args().kills, 0, 0
    while kills < wanted:
        with tempfile.TemporaryDirectory() as name:
            kills += survive(Path(name), batches, wanted - kills)
        batches += 1
    print(
        f"{kills} kills in {batches} batches of {SLIDES}: no slide lost or doubled, no broken "
        "file in use, no collision"
    )


if __name__ == "__main__":
    main()
