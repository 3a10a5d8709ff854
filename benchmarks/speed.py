"""Measures each command's time and memory on a usual job and on one ten times the size.

POSIX only.

python -m benchmarks.speed
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.images import encode, read_rgb
from smearscope.analysis.tables import write_table
from smearscope.simulators.optics import Lens
from testkit.fields import DRY, Scene
from testkit.rigs import read, simulated, slide

OIL = Lens("100x", 1.25, 0.093, 5)
CAMERA_FRAME_S = 0.025


def median_s(job, inputs):
    """Return the median time that `job` takes on one of the inputs."""
    times = []
    for each in inputs:
        started = time.perf_counter()
        job(each)
        times.append(time.perf_counter() - started)
    return np.median(times)


def run(folder, *arguments, statuses=(0,)):
    """Run a command in a folder, and return its seconds and peak megabytes."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, "-m", "smearscope", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def compare(title, usual, tenfold):
    """Print two results of `run` side by side, with their ratios."""
    print(
        f"{title:28}{usual[0]:5.1f} s {usual[1]:4.0f} MB; tenfold {tenfold[0]:5.1f} s "
        f"({tenfold[0] / usual[0]:.1f}x) {tenfold[1]:4.0f} MB ({tenfold[1] / usual[1]:.1f}x)"
    )


def make_images(folder):
    """Write the generated fields and tiles that the commands are timed on."""
    scene = Scene((1920, 1200), afb_per_field=10, seed=777)
    for index in range(300):
        file = folder / "fields" / str(index // 30) / f"{index}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        at_um = (17000 + 200 * (index // 15), 9000 + 130 * (index % 15))
        file.write_bytes(encode(scene.frame(at_um, lens=OIL), ".jpg"))
    rng, rows = np.random.default_rng(0), []
    for index in range(120):
        corner_px = np.array([1760 * (index // 10), 1100 * (index % 10)])
        at_um = (11000, 5400) + (corner_px + rng.uniform(-8, 8, 2)) * DRY.um_per_px
        (folder / f"{index}.jpg").write_bytes(encode(scene.frame(tuple(at_um), lens=DRY), ".jpg"))
        rows.append((f"{index}.jpg", *corner_px))
    for count in (12, 120):
        write_table(folder / f"{count}.csv", ("image", "x_px", "y_px"), rows[:count])


def real_clock(folder):
    """Compare one negative slide's time on the real clock with its rig time.

    The simulator's rendering is subtracted, because a real camera needs none.
    """
    times_s = {}
    for clock in ("virtual", "real"):
        with simulated(slide(seed=777), {"simulator": {"clock": clock}}) as (microscope, bench):
            result = read(microscope, folder / clock)
            after_s = bench.clock.now_s() - bench.exposures[-1].time_s
        times_s[clock] = result.manifest.rig_time_s
    print(
        f"Real clock {times_s['real']:.1f} s, of which rendering {bench.late_s:.1f} s; rig time "
        f"{times_s['virtual']:.1f} s; "
        f"{(times_s['real'] - bench.late_s) / times_s['virtual']:.2f}x. "
        f"Last frame to finished report: {after_s:.2f} s"
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # A child's peak memory starts from its parent's, so the parent stays small.
        subprocess.run([sys.executable, "-m", __spec__.name, name], check=True)
        options = "--um-per-px", 0.093, "--out", "found.csv"
        few, many = (run(folder, "detect", each, *options) for each in ("fields/0", "fields"))
        compare("detect, 30 frames", few, many)
        stitch = "stitch", ".", "--out", "map.ome.tif", "--positions"
        compare("stitch, 12 tiles", *(run(folder, *stitch, f"{n}.csv") for n in (12, 120)))
        scan = "scan", "--rig", "simulated", "--slide-id", "B", "--yes", "--dry", "--data", "data"
        compare("scan, 300 fields", *(run(folder, *scan, "--fields", n) for n in (300, 3000)))

        for option in ("--version", "--help"):
            print(f"{option}: {median_s(lambda _, o=option: run(folder, o), range(5)):.2f} s")
        real_clock(folder)
        detector, files = Detector(), sorted(folder.glob("fields/[01]/*"))
        frame_s = median_s(lambda pixels: detector(pixels, 0.093), map(read_rgb, files))
        print(f"Both stages: {1000 * frame_s:.1f} ms, {frame_s / CAMERA_FRAME_S:.2f} camera frames")
        each_s, decoding_s = (many[0] - few[0]) / 270, median_s(read_rgb, files)
        print(
            f"detect, start-up aside: {1000 * each_s:.1f} ms a file, "
            f"{each_s / (decoding_s + CAMERA_FRAME_S):.2f} of decoding plus a camera frame"
        )


if __name__ == "__main__":
    make_images(Path(sys.argv[1])) if sys.argv[1:] else main()
