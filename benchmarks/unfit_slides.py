"""Scans every sample slide that must get no result, on many seeds, and counts the statuses.

    python -m benchmarks.unfit_slides --out unfit.jsonl [--seeds 50]

Each scan asks for only 100 fields, which makes a wrong negative as easy to reach as it can be.
Run again with the same file, it resumes. These are simulator figures, not clinical evidence.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

from smearscope.simulators.settings import SAMPLES
from testkit.rigs import QUICK, read, simulated, slide

UNFIT_SPUTUM = "blank", "too-thick", "under-decolourised", "not-zn", "blood"
CASES = *((sample, "afb") for sample in UNFIT_SPUTUM), ("2+", "leukocytes")


def status_of(sample, assay, seed):
    with (
        simulated(QUICK, slide(seed=seed, **SAMPLES[sample])) as (microscope, _),
        tempfile.TemporaryDirectory() as data,
    ):
        fields = 100 if assay == "afb" else None
        return read(
            microscope, Path(data), protocol={"assay": assay}, fields=fields
        ).manifest.status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    options.out.touch()
    rows = [tuple(json.loads(line)) for line in options.out.read_text().splitlines()]
    for seed in range(800_000, 800_000 + options.seeds):
        for case in CASES:
            if not any(row[:3] == (*case, seed) for row in rows):
                rows.append((*case, seed, status_of(*case, seed)))
                with options.out.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    for sample, assay in CASES:
        statuses = Counter(row[3] for row in rows if row[:2] == (sample, assay))
        print(f"{sample:20} under {assay:12}", dict(statuses))


if __name__ == "__main__":
    main()
