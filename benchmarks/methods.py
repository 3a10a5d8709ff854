"""All four detectors on the same real images.

python -m benchmarks.methods DATA
"""

import sys
import time
from pathlib import Path
from typing import get_args

import cv2

from benchmarks.detector import SETS
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.training import scoring
from smearscope.analysis.training.labels import read_labelled


def main():
    cv2.setNumThreads(1)
    print("| Method | Set | AP | F1 | Cluster recall | ms per 0.02 mm², one core |")
    for name, um_per_px in SETS.items():
        images = read_labelled(Path(sys.argv[1]) / name, um_per_px, {})
        pixels = [image.pixels() for image in images]
        fields = sum(each.size / 3 * um_per_px**2 / 20_000 for each in pixels)
        for method in get_args(Method):
            detector, started = Detector(threads=1, method=method), time.thread_time()
            found = [detector(each, um_per_px) for each in pixels]
            field_ms = 1000 * (time.thread_time() - started) / fields
            figures = scoring.figures(scoring.judge(images, found), detector.accept_score)
            cells = (
                f"{figures[key]:.3f}" if key in figures else ""
                for key in ("ap", "f1", "cluster_recall")
            )
            print("", method, name, *cells, f"{field_ms:.0f}", "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
