"""Count the pieces of simulated debris that a whole scan accepts as bacilli.

    python -m benchmarks.debris [--slides N] [--model FILE]

Each slide holds the debris of ten `negative` samples, so a few scans measure a rare error.
These are simulator figures, not clinical evidence.
"""

import argparse
import math
import tempfile
from collections import Counter
from pathlib import Path

from smearscope.assays.afb.settings import AfbSettings
from smearscope.simulators.settings import SlideSettings
from testkit.rigs import QUICK, read, simulated, slide

FIELDS_READ, SAMPLES_PER_SLIDE, FIRST_SEED = 100, 10, 700_000


def states_on_slide(seed, model):
    """Scan one negative slide that is thick with debris, and count its objects by state."""
    in_a_sample = SlideSettings().artefacts_per_field * AfbSettings().fields_for_negative
    on_stage = slide(seed=seed, artefacts_per_field=SAMPLES_PER_SLIDE * in_a_sample / FIELDS_READ)
    settings = {"model": model, "fields_for_negative": FIELDS_READ, "second_looks": 500}
    with (
        simulated(QUICK, on_stage, {"simulator": {"seed": seed}}) as (microscope, _),
        tempfile.TemporaryDirectory() as data,
    ):
        result = read(microscope, Path(data), protocol={"afb": settings})
    return Counter(each.state for each in result.manifest.findings.objects)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=10)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    states = Counter()
    for done in range(1, options.slides + 1):
        states += states_on_slide(FIRST_SEED + done, options.model)
        samples = done * SAMPLES_PER_SLIDE
        print(
            f"The debris of {samples} samples: {states['accepted']} accepted, "
            f"{states['doubtful']} doubtful. "
            f"So {math.exp(-states['accepted'] / samples):.0%} of samples would be negative.",
            flush=True,
        )


if __name__ == "__main__":
    main()
