"""Measure the detector on real images: as they are, as others might take them, and in clumps.

python -m benchmarks.detector DATA [--model FILE] [--change NAME]...
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.painting import can_be_painted, painted_out
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.images import find_images, read_rgb
from smearscope.analysis.training import scoring
from smearscope.analysis.training.labels import read_labelled
from testkit.clumps import clump_counts
from testkit.image_changes import CHANGES

SETS = {"zn-kampala-val": 0.11, "zn-znsm-tiles": 0.17, "zn-znsm-sharp": 0.13}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--change", action="append", choices=CHANGES, help="by default, all")
    options = parser.parse_args()
    detector = Detector(options.model, threads=1)
    sets = {name: read_labelled(options.data / name, um, {}) for name, um in SETS.items()}
    pixels = {image.file: read_rgb(image.file) for images in sets.values() for image in images}
    for change in options.change or CHANGES:
        apply = CHANGES[change]
        for name, images in sets.items():
            found = [detector(*apply(pixels[image.file], image.um_per_px)) for image in images]
            figures = scoring.figures(scoring.judge(images, found), detector.accept_score)
            print(
                f"{change:26}{name:16}", *(f"{key} {value:.3f}" for key, value in figures.items())
            )

    for name, images in sets.items():
        fields = [(painted_out(each), each.um_per_px) for each in images if can_be_painted(each)]
        scores = np.array([each.score for field in fields for each in detector(*field)])
        area_mm2 = sum(painted[..., 0].size * (um / 1000) ** 2 for painted, um in fields)
        accepted = np.sum(scores >= detector.accept_score)
        doubtful = np.sum(scores >= detector.doubt_score) - accepted
        print(
            f"{name}, bacilli painted out: {accepted} accepted and {doubtful} doubtful "
            f"in {len(fields)} fields of {area_mm2:.2f} mm2"
        )
    for name in ("blood-cells-bcisc", "blood-cells-munich"):
        blood = [read_rgb(file) for file in find_images(options.data / name)]
        for um_per_px in (0.1, 0.14, 0.18):  # the true size is not well known
            accepted = sum(each.accepted for image in blood for each in detector(image, um_per_px))
            print(f"{name} at {um_per_px} um/px: {accepted} accepted in {len(blood)} images")
    for size in (2, 5, 20):
        counts = clump_counts(detector, sets["zn-kampala-val"], size, clumps=40)
        near = np.mean(np.abs(counts - size) <= 0.3 * size)
        print(f"Clumps of {size}: {counts.mean():.1f} counted on average; {near:.0%} within 30%")


if __name__ == "__main__":
    main()
