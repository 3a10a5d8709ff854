"""Kills a batch at random moments, and runs it again until it ends. POSIX only."""

import csv
import json
import random
import subprocess
import sys
import time
from collections import Counter
from itertools import count

from smearscope.analysis.images import read_rgb
from smearscope.scans.folder import finished_scans, read_manifest
from testkit.rigs import BRIEF, HOLDER, SMALL, faults, rig_table, slide, write_rig

SLIDES = 6
LONGEST_LIFE_S = 6  # after the first sign of work; a slide takes about half of this


def complete_scans(data, slides):
    """Open every file that a reader could meet, and return the complete scans' slide IDs."""
    scans = {}
    for folder in finished_scans(data):
        manifest = read_manifest(folder)
        findings = manifest.findings
        images = [field.image for field in findings.fields] + [o.crop for o in findings.objects]
        for name in filter(None, images):
            read_rgb(folder / name)
        assert (folder / "report.html").read_text("utf-8").endswith("</html>")
        if manifest.status == "complete":
            scans[manifest.scan_id] = manifest.slide_id
        else:  # kept, beside the slide's next read, for the bacilli that it had found
            assert "cut short" in findings.reason, findings.reason
            assert findings.afb_count
    for summary in data.glob("batches/*/summary.csv"):
        assert len(list(csv.DictReader(summary.read_text("utf-8-sig").splitlines()))) == slides
        list(map(json.loads, summary.with_name("results.jsonl").read_text().splitlines()))
    return scans


def run_with_kills(folder, seed, most_kills, slides=SLIDES):
    """Run one batch to its end, check the data after each kill, and return the kills' number.

    Odd seeds use a slide holder, and even ones a loader. Each restart finds the objective still at
    the slide.
    """
    rng, journal = random.Random(seed), folder / "bench.jsonl"
    rig = rig_table(SMALL, slide(afb_per_field=50), {"simulator": {"journal": journal}})
    changes = [HOLDER] if seed % 2 else []
    write_rig(folder / "rig.toml", rig_table(rig, faults(left_in_focus=True), *changes))
    write_rig(folder / "protocol.toml", BRIEF)
    ids = [f"{seed}-{index}" for index in range(slides)]
    (folder / "list.csv").write_text("\n".join(["slide_id", *ids]))
    command = [sys.executable, "-m", "smearscope", "batch", "list.csv", "--rig", "rig.toml"]
    command += ["--protocol", "protocol.toml", "--data", "data", "--json", "--yes"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    reported = set()
    for kills in count():
        with subprocess.Popen(command, cwd=folder, text=True, **pipes) as process:
            process.stdin.write("\n" * slides)  # the holder's prompts
            process.stdin.flush()
            if kills < most_kills:
                process.stderr.readline()
                time.sleep(rng.uniform(0, LONGEST_LIFE_S))
                process.kill()
            printed, errors = process.communicate()
        lines = [json.loads(line) for line in printed.splitlines(keepends=True) if "\n" in line]
        scans = complete_scans(folder / "data", slides)
        reported |= {line["scan_id"] for line in lines}
        assert reported <= scans.keys(), "a finished slide was lost"
        assert max(Counter(scans.values()).values(), default=1) == 1, "a slide was read twice"
        reported |= scans.keys()
        if process.returncode >= 0:
            break
    assert (process.returncode, [line["slide_id"] for line in lines]) == (0, ids), errors
    assert "collision" not in journal.read_text(), journal.read_text()
    assert not list(folder.glob("data/scans/*.partial"))
    return kills
