"""The search of the whole smear, on generated slides, with the whole scan loop.

    python -m benchmarks.screening --out screening.jsonl [--objective 20x] [--slides 20] [--small]

Each seed gives a negative slide, the same slide with five bacilli, and a 2+ slide that is read
with and without screening. `--small` takes a smear of a twenty-fifth of the area with as many
look-alikes as a whole one, and reads few standard fields, so its times are not a whole smear's.
Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import tempfile
from pathlib import Path

import cv2
import numpy as np

from smearscope.assays.afb.conclusion import tally_of
from smearscope.assays.afb.grading import indicated_grade
from testkit.rigs import QUICK, AutomaticOperator, read, simulated, slide
from testkit.screening import places_on_smear, screening_rig, share_screened, watching_the_screen

PLANTED, ARTEFACTS_PER_FIELD = 5, 0.3
WHOLE_UM, SMALL_UM, SMALL_FIELDS = (20000, 10000), (4000, 2000), 12
SEARCH = "Searching the whole smear"


def scan(options, seed, most_fields=None, screening=True, **on_slide):
    size_um = np.array(SMALL_UM if options.small else WHOLE_UM)
    area_um = np.r_[(20000, 10000) - size_um / 2, (20000, 10000) + size_um / 2].tolist()
    artefacts = ARTEFACTS_PER_FIELD * np.prod(WHOLE_UM) / size_um.prod()
    changes = (
        screening_rig(options.objective),
        {"slide": {"search_area_um": area_um}, "simulator": {"seed": seed}},
        {} if screening else {"objectives": {"screen": None}},
        slide(seed=seed, size_um=size_um.tolist(), artefacts_per_field=artefacts, **on_slide),
    )
    if options.binned:
        screen = {"um_per_px": 2 * changes[0]["objectives"]["screen"]["um_per_px"]}
        objectives = QUICK["objectives"] | ({"screen": screen} if screening else {})
        changes += ({"objectives": objectives, "simulator": {"frame_px": [960, 600]}},)
    ends_s = {}
    with (
        simulated(*changes) as (microscope, bench),
        watching_the_screen() as frames,
        tempfile.TemporaryDirectory() as data,
    ):
        operator = AutomaticOperator(lambda step, _: ends_s.update({step: bench.clock.now_s()}))
        result = read(microscope, Path(data), operator, fields=most_fields)
        stored_bytes = sum(file.stat().st_size for file in result.folder.rglob("*"))
    findings = result.manifest.findings
    tally = tally_of(findings.fields, findings.objects)
    row = {
        "grade": indicated_grade(tally) if most_fields else findings.grade,
        "afb": tally.afb,
        "to_review": sum(each.state != "rejected" for each in findings.objects),
        "rig_time_s": result.manifest.rig_time_s,
        "stored_mb": stored_bytes / 1e6,
    }
    if screen := findings.screen:
        places_um = places_on_smear(5000, seed, size_um=size_um.tolist())
        row |= {
            "in_focus": share_screened(bench, frames, places_um)[1],
            "screened_mm2": screen.screened_mm2,
            "search_s": ends_s.get(SEARCH, np.nan) - ends_s["Mapping the slide"],
            "visited": len(screen.candidates or ()),
            "lost": sum(not each.examined for each in screen.candidates or ()),
        }
    return row


def trial(options, seed):
    fields, size_um = (SMALL_FIELDS, SMALL_UM) if options.small else (None, WHOLE_UM)
    planted_um = places_on_smear(PLANTED, seed, size_um=size_um).tolist()
    return {
        "negative": scan(options, seed, fields),
        "five": scan(options, seed, fields, planted_um=planted_um),
        "2+": scan(options, seed, afb_per_field=4),
        "2+ unscreened": scan(options, seed, screening=False, afb_per_field=4),
    }


def summarise(trials):
    def column(kind, key):
        return np.array([each[kind][key] for each in trials])

    positive = np.isin(column("five", "grade"), ("scanty", "1+"))
    delay_s = column("2+", "rig_time_s") - column("2+ unscreened", "rig_time_s")
    print(f"Of {len(trials)} slides of each kind")
    print(f"  negatives called negative: {np.sum(column('negative', 'grade') == 'negative')}")
    print(f"  slides with {PLANTED} bacilli called positive: {positive.sum()}")
    print(f"  AFB counted on those: {column('five', 'afb').tolist()}")
    print(f"  time added to a 2+ slide, s: {delay_s.round(1).tolist()}")
    for key in trials[0]["negative"].keys() - {"grade"}:
        print(f"  a negative's {key}, median: {np.median(column('negative', key)):.4g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--objective", choices=("40x", "20x"), default="40x")
    parser.add_argument("--slides", type=int, default=20, help="of each kind")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--binned", action="store_true", help="the same view from 960 x 600 pixels")
    parser.add_argument("--first-seed", type=int, default=900_000)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    options.out.touch()
    trials = [json.loads(line) for line in options.out.read_text().splitlines()]
    for index in range(len(trials), options.slides):
        trials.append(trial(options, options.first_seed + index))
        with options.out.open("a") as file:
            print(json.dumps(trials[-1]), file=file)
    summarise(trials)


if __name__ == "__main__":
    main()
