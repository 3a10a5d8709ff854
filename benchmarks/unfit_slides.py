"""Scans every sample slide that must get no result, on many seeds, and counts the statuses.

    python -m benchmarks.unfit_slides --out unfit.jsonl [--seeds 50]

Each scan needs only 100 small fields, which makes a wrong negative as easy to reach as it can be.
Every tenth seed also reads a well-made smear of the same size, which must get a result.
Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

from smearscope.simulators.settings import SAMPLES
from testkit.rigs import BRIEF, SMALL, read, simulated, slide

UNFIT_SPUTUM = "blank", "too-thick", "under-decolourised", "not-zn", "blood"
CASES = *((sample, "afb") for sample in UNFIT_SPUTUM), ("2+", "leukocytes")
WELL_MADE = "negative", "afb"
SMEAR_UM, AREA_UM = [2300, 1600], [18800, 9150, 21200, 10850]


def status_of(sample, assay, seed):
    changes = {"slide": {"search_area_um": AREA_UM}}
    with (
        simulated(SMALL, changes, slide(seed=seed, size_um=SMEAR_UM, **SAMPLES[sample])) as rig,
        tempfile.TemporaryDirectory() as data,
    ):
        return read(rig[0], Path(data), protocol=BRIEF | {"assay": assay}).manifest.status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    options.out.touch()
    rows = [tuple(json.loads(line)) for line in options.out.read_text().splitlines()]
    for seed in range(800_000, 800_000 + options.seeds):
        for case in CASES if seed % 10 else (*CASES, WELL_MADE):
            if not any(row[:3] == (*case, seed) for row in rows):
                rows.append((*case, seed, status_of(*case, seed)))
                with options.out.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    for sample, assay in (*CASES, WELL_MADE):
        statuses = Counter(row[3] for row in rows if row[:2] == (sample, assay))
        print(f"{sample:20} under {assay:12}", dict(statuses))


if __name__ == "__main__":
    main()
