"""The search of the whole smear, with the whole scan loop.

    python -m benchmarks.screening --out screening.jsonl [--objective 20x] [--real DATA]

Each seed gives a negative slide, the same slide with five bacilli, and a 2+ slide that is read
with and without screening. `--real` paves the slides with real fields whose bacilli are painted
out, and puts five of those back. `--shrink` divides the smear's area, its standard fields and its
visits to candidates by a number, so its times are not a whole smear's. Run again with the same
file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import math
import resource
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.slides import SETS, choose_rod, painted_fields
from smearscope.analysis.images import encode
from smearscope.assays.afb.conclusion import tally_of
from smearscope.assays.afb.grading import indicated_grade
from smearscope.assays.afb.screener import BacillusScreener
from smearscope.assays.afb.settings import AfbSettings
from smearscope.scans.transfer import needed_to_begin_review
from smearscope.scope import memory
from smearscope.simulators.optics import Optics
from testkit.rigs import AutomaticOperator, read, simulated, slide
from testkit.screening import (
    binned,
    places_on_smear,
    screening_rig,
    share_screened,
    watching_the_screen,
)

PLANTED, REAL_FIELDS, SAME_PLACE_UM = 5, 24, 12
MIDDLE_UM, WHOLE_UM = np.array([20000, 10000]), np.array([20000, 10000])
KINDS = "negative", "five", "2+", "2+ unscreened"
SEARCH = "Searching the whole smear"


@contextmanager
def timing(owner, name, seconds):
    """Add the processor time that a method takes to `seconds[name]`."""
    method = getattr(owner, name)

    def timed(*arguments):
        started_s = time.thread_time()
        result = method(*arguments)
        seconds[name] += time.thread_time() - started_s
        return result

    with patch.object(owner, name, timed):
        yield


def write_real_fields(data, seed, folder):
    """Write some painted fields of one set. Return them by file, and the slide that they pave."""
    name = list(SETS)[seed % len(SETS)]
    offered, fields = painted_fields(data / name), {}
    folder.mkdir()
    for number in np.random.default_rng(seed).permutation(len(offered))[:REAL_FIELDS]:
        fields[file := folder / f"{number}.png"] = offered[number]
        file.write_bytes(encode(offered[number][1], ".png"))
    return fields, {"folder": folder, "folder_um_per_px": SETS[name]}


def put_rods_back(paved, fields, places_um, seed, folder):
    """Put a real rod back near each place, and return where the rods lie."""
    rng, rods_um = np.random.default_rng(seed), []
    near = dict(enumerate(places_um[paved.geometry.cover(*places_um.T) == 1]))
    rods = [choose_rod(paved, fields, near, rng) for _ in range(PLANTED)]
    for number, (rod_um, _, pixels) in enumerate(rods):
        (file := folder / f"rod-{number}.png").write_bytes(encode(pixels, ".png"))
        paved.lay(*rod_um, file)
        rods_um.append(rod_um)
    return np.array(rods_um)


def scan(options, seed, kind):
    size_um = (WHOLE_UM / math.sqrt(options.shrink)).round()
    places_um = places_on_smear(5000, seed, size_um=size_um.tolist())
    rods_um, is_heavy = places_um[: PLANTED * (kind == "five")], kind.startswith("2+")
    objective, settings = None if kind == "2+ unscreened" else options.objective, AfbSettings()
    on_slide = {"seed": seed, "size_um": size_um.tolist(), "afb_per_field": 4 * is_heavy}
    area_um = np.r_[MIDDLE_UM - size_um / 2, MIDDLE_UM + size_um / 2].tolist()
    protocol = {"screen_candidates": math.ceil(settings.screen_candidates / options.shrink)}
    fields = None if options.shrink == 1 else settings.fields_for_negative // options.shrink
    ends_s, cpu_s = {}, Counter()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if is_real := options.real and not is_heavy:
            real, paving = write_real_fields(options.real, seed, scratch / "real")
        microscope, bench = stack.enter_context(
            simulated(
                screening_rig(options.objective),
                {"slide": {"search_area_um": area_um}, "simulator": {"seed": seed}},
                {} if objective else {"objectives": {"screen": None}},
                slide(**on_slide, **paving if is_real else {"planted_um": rods_um.tolist()}),
                binned(objective) if options.binned else {},
            )
        )
        if is_real and len(rods_um):
            rods_um = put_rods_back(bench.slide, real, places_um, seed, scratch)
        stack.enter_context(timing(Optics, "frame", cpu_s))
        stack.enter_context(timing(BacillusScreener, "analyse", cpu_s))
        frames, started_s = stack.enter_context(watching_the_screen()), time.process_time()
        operator = AutomaticOperator(lambda step, _: ends_s.update({step: bench.clock.now_s()}))
        result = read(microscope, scratch, operator, {"afb": protocol}, fields=fields)
        sizes = {
            file.relative_to(result.folder).as_posix(): file.stat().st_size
            for file in result.folder.rglob("*.*")
        }
    findings = result.manifest.findings
    row = outcome(findings, rods_um, bench.lenses, is_shrunk=bool(fields))
    if is_heavy:  # the places of its bacilli are not known here
        row = {"grade": row["grade"]}
    row |= {
        "rig_time_s": result.manifest.rig_time_s,
        "cpu_s": time.process_time() - started_s - cpu_s["frame"],
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        "stored_mb": sum(sizes.values()) / 1e6,
        "first_sent_mb": sum(map(sizes.get, needed_to_begin_review(result.manifest))) / 1e6,
    }
    if screen := findings.screen:
        row |= {
            "in_focus": share_screened(bench, frames, places_um)[1],
            "screened_mm2": screen.screened_mm2,
            "search_s": ends_s.get(SEARCH, np.nan) - ends_s["Mapping the slide"],
            "search_cpu_s": cpu_s["analyse"],
            "visited": len(screen.candidates or ()),
            "lost": sum(not each.examined for each in screen.candidates or ()),
        }
    return row


def outcome(findings, rods_um, lenses, is_shrunk):
    """Return the grade, what became of the rods, and where any false objects came from."""

    def is_near(places, lens=lenses[-1]):
        places_um = np.reshape([(each.x_um, each.y_um) for each in places], (-1, 2))
        return cdist(places_um + lens.offset_um[:2], rods_um) < SAME_PLACE_UM

    standing = [each for each in findings.objects if each.state != "rejected"]
    accepted = [each for each in standing if each.state == "accepted"]
    false = [e for e, near in zip(accepted, is_near(accepted), strict=True) if not near.any()]
    targeted = {field.number for field in findings.fields if field.targeted}
    tally = tally_of(findings.fields, findings.objects)
    candidates = (findings.screen and findings.screen.candidates) or ()
    return {
        "grade": indicated_grade(tally) if is_shrunk else findings.grade,
        "to_review": len(standing),
        "false_from_screen": sum(each.field in targeted for each in false),
        "false_from_fields": sum(each.field not in targeted for each in false),
        "rods_visited": int(is_near(candidates, lenses[-2]).any(axis=0).sum()),
        "rods_shown": int(is_near(standing).any(axis=0).sum()),
        "rods_accepted": int(is_near(accepted).any(axis=0).sum()),
    }


def summarise(rows):
    for kind in dict.fromkeys(row["kind"] for row in rows):
        alike = [row for row in rows if row["kind"] == kind]
        print(f"{len(alike)} slides, {kind}: {dict(Counter(row['grade'] for row in alike))}")
        for key in [key for key in alike[0] if key not in ("kind", "seed", "grade")]:
            values = np.array([row.get(key, np.nan) for row in alike], float)
            print(
                f"  {key:18} median {np.median(values):<8.4g} mean {values.mean():<8.4g} "
                f"from {values.min():.4g} to {values.max():.4g}; over 0 on {np.sum(values > 0)}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--objective", choices=("40x", "20x"), default="40x")
    parser.add_argument("--slides", type=int, default=20, help="of each kind")
    parser.add_argument("--kind", action="append", choices=KINDS, help="by default, all")
    parser.add_argument("--real", type=Path, metavar="DATA")
    parser.add_argument("--shrink", type=int, default=1)
    parser.add_argument("--binned", action="store_true", help="the same view from 960 x 600 pixels")
    parser.add_argument("--first-seed", type=int, default=900_000)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    memory.share_heaps()  # as the command does
    options.out.touch()
    rows = [json.loads(line) for line in options.out.read_text().splitlines()]
    for seed in range(options.first_seed, options.first_seed + options.slides):
        for kind in options.kind or KINDS:
            if not any((row["seed"], row["kind"]) == (seed, kind) for row in rows):
                rows.append({"seed": seed, "kind": kind} | scan(options, seed, kind))
                with options.out.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    summarise(rows)


if __name__ == "__main__":
    main()
