"""Measures the time, memory and recall of `detect` on a generated whole slide.

python -m benchmarks.sections [--gigapixels 4] [--svs]
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import run
from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.sections.layout import lay_out
from smearscope.analysis.sections.reader import open_slide
from smearscope.analysis.workers import open_workers
from testkit.sections import UM_PER_PX, make_section, times_found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigapixels", type=float, default=4)
    parser.add_argument("--svs", action="store_true", help="an Aperio file, read by OpenSlide")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    side_px = round((options.gigapixels * 1e9) ** 0.5)

    def within(x_px, y_px, share=0.36):
        return bool(np.hypot(x_px / side_px - 0.5, y_px / side_px - 0.5) < share)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = folder / ("slide.svs" if options.svs else "slide.ome.tif")
        layout = lay_out(open_slide(make_section(file, (2048, 2048), [], within)), UM_PER_PX)
        step_px = layout.side_px - 2 * layout.margin_px
        corners = step_px * np.array(list(np.ndindex((side_px // step_px,) * 2)))
        corners = corners[[within(*each, 0.33) for each in corners]]
        on_borders = (
            corners
            + np.c_[rng.integers(-8, 9, len(corners)), rng.choice([0, 300, 700], len(corners))]
        )
        inside = corners + rng.integers(100, step_px - 100, corners.shape)
        make_section(file, (side_px, side_px), np.r_[on_borders, inside], within)

        seconds, megabytes = run(folder, "detect", file, "--out", "found.csv")
        rows = csv.DictReader((folder / "found.csv").read_text().splitlines())
        found = [(float(row["x_px"]), float(row["y_px"])) for row in rows]

        slide, detector = open_slide(file), Detector(threads=1)
        tiles = lay_out(slide, UM_PER_PX).tiles

        def without_overlap(tile):
            """Detect in one tile without its margin, as a baseline that has no overlap."""
            corner = tile.x_px + layout.margin_px, tile.y_px + layout.margin_px
            seen = detector(slide.read(*corner, step_px, step_px), UM_PER_PX)
            return [np.add(corner, (each.x_px, each.y_px)) for each in seen if each.accepted]

        with open_workers() as workers:
            started = time.perf_counter()
            found_without_overlap = [
                place for places in workers.map(without_overlap, tiles) for place in places
            ]
            floor_s = time.perf_counter() - started
    print(
        f"{side_px**2 / 1e9:.1f} gigapixels, {len(tiles)} tiles: "
        f"{seconds:.1f} s and {megabytes:.0f} MB; "
        f"{seconds / floor_s:.2f} times decoding plus inference ({floor_s:.1f} s)"
    )
    for title, planted in (("On borders", on_borders), ("Inside tiles", inside)):
        for way, places in (("detect", found), ("tiles without overlap", found_without_overlap)):
            never, once, more = np.bincount(
                np.minimum(times_found(planted, places), 2), minlength=3
            )
            print(f"{title}, {way}: {once} found once, {never} missed, {more} counted again")


if __name__ == "__main__":
    main()
