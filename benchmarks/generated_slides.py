"""Measure counting and grading on generated slides, each read by a whole scan.

    python -m benchmarks.generated_slides --out slides.jsonl [--slides N]

Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.slides import detector, run_trials, shared_options
from smearscope.assays.afb.grading import Tally, indicated_grade
from smearscope.simulators import truth
from testkit.rigs import QUICK, counted, read, simulated, slide

LOADS = ((0.015, 0.1), (0.1, 1), (1, 10), (10, 100))  # AFB per field, drawn log-uniformly
ARTEFACTS_PER_FIELD = 1


def scan(options, seed, **settings):
    rng = np.random.default_rng(seed)
    on_stage = slide(
        seed=seed,
        artefacts_per_field=ARTEFACTS_PER_FIELD,
        thickness=rng.uniform(0.6, 1.5),
        counterstain="green" if rng.random() < 0.2 else "blue",
        size_um=QUICK["simulator"]["slide"]["size_um"],
        **settings,
    )
    camera = QUICK if options.binned else {"slide": QUICK["slide"]}
    with (
        simulated(camera, on_stage, {"simulator": {"seed": seed}}) as (microscope, bench),
        tempfile.TemporaryDirectory() as data,
    ):
        result = read(microscope, Path(data), protocol={"afb": {"model": options.model}})
    findings, frames = result.manifest.findings, counted(result)
    true_afb = truth.bacilli_in(bench, frames)
    frame_mm2 = np.prod(result.manifest.frame_px) * (result.manifest.um_per_px / 1000) ** 2
    row = {
        "grade": findings.grade,
        "true_grade": indicated_grade(Tally(len(frames) * frame_mm2 / 0.02, true_afb)),
        "afb": findings.afb_count,
        "true_afb": true_afb,
        "doubtful": sum(each.state == "doubtful" for each in findings.objects),
        "accepted_at_first": sum(
            (each.first_score or 0) >= detector(options.model).accept_score
            for each in findings.objects
        ),
        "fields": len(frames),
        "in_focus": truth.share_in_focus(bench, frames),
    }
    return row, [bench.exposure(number).centre_um for number in frames]


def trial(options, index):
    """Read a negative slide, every second one again with one or two bacilli, and a positive one."""
    seed = options.first_seed + index
    rng = np.random.default_rng([seed, 1])
    rows = {}
    rows["negative"], centres_um = scan(options, seed)
    while index % 2 == 0 and rows.get("few", {}).get("true_afb") not in (1, 2):
        count = 1 + index // 2 % 2
        places_um = rng.choice(centres_um, count) + rng.uniform(-1, 1, (count, 2)) * (89, 55)
        rows["few"], _ = scan(options, seed, planted_um=places_um.tolist())
    while rows.get("positive", {}).get("true_afb", 0) < 3:
        load = np.exp(rng.uniform(*np.log(LOADS[index % len(LOADS)])))
        rows["positive"], _ = scan(options, seed + 10**6, afb_per_field=load)
    return {"seed": seed, "model": detector(options.model).version} | rows


def summarise(trials):
    negative, few, positive = (
        [each[kind] for each in trials if kind in each] for kind in ("negative", "few", "positive")
    )

    def line(title, rows, test):
        print(f"{title:58}{sum(map(test, rows))} of {len(rows)}")

    line("Negative slides called negative", negative, lambda r: r["grade"] == "negative")
    line("  that would be without the second look", negative, lambda r: not r["accepted_at_first"])
    print(f"  doubtful objects on each: {np.mean([row['doubtful'] for row in negative]):.1f}")
    line("Slides with 1 or 2 AFB called scanty", few, lambda r: r["grade"] == "scanty")
    line("Positive slides called negative", positive, lambda r: r["grade"] == "negative")
    line("Positive slides in the right grade", positive, lambda r: r["grade"] == r["true_grade"])
    ratio = np.median([row["afb"] / row["true_afb"] for row in positive])
    print(f"  AFB counted over AFB present, median: {ratio:.2f}")
    rows = negative + few + positive
    share = np.average([row["in_focus"] for row in rows], weights=[row["fields"] for row in rows])
    print(f"Counted fields in focus: {share:.2%} of {sum(row['fields'] for row in rows)}")


def main():
    parser = shared_options(__doc__)
    parser.add_argument("--binned", action="store_true", help="the same view from 960 x 600 pixels")
    options = parser.parse_args()
    summarise(run_trials(trial, options))


if __name__ == "__main__":
    main()
