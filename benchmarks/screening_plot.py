"""Plots the chance of a positive result against the bacilli in a smear.

    python -m benchmarks.screening_plot screening.jsonl docs/pictures/whole-smear.png

The whole smear's curve takes its chance for each bacillus from the slides with five of them.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.screening import PLANTED

SMEAR_FIELDS, RECALL = 7000, 0.9  # the reference slide's readable area, and the detector's at 100x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    rows = map(json.loads, options.results.read_text().splitlines())
    found = np.array([row["rods_accepted"] for row in rows if row["kind"] == "five"])
    chances = {
        "Whole smear at 40x": found.mean() / PLANTED,
        "300 fields": RECALL * 300 / SMEAR_FIELDS,
        "100 fields": RECALL * 100 / SMEAR_FIELDS,
    }
    figure, bacilli = Figure((8, 4), layout="constrained"), np.geomspace(1, 1000, 200)
    axes = figure.subplots()
    for label, chance in chances.items():
        needed = np.ceil(np.log(0.05) / np.log(1 - chance))
        axes.semilogx(
            bacilli, 100 * (1 - (1 - chance) ** bacilli), label=f"{label}: 95% at {needed:.0f}"
        )
    axes.plot(PLANTED, 100 * np.mean(found > 0), "oC0", label=f"{len(found)} simulated slides")
    axes.set(xlabel="Bacilli in the smear", ylabel="Chance of a positive result, %")
    axes.set(xlim=(1, 1000), ylim=(0, 103))
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
