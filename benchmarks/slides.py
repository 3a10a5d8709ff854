"""Measure slide-level accuracy on slides paved with real fields, each read by a whole scan.

    python -m benchmarks.slides DATA --out slides.jsonl [--slides N]

A negative slide is paved with fields whose bacilli are painted out. It is then read again with
one to three of them put back. Run again with the same file, the benchmark resumes. The microscope
is the simulator's and the fields repeat, so these figures are not clinical evidence.
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.detector import SETS
from benchmarks.painting import can_be_painted, painted_out, put_back
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.images import encode
from smearscope.analysis.training.labels import read_labelled
from testkit.rigs import QUICK, counted, read, simulated, slide

FIELDS_PER_SLIDE = 18
FIELDS_READ = 100  # standard fields, in which each photograph is seen several times
RODS_PUT_BACK = (1, 2, 1, 2, 1, 2, 3)
FRAME_UM = np.multiply(QUICK["simulator"]["frame_px"], QUICK["objectives"]["detail"]["um_per_px"])
SAME_OBJECT_UM = 4


@cache
def detector(model):
    cv2.setNumThreads(1)
    return Detector(model, threads=1)


@cache
def painted_fields(folder):
    """Return each usable image of a set, with its pixels once its bacilli are painted out."""
    images = read_labelled(folder, SETS[folder.name], {})
    return [(image, painted_out(image)) for image in images if can_be_painted(image)]


def scan(options, seed, folder, um_per_px, laid=()):
    """Read a paved slide. Return the findings, the slide, and the centres of the counted frames."""
    settings = {"model": options.model, "fields_for_negative": FIELDS_READ}
    paved = slide(seed=seed, folder=folder, folder_um_per_px=um_per_px)
    with (
        simulated(QUICK, paved, {"simulator": {"seed": seed}}) as (microscope, bench),
        tempfile.TemporaryDirectory() as data,
    ):
        for place_um, file in laid:
            bench.slide.lay(*place_um, file)
        result = read(microscope, Path(data), protocol={"afb": settings})
    centres_um = {number: bench.exposure(number).centre_um for number in counted(result)}
    return result.manifest.findings, bench.slide, centres_um


def is_seen(place_um, centres_um):
    return bool(np.any(np.all(np.abs(place_um - list(centres_um.values())) < FRAME_UM / 2, axis=1)))


def choose_rod(paved, fields, centres_um, rng):
    """Draw a boxed single whose place on the slide was read. Return that place and its field."""
    while True:
        point_um = rng.choice(list(centres_um.values())) + rng.uniform(-0.5, 0.5, 2) * FRAME_UM
        file, *point_px = paved.source(*point_um)
        image, painted = fields[file]
        if "single" in image.labels:
            box_px = rng.choice(image.boxes_px[np.array(image.labels) == "single"])
            rod_px = (box_px[:2] + box_px[2:]) / 2
            rod_um = point_um + (rod_px - point_px) * image.um_per_px
            if np.allclose(paved.source(*rod_um)[1:], rod_px) and is_seen(rod_um, centres_um):
                name = f"{image.file.name} {rod_px.round()}"
                return rod_um, name, put_back(image, painted, box_px)


def objects_on_slide(findings, centres_um):
    """Yield each object that was not rejected, with its true place on the slide."""
    fields = {field.number: field for field in findings.fields}
    for each in findings.objects:
        if each.state != "rejected" and (field := fields[each.field]).number in centres_um:
            within_um = np.subtract((each.x_um, each.y_um), (field.x_um, field.y_um))
            yield each, centres_um[field.number] + within_um


def trial(options, index):
    """Read one negative slide, and the same slide with a few bacilli."""
    seed, name = options.first_seed + index, list(SETS)[index % len(SETS)]
    rng, offered = np.random.default_rng(seed), painted_fields(options.data / name)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "fields")).mkdir()
        fields = {}
        for number in rng.permutation(len(offered))[:FIELDS_PER_SLIDE]:
            file = folder / f"{offered[number][0].file.stem}.png"
            file.write_bytes(encode(offered[number][1], ".png"))
            fields[file] = offered[number]
        negative, paved, centres_um = scan(options, seed, folder, SETS[name])
        row = {"seed": seed, "model": detector(options.model).version, "set": name}
        row |= {"fields": [file.stem for file in fields], "negative_grade": negative.grade}
        row["doubtful"] = sum(each.state == "doubtful" for each in negative.objects)
        row["false_objects"] = [
            [each.state, each.score, file.stem, round(x_px), round(y_px)]
            for each, place_um in objects_on_slide(negative, centres_um)
            for file, x_px, y_px in [paved.source(*place_um)]
        ]
        count = RODS_PUT_BACK[index % len(RODS_PUT_BACK)] if centres_um else 0
        rods = [choose_rod(paved, fields, centres_um, rng) for _ in range(count)]
        laid = [(rod[0], Path(scratch, f"{number}.png")) for number, rod in enumerate(rods)]
        for (_, file), (_, _, pixels) in zip(laid, rods, strict=True):
            file.write_bytes(encode(pixels, ".png"))
        scanty, _, centres_um = scan(options, seed, folder, SETS[name], laid)
    found = list(objects_on_slide(scanty, centres_um))
    row["scanty_grade"] = scanty.grade
    row["rods"] = [
        [rod, [each.state for each, at in found if np.hypot(*(at - rod_um)) < SAME_OBJECT_UM]]
        for rod_um, rod, _ in rods
        if is_seen(rod_um, centres_um)  # the second scan may choose other fields
    ]
    return row


def summarise(title, trials):
    def shows(trial, state):
        return any(state in states for _, states in trial["rods"])

    fields = {(each["set"], field) for each in trials for field in each["fields"]}
    rods = {(each["set"], rod) for each in trials for rod, _ in each["rods"]}
    print(f"{title}: {len(fields)} distinct fields, {len(rods)} distinct rods put back")
    grades = [each["negative_grade"] for each in trials]
    print(f"  Negative slides called negative: {grades.count('negative')} of {len(trials)}")
    print(f"    given no grade: {grades.count(None)}")
    print(f"    doubtful objects, median: {np.median([each['doubtful'] for each in trials]):g}")
    for label, counts in (("one or two rods", (1, 2)), ("three rods", (3,))):
        slides = [each for each in trials if len(each["rods"]) in counts]
        # A slide that is scanty by a false object alone is not counted as found.
        missed = [e for e in slides if e["scanty_grade"] != "scanty" or not shows(e, "accepted")]
        print(f"  Slides with {label} called scanty: {len(slides) - len(missed)} of {len(slides)}")
        shown = sum(shows(each, "doubtful") or shows(each, "accepted") for each in missed)
        print(f"    of the rest, with a rod shown for review: {shown} of {len(missed)}")


def run_trials(trial, options):
    """Run the trials that the output file lacks, and return all of them."""
    options.out.touch()
    version = Detector(options.model).version
    trials = [json.loads(line) for line in options.out.read_text().splitlines()]
    trials = [each for each in trials if each["model"] == version]
    waiting = sorted(set(range(options.slides)) - {e["seed"] - options.first_seed for e in trials})
    with ProcessPoolExecutor(options.processes) as pool, options.out.open("a") as file:
        for finished in as_completed([pool.submit(trial, options, index) for index in waiting]):
            trials.append(finished.result())
            print(json.dumps(trials[-1]), file=file, flush=True)
    return trials


def shared_options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--slides", type=int, default=30, help="how many negative slides")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument("--first-seed", type=int, default=500_000)
    parser.add_argument("--model", type=Path)
    return parser


def main():
    parser = shared_options(__doc__)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    trials = run_trials(trial, options)
    for name in SETS:
        summarise(name, [each for each in trials if each["set"] == name])
    summarise("All", trials)


if __name__ == "__main__":
    main()
