"""Our scan against other scan loops, on 20 seeded slides.

    python -m benchmarks.loops --out loops.jsonl [--quick] [--timeline docs/pictures/timeline.png]

Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import useq

from benchmarks import baselines, timeline
from benchmarks.slides import detector
from smearscope.simulators import truth
from testkit.rigs import AutomaticOperator, counted, read, simulated, slide

KINDS = {
    "negative": {},
    "1+": {"afb_per_field": 0.6},
    "thin": {"afb_per_field": 0.6, "thickness": 0.4},
    "sparse": {"afb_per_field": 0.6, "thickness": 0.6, "size_um": [9000, 5000]},
    "tilted": {"afb_per_field": 0.6, "tilt_um_per_mm": 6},
    "rough": {"afb_per_field": 0.6, "relief_um": 0.3},
}
ORDER = [*KINDS, *KINDS, *KINDS, "negative", "negative"]
BASELINES = {
    baselines.squid: 100,
    baselines.map_alone: None,
    baselines.map_on_block: None,
    baselines.smart_stack: 50,
}
ENGINE_FIELDS = 50
FIELD_MM2, FLOOR_S = 1920 * 1200 * 0.093e-3**2, 0.077


def figures(bench, numbers, seconds, frames, afb):
    return {
        "seconds": seconds,
        "frames": frames,
        "fields": len(numbers),
        "in_focus": round(truth.share_in_focus(bench, numbers) * len(numbers)),
        "afb": afb,
        "true_afb": truth.bacilli_in(bench, numbers),
    }


def ours(changes):
    """The 100x pass runs from the first exposure at the slide to the last of the last field."""
    steps = []
    with simulated(*changes) as (microscope, bench), tempfile.TemporaryDirectory() as data:
        operator = AutomaticOperator(lambda step, _: steps.append((step, bench.clock.now_s())))
        result = read(microscope, Path(data), operator)
    findings, ends_s = result.manifest.findings, dict(steps)
    if "Reading fields" not in ends_s:
        raise RuntimeError(f"{changes}: {findings.reason}")
    close = [each for each in bench.exposures if each.objective == "100x"]
    started_s = next(each.time_s for each in close if abs(each.defocus_um) < 200)
    seconds = ends_s["Reading fields"] - started_s
    graded = sum(o.count for o in findings.objects if o.state == "accepted" and o.graded)
    row = figures(bench, counted(result), seconds, len(close), graded)
    row |= {"rig_time_s": result.manifest.rig_time_s, "failed": findings.grade is None}
    places_um = np.array([(f.x_um, f.y_um) for f in findings.fields if f.standard_fields])
    return row, places_um, (bench, ends_s)


def theirs(loop, changes, places_um, seed):
    with simulated(*changes) as (microscope, bench):
        ready(microscope, bench, places_um[0])
        started_s, first, numbers, afb = bench.clock.now_s(), microscope.camera.frames, [], 0
        for frame in loop(baselines.Rig(microscope, bench, seed), places_um):
            numbers.append(frame.number)
            afb += recovered(bench, frame)
        return figures(
            bench, numbers, bench.clock.now_s() - started_s, microscope.camera.frames - first, afb
        )


def recovered(bench, frame):
    """Detections away from any bacillus are left out: these loops do not reject dust."""
    centre_um, half_um = bench.exposure(frame.number).centre_um, np.array([960, 600]) * 0.093
    bodies = bench.slide.bodies_in((*centre_um - half_um, *centre_um + half_um))
    rods = bodies[bodies["group_size"] > 0]
    rods_px = (np.c_[rods["x_um"], rods["y_um"]] - centre_um + half_um) / 0.093
    return sum(
        each.bacilli
        for each in detector(None)(frame.pixels, 0.093)
        if each.accepted and np.any(np.hypot(*(rods_px - (each.x_px, each.y_px)).T) < 30)
    )


def engine(changes, places_um):
    """It polls on the real clock, and has no autofocus: it is given the true heights."""
    quick = {"simulator": {"clock": "real", "frame_px": [64, 48]}}
    with simulated(*changes, quick) as (microscope, bench):
        ready(microscope, bench, places_um[0])
        core, first = microscope._core, microscope.camera.frames
        core.setXYStageDevice("XY")
        core.setFocusDevice("Z")
        events = [useq.MDAEvent(x_pos=x, y_pos=y, z_pos=bench.sharp_um(x, y)) for x, y in places_um]
        started_s = time.monotonic() - bench.late_s
        core.mda.run(events)
        seconds = time.monotonic() - bench.late_s - started_s
    numbers = range(first + 1, first + 1 + len(events))
    return figures(bench, numbers, seconds, len(events), 0) | {"true_afb": 0}


def ready(microscope, bench, place_um):
    microscope.select(microscope.rig.objectives.detail)
    microscope.lamp_on()
    microscope.move(*place_um, bench.sharp_um(*place_um))


def trial(options, index):
    seed, kind = options.first_seed + index, ORDER[index]
    camera = {"seed": seed, "snap_includes_readout": options.blocking_camera}
    if options.free_running:
        camera["stream"] = {"period_ms": 30, "latency_ms": 25}  # the reference sensor, streaming
    changes = slide(seed=seed, **KINDS[kind]), {"simulator": camera}
    row, places_um, record = ours(changes)
    if index == 0 and options.timeline:
        timeline.draw(*record, options.timeline)
    rows = {"smearscope": row}
    if not options.only_ours:
        for loop, fields in BASELINES.items():
            # The later fields, since our first few runs are short.
            rows[loop.__name__] = theirs(loop, changes, places_um[-(fields or 0) :], seed)
        rows["engine"] = engine(changes, places_um[-ENGINE_FIELDS:].tolist())
    return {"index": index, "kind": kind, "loops": rows}


def summarise(trials):
    def total(loop, among):
        rows = [each["loops"][loop] for each in among]
        return {key: sum(row[key] for row in rows) for key in rows[0]}

    def line(title, t):
        rate = t["in_focus"] / t["seconds"]
        recovered = f"{t['afb'] / t['true_afb']:.2f}" if t["true_afb"] else "   -"
        print(
            f"{title:12}{1000 * rate * FIELD_MM2:6.0f} {ours_rate / rate:6.2f} "
            f"{t['frames'] / t['fields']:7.2f} {t['in_focus'] / t['fields']:7.1%} {recovered:>6} "
            f"{t['seconds'] / t['fields'] / FLOOR_S:6.2f}"
        )

    whole = total("smearscope", trials)
    ours_rate = whole["in_focus"] / whole["seconds"]
    print("in focus: mm²/ks, ours over it; frames a field; in focus; AFB found; over the floor")
    for loop in trials[0]["loops"]:
        line(loop, total(loop, trials))
        poor = sum(t["loops"][loop]["in_focus"] < 0.9 * t["loops"][loop]["fields"] for t in trials)
        print(f"  slides under 90% in focus: {poor} of {len(trials)}")
    for kind in dict.fromkeys(each["kind"] for each in trials):
        line(f"  {kind}", total("smearscope", [each for each in trials if each["kind"] == kind]))
    times_s = [t["loops"]["smearscope"]["rig_time_s"] for t in trials if t["kind"] == "negative"]
    print(f"Failed: {whole['failed']}. Negatives from cold: {np.mean(times_s):.1f} s, of {times_s}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one slide of each kind")
    parser.add_argument("--only-ours", action="store_true")
    parser.add_argument("--blocking-camera", action="store_true", help="no move during readout")
    parser.add_argument("--free-running", action="store_true", help="a camera that streams")
    parser.add_argument("--first-seed", type=int, default=800_000)
    parser.add_argument("--timeline", type=Path)
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    options.out.touch()
    trials = [json.loads(line) for line in options.out.read_text().splitlines()]
    waiting = range(len(trials), len(KINDS if options.quick else ORDER))
    with ProcessPoolExecutor(options.workers) as pool, options.out.open("a") as file:
        for row in pool.map(partial(trial, options), waiting):
            trials.append(row)
            print(json.dumps(row), file=file, flush=True)
    summarise(trials)


if __name__ == "__main__":
    main()
