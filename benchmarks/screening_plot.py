"""Plots the chance of a positive result against the bacilli in a smear.

    python -m benchmarks.screening_plot screening.jsonl docs/pictures/whole-smear.png

The whole smear's curve comes from the slides with five bacilli. Each slide has its own chance of
finding one, since a stain or a look-alike that hides one bacillus hides the others too.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import betabinom

from benchmarks.screening import PLANTED

SMEAR_FIELDS, RECALL = 7000, 0.9  # the reference slide's readable area, and the detector's at 100x


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    rows = map(json.loads, options.results.read_text().splitlines())
    found = np.array([row["rods_accepted"] for row in rows if row["kind"] == "five"])
    figure, bacilli = Figure((8, 4), layout="constrained"), np.geomspace(1, 1000, 200)
    on_each_slide = betabinom(bacilli[:, None].round(), found + 0.5, PLANTED - found + 0.5).pmf(0)
    in_300, in_100 = ((1 - RECALL * n / SMEAR_FIELDS) ** bacilli.round() for n in (300, 100))
    screened = np.minimum(on_each_slide.mean(axis=1), in_300)  # it reads the 300 fields too
    all_missed = {"Whole smear at 40x": screened, "300 fields": in_300, "100 fields": in_100}
    axes = figure.subplots()
    for label, chance in all_missed.items():
        axes.semilogx(bacilli.round(), 100 * (1 - chance), label=label)
    axes.plot(
        PLANTED, 100 * np.mean(found > 0), "oC0", label=f"{len(found)} simulated slides with five"
    )
    axes.set(xlabel="Bacilli in the smear", ylabel="Chance of a positive result, %")
    axes.set(xlim=(1, 1000), ylim=(0, 103))
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(options.out, dpi=100)


if __name__ == "__main__":
    main()
