"""Seeded scans, each with a fault at a random moment. POSIX only.

    python -m benchmarks.faults --out faults.jsonl [--runs 1000]

Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import errno
import json
import logging
import os
import shutil
import signal
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from smearscope.analysis.grading import Tally, indicated_grade
from smearscope.errors import SmearscopeError
from smearscope.scope.assays.afb.ledger import Ledger
from smearscope.simulators import truth
from tests.rigs import BRIEF, SMALL, counted, faults, read, simulated, slide

# AFB per 0.02 mm², each well inside a grade, so that a wrong grade is the fault's doing.
LOADS = (0, 0, 0.8, 7, 60)
HANG_S = 120
VIOLATIONS = "collision", "hang", "incomplete negative", "wrong grade", "defect"


class Hang(BaseException):
    pass


def from_call(owner, name, first, broken):
    """Put `broken` in the place of a function from one of its calls onward."""
    real, calls = getattr(owner, name), count()
    return patch.object(owner, name, lambda *a: (broken if next(calls) >= first else real)(*a))


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def scripts(rng, span):
    """Each kind of fault, as settings for the simulator or as a patch. `span` is about a scan."""
    move, frame, field = (int(rng.uniform() * span * each) for each in (1.5, 3, 1))
    some = sorted(rng.integers(1, 3 * span, 12).tolist())
    stuck = {"stage_sticks_after_moves": move, "stuck_axes": str(rng.choice(["xy", "x", "y"]))}
    return {
        "stage time-out": {"stage_crawls_after_moves": move},
        "camera time-out": {"camera_dies_after_frames": frame},
        "unplugged": {"unplugged_after_moves": move},
        "stale frames": {"stale_frames": int(rng.integers(1, 4))},
        "dropped frames": {"dropped_frames": some},
        "repeated frames": {"repeated_frames": some},
        "lamp failure": {"lamp_dies_after_frames": frame},
        "lost moves": {"lost_moves": some},
        "stage stall": stuck,
        "stage stall, no encoder": stuck | {"stage_reports_target": True},
        "focus stall": {"focus_sticks_after_moves": frame},
        "focus stall, no encoder": {
            "focus_sticks_after_moves": frame,
            "focus_reports_target": True,
        },
        "disk fills": from_call(shutil, "disk_usage", field, lambda _: SimpleNamespace(free=0)),
        "writes fail": from_call(Path, "write_bytes", field, no_space),
        "analysis exception": from_call(Ledger, "add", field, lambda *_: 1 / 0),
    }


def judge(result, bench):
    """A frame is truly read if it was lit, sharp enough to show a rod, and of new smear."""
    findings, frames = result.manifest.findings, counted(result)
    shots = [bench.exposure(number) for number in frames]
    frame_um = np.multiply(result.manifest.frame_px, result.manifest.um_per_px)
    places = np.array([shot.centre_um for shot in shots]) / frame_um
    repeated = np.tril(cdist(places, places, "chebyshev") < 0.95, -1).any(axis=1)
    sound = np.array([abs(s.defocus_um) < 1 and s.brightness > 0.5 for s in shots]) & ~repeated
    unique = np.array(frames)[~repeated].tolist()
    per_frame = frame_um.prod() / 1e6 / findings.standard_field_mm2
    true_grade = indicated_grade(Tally(len(unique) * per_frame, truth.bacilli_in(bench, unique)))
    if findings.grade == "negative" and sound.mean() < 0.97:
        return "incomplete negative"
    if findings.grade != true_grade:
        return "flagged" if result.manifest.flags else "wrong grade"
    return "right grade"


def trial(seed):
    rng = np.random.default_rng([seed, 9])
    load = float(rng.choice(LOADS))
    kinds = scripts(rng, span={60: 45, 7: 75}.get(load, 130))
    kind, script = list(kinds.items())[seed % len(kinds)]
    scripted = isinstance(script, dict)
    on_stage = slide(seed=seed, afb_per_field=load, artefacts_per_field=0)
    changes = on_stage, {"simulator": {"seed": seed}}, faults(**script if scripted else {})
    with (
        simulated(SMALL, *changes) as (microscope, bench),
        tempfile.TemporaryDirectory() as data,
    ):
        try:
            with nullcontext() if scripted else script:
                result = read(microscope, Path(data), protocol=BRIEF)
            graded = result.manifest.findings.grade
            outcome = judge(result, bench) if graded else result.manifest.status
            if "defect" in (result.manifest.findings.reason or "") and "analysis" not in kind:
                outcome = "defect"
        except (SmearscopeError, OSError):
            outcome = "refused"
    return {"seed": seed, "fault": kind, "outcome": "collision" if bench.collisions else outcome}


def timed_trial(seed):
    def give_up(*_):
        raise Hang

    logging.disable()  # the scripted exceptions' tracebacks
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(HANG_S)
    try:
        return trial(seed)
    except Hang:
        return {"seed": seed, "fault": "any", "outcome": "hang"}
    finally:
        signal.alarm(0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=700_000)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.out.touch()
    rows = [json.loads(line) for line in options.out.read_text().splitlines()]
    seeds = set(range(options.first_seed, options.first_seed + options.runs))
    with ProcessPoolExecutor(options.workers) as pool, options.out.open("a") as file:
        for row in pool.map(timed_trial, sorted(seeds - {row["seed"] for row in rows})):
            rows.append(row)
            print(json.dumps(row), file=file, flush=True)
    for fault in dict.fromkeys(row["fault"] for row in rows):
        print(f"{fault:26}", dict(Counter(r["outcome"] for r in rows if r["fault"] == fault)))
    outcomes = Counter(row["outcome"] for row in rows)
    print(f"{len(rows)} runs:", dict.fromkeys(VIOLATIONS, 0) | outcomes)


if __name__ == "__main__":
    main()
