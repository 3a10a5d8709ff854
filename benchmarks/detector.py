"""The detector on real images: as they are, as other laboratories might take them, and in clumps.

python -m benchmarks.detector DATA [--model FILE]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.network import WORKING_UM_PER_PX
from smearscope.analysis.images import encode, find_images, read_rgb
from smearscope.analysis.training import scoring
from smearscope.analysis.training.clumps import paste_clump
from smearscope.analysis.training.examples import from_boxes
from smearscope.analysis.training.labels import read_labelled

SETS = {"zn-kampala-val": 0.11, "zn-znsm-tiles": 0.17}
BLUE, FUCHSIN, NEITHER = (1, 0.55, 0.15), (0.1, 1, 0.4), (0.07, -0.39, 0.95)


def restained(pixels, counterstain, fuchsin):
    white = np.percentile(pixels[::4, ::4], 99, axis=(0, 1)) + 1
    mixing = np.c_[counterstain, fuchsin, NEITHER] @ np.linalg.inv(np.c_[BLUE, FUCHSIN, NEITHER])
    return cv2.convertScaleAbs(white * np.exp(np.log((pixels + 1.0) / white) @ mixing.T))


def scaled(factor, dye):
    return factor * np.array(dye)


def jpeg(pixels, quality):
    return cv2.imdecode(np.frombuffer(encode(pixels, ".jpg", quality), "u1"), cv2.IMREAD_COLOR_RGB)


CHANGES = {
    "As taken": lambda p, um: (p, um),
    "Warm light": lambda p, um: (cv2.convertScaleAbs(p * (1.1, 0.95, 0.7)), um),
    "Cold light": lambda p, um: (cv2.convertScaleAbs(p * (0.7, 0.9, 1.15)), um),
    "Half the exposure": lambda p, um: (p // 2, um),
    "1.3 times the exposure": lambda p, um: (cv2.convertScaleAbs(p, alpha=1.3), um),
    "Both stains at 60%": lambda p, um: (restained(p, scaled(0.6, BLUE), scaled(0.6, FUCHSIN)), um),
    "Both stains at 150%": lambda p, um: (
        restained(p, scaled(1.5, BLUE), scaled(1.5, FUCHSIN)),
        um,
    ),
    "Counterstain at 35%": lambda p, um: (restained(p, scaled(0.35, BLUE), FUCHSIN), um),
    "Green counterstain": lambda p, um: (restained(p, (1, 0.3, 0.55), FUCHSIN), um),
    "JPEG quality 50": lambda p, um: (jpeg(p, 50), um),
    "Blur of 0.2 um": lambda p, um: (cv2.GaussianBlur(p, (0, 0), 0.2 / um), um),
    "Pixel size given 30% low": lambda p, um: (p, 0.7 * um),
    "Pixel size given 30% high": lambda p, um: (p, 1.3 * um),
}


def clump_counts(detector, images, size, clumps=120):
    """Bacilli counted in each clump of `size` rods, pasted on clear parts of the rods' images."""
    rng, counts = np.random.default_rng(size), []
    examples = [from_boxes(read_rgb(i.file), i.um_per_px, i.boxes_px, i.labels) for i in images]
    examples = [example for example in examples if example.rods]
    rods = [rod for example in examples for rod in example.rods]

    def counted(pixels, centre_px):
        return sum(
            each.bacilli
            for each in detector(pixels, WORKING_UM_PER_PX)
            if each.accepted and np.hypot(*(centre_px - (each.x_px, each.y_px))) < 60
        )

    while len(counts) < clumps:
        pixels = examples[rng.integers(len(examples))].pixels
        centre_px = rng.uniform(70, np.subtract(pixels.shape[1::-1], 70))
        if counted(pixels, centre_px) == 0:
            counts.append(counted(paste_clump(pixels, rods, centre_px, size, rng)[0], centre_px))
    return np.array(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    options = parser.parse_args()
    detector = Detector(options.model)
    sets = {name: read_labelled(options.data / name, um, {}) for name, um in SETS.items()}
    pixels = {image.file: read_rgb(image.file) for images in sets.values() for image in images}
    for change, apply in CHANGES.items():
        for name, images in sets.items():
            found = [detector(*apply(pixels[image.file], image.um_per_px)) for image in images]
            figures = scoring.figures(scoring.judge(images, found), detector.accept_score)
            print(
                f"{change:26}{name:16}", *(f"{key} {value:.3f}" for key, value in figures.items())
            )

    blood = [read_rgb(file) for file in find_images(options.data / "blood-cells-bcisc")]
    for um_per_px in (0.1, 0.14, 0.18):  # the true size is not known
        accepted = sum(each.accepted for image in blood for each in detector(image, um_per_px))
        print(f"Blood cells at {um_per_px} um/px: {accepted} accepted in {len(blood)} images")
    for size in (2, 3, 5, 10, 20):
        counts = clump_counts(detector, sets["zn-kampala-val"], size)
        near = np.mean(np.abs(counts - size) <= 0.3 * size)
        print(f"Clumps of {size}: {counts.mean():.1f} counted on average; {near:.0%} within 30%")


if __name__ == "__main__":
    main()
