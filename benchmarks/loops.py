"""Our scan against other scan loops, on 20 seeded slides.

    python -m benchmarks.loops --out loops.jsonl [--quick] [--timeline docs/pictures/timeline.png]

The leading figure is bacilli recovered a minute, pass against pass. All loops are scored alike:
a bacillus is recovered if an object is accepted within 3 um of it, in a frame that the loop keeps.
Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import useq
from scipy.spatial.distance import cdist

from benchmarks import baselines, timeline
from benchmarks.slides import detector
from smearscope.acquisition.frames import FrameStream
from smearscope.acquisition.scan import Scan
from smearscope.analysis.screening import ScreenNetwork
from smearscope.assays.afb.screener import BacillusScreener
from smearscope.simulators import truth
from testkit.rigs import AutomaticOperator, counted, read, simulated, slide
from testkit.screening import binned, screening_rig

AFB_PER_FIELD = 2
POSITIVE = {"afb_per_field": AFB_PER_FIELD}
KINDS = {
    "negative": {},
    "2+": POSITIVE,
    "thin": POSITIVE | {"thickness": 0.4},
    "sparse": POSITIVE | {"thickness": 0.6, "size_um": [9000, 5000]},
    "tilted": POSITIVE | {"tilt_um_per_mm": 6},
    "rough": POSITIVE | {"relief_um": 0.3},
}
ORDER = [*KINDS, *KINDS, *KINDS, "negative", "negative"]
BASELINES = {
    baselines.squid: 100,
    baselines.squid_every_field: 50,
    baselines.map_alone: None,
    baselines.map_on_block: None,
    baselines.smart_stack: 50,
}
ENGINE_FIELDS = 50
SCREENED_STRIP_UM = {"40x": 1700, "20x": 3400}  # wide, and as long as the smear is high
SAME_PLACE_UM, LIKELY_SCORE = 3, 0.5


class Tally:
    """Counts the bacilli that some frames held, and those that were recovered from them."""

    def __init__(self, bench, find):
        self.numbers, self._bench, self._find = [], bench, find
        self._held, self._recovered = set(), set()

    def add(self, frame):
        um_per_px = self._bench.lenses[self._bench.slot].um_per_px
        size_um = np.multiply(frame.pixels.shape[1::-1], um_per_px)
        corner_um = self._bench.exposure(frame.number).centre_um - size_um / 2
        bodies = self._bench.slide.bodies_in((*corner_um, *corner_um + size_um))
        rods_um = np.c_[bodies["x_um"], bodies["y_um"]][bodies["group_size"] > 0]
        self.numbers.append(frame.number)
        if len(rods_um):
            found_um = corner_um + self._find(frame.pixels, um_per_px) * um_per_px
            is_found = np.any(cdist(rods_um, found_um) < SAME_PLACE_UM, axis=1)
            self._held.update(map(tuple, rods_um))
            self._recovered.update(map(tuple, rods_um[is_found]))

    def figures(self, seconds, frames):
        in_focus = truth.share_in_focus(self._bench, self.numbers) * len(self.numbers)
        counts = {"afb": len(self._recovered), "true_afb": len(self._held), "frames": frames}
        return counts | {"seconds": seconds, "fields": len(self.numbers), "in_focus": in_focus}


def accepted_px(pixels, um_per_px):
    found = detector(None)(pixels, um_per_px)
    return np.reshape([(each.x_px, each.y_px) for each in found if each.accepted], (-1, 2))


def likely_px(network, pixels, um_per_px):
    spots = network(pixels, um_per_px)
    return spots[spots[:, 2] >= LIKELY_SCORE, :2]


@contextmanager
def scoring(bench, objective, find):
    """Yield the tally of the frames that a scan keeps through one objective."""
    tally, send = Tally(bench, find), FrameStream.send

    def scored(stream, frame):
        if bench.lenses[bench.slot].label == objective:
            tally.add(frame)
        send(stream, frame)

    with patch.object(FrameStream, "send", scored):
        yield tally


def ours(changes, fields):
    """The 100x pass runs from the first exposure at the slide to the last of the last field."""
    ends_s = {}
    with (
        simulated(*changes) as (microscope, bench),
        scoring(bench, "100x", accepted_px) as tally,
        tempfile.TemporaryDirectory() as data,
    ):
        operator = AutomaticOperator(lambda step, _: ends_s.update({step: bench.clock.now_s()}))
        result = read(microscope, Path(data), operator, fields=fields)
    findings, end_s = result.manifest.findings, ends_s.get("Reading fields")
    if end_s is None:
        raise RuntimeError(f"{changes}: {findings.reason}")
    close = [e for e in bench.exposures if e.objective == "100x" and e.time_s < end_s]
    started_s = next(each.time_s for each in close if abs(each.defocus_um) < 200)
    row = tally.figures(end_s - started_s, len(close))
    row |= {"rig_time_s": result.manifest.rig_time_s, "failed": findings.grade is None}
    numbers = counted(result)
    places_um = np.array([(f.x_um, f.y_um) for f in findings.fields if f.number in numbers])
    return row, places_um, (bench, ends_s)


def screening(objective, changes):
    """The pass runs from its first kept frame to its last, over a strip across the smear."""
    half_um = SCREENED_STRIP_UM[objective] / 2
    strip = {"slide": {"search_area_um": [20000 - half_um, 5000, 20000 + half_um, 15000]}}
    with (
        simulated(screening_rig(objective), strip, *changes) as (microscope, bench),
        scoring(bench, objective, partial(likely_px, ScreenNetwork())) as tally,
        patch.object(BacillusScreener, "analyse", return_value=False),
        patch.object(Scan, "_oiled_part"),
        tempfile.TemporaryDirectory() as data,
    ):
        read(microscope, Path(data))
    first, *_, last = tally.numbers
    seconds = bench.exposure(last).time_s - bench.exposure(first).time_s
    return tally.figures(seconds, last - first + 1) | {"in_focus": np.nan}


def theirs(loop, changes, places_um, seed):
    with simulated(*changes) as (microscope, bench):
        ready(microscope, bench, places_um[0])
        started_s, first = bench.clock.now_s(), microscope.camera.frames
        tally = Tally(bench, accepted_px)
        for frame in loop(baselines.Rig(microscope, bench, seed), places_um):
            tally.add(frame)
        return tally.figures(bench.clock.now_s() - started_s, microscope.camera.frames - first)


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
    tally = Tally(bench, None)
    tally.numbers += range(first + 1, first + 1 + len(events))
    return tally.figures(seconds, len(events))


def ready(microscope, bench, place_um):
    microscope.select(microscope.rig.objectives.detail)
    microscope.lamp_on()
    microscope.move(*place_um, bench.sharp_um(*place_um))


def trial(options, index):
    seed, kind = options.first_seed + index, ORDER[index]
    camera = {"seed": seed, "snap_includes_readout": options.blocking_camera}
    if options.free_running:
        camera["stream"] = {"period_ms": 30, "latency_ms": 25}  # the reference sensor, streaming
    full = slide(seed=seed, **KINDS[kind]), {"simulator": camera}
    changes = (*full, binned()) if options.binned else full
    row, places_um, record = ours(changes, None if kind == "negative" else 300)
    if index == 0 and options.timeline:
        timeline.draw(*record, options.timeline)
    rows = {"smearscope": row}
    if not options.only_ours and kind != "negative":
        for loop, fields in BASELINES.items():
            # The later fields, since our first few runs are short.
            rows[loop.__name__] = theirs(loop, changes, places_um[-(fields or 0) :], seed)
        rows["engine"] = engine(changes, places_um[-ENGINE_FIELDS:].tolist())
        rows["screen_40x"] = screening("40x", (*full, binned("40x")) if options.binned else full)
        rows["screen_20x"] = screening("20x", full)
    return {"index": index, "kind": kind, "loops": rows}


def summarise(trials):
    def line(title, loop, among):
        rows = [each["loops"][loop] for each in among]
        t = {key: sum(row[key] for row in rows) for key in rows[0]}
        poor = sum(row["in_focus"] < 0.9 * row["fields"] for row in rows)
        print(
            f"{title:18}{60 * t['afb'] / t['seconds']:7.0f} {t['afb'] / max(t['true_afb'], 1):7.0%}"
            f"{1000 * t['seconds'] / t['fields']:7.0f} {t['frames'] / t['fields']:7.2f} "
            f"{t['in_focus'] / t['fields']:7.1%} {poor:3} of {len(rows)}"
        )

    print("AFB a minute; share of AFB; ms and frames a field; in focus; slides under 90% in focus")
    positive = [each for each in trials if each["kind"] != "negative"]
    for loop in positive[0]["loops"] if positive else ():
        line(loop, loop, positive)
    for kind in dict.fromkeys(each["kind"] for each in trials):
        line(f"  {kind}", "smearscope", [each for each in trials if each["kind"] == kind])
    failed = sum(each["loops"]["smearscope"]["failed"] for each in trials)
    times_s = [t["loops"]["smearscope"]["rig_time_s"] for t in trials if t["kind"] == "negative"]
    print(f"Failed: {failed}. Negatives from cold: {np.mean(times_s):.1f} s, of {times_s}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--quick", action="store_true", help="one slide of each kind")
    parser.add_argument("--binned", action="store_true", help="the same view from 960 x 600 pixels")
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
