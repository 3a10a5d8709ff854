"""Counts the real fields that suit each assay, and measures memory on the largest images.

python -m benchmarks.files DATA
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.cells.red_cells import shows_red_cells
from smearscope.analysis.images import find_images, read_rgb

# Where a set's pixel size is unknown, this is an estimate from its cells, or a range of guesses.
SETS = [
    ("zn-kampala-val", 0.11),
    ("zn-znsm-tiles", 0.17),
    ("zn-znsm-sharp", 0.13),
    *(("lymphoma-tissue", um_per_px) for um_per_px in (0.11, 0.25, 0.55)),
    ("auramine-fields", 0.3),
    ("blood-cells-munich", 0.07),
    ("blood-cells-bcisc", 0.15),
    ("blood-masks/images", 0.15),
]


def count_suitable_fields(data):
    """Print how many fields of each set are readable, are refused, and show red cells."""
    detector = Detector()
    for name, um_per_px in SETS:
        counts = Counter()
        for file in find_images(data / name, note=lambda sentence: None):
            pixels = read_rgb(file)
            quality = detector.examine(pixels, um_per_px)[1]
            counts.update(["fields", "refused" if quality.foreign else quality.fault or "readable"])
            counts["with red cells"] += shows_red_cells(pixels, um_per_px)
        print(f"{name} at {um_per_px} um: {dict(counts)}", flush=True)


def peak_mb(*arguments):
    """Run a command, and return its peak memory in megabytes."""
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen([sys.executable, "-m", "smearscope", *map(str, arguments)], **quiet)
    return os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def largest_images(data):
    """Print the memory that `detect` takes for an image at the size limit."""
    field = find_images(data / "zn-kampala-val" / "images")[0]
    with tempfile.TemporaryDirectory() as folder:
        out, large = Path(folder) / "found.csv", Path(folder) / "large.png"
        usual_mb = peak_mb("detect", field, "--um-per-px", 0.11, "--out", out)
        Image.fromarray(np.tile(read_rgb(field), (15, 11, 1))[:8880, :8900]).save(large)
        for um_per_px in (0.04, 0.6):
            mb = peak_mb("detect", large, "--um-per-px", um_per_px, "--out", out)
            print(
                f"79 megapixels at {um_per_px} um: {mb:.0f} MB, {mb / usual_mb:.1f} times one field"
            )


if __name__ == "__main__":
    largest_images(Path(sys.argv[1]))
    count_suitable_fields(Path(sys.argv[1]))
