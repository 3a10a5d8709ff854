"""Times the registration of 120 decoded tiles of 1920 x 1200 pixels, against ASHLAR.

    python -m benchmarks.registration PYTHON

PYTHON is an interpreter that has `ashlar` installed, which wants Java and its own versions.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

UM_PER_PX, REACH_PX = 0.93, 30


def with_ashlar(folder):
    from ashlar import reg

    tiles, stage_px = np.load(folder / "tiles.npy"), np.load(folder / "stage.npy")

    class Metadata(reg.Metadata):
        _num_images, num_channels, pixel_size, pixel_dtype = len(tiles), 1, UM_PER_PX, tiles.dtype

        def tile_position(self, i):
            return stage_px[i, ::-1]

        def tile_size(self, i):
            return np.array(tiles.shape[1:])

    class Reader(reg.Reader):
        metadata = Metadata()

        def read(self, series, c):
            return tiles[series]

    started = time.perf_counter()
    aligner = reg.EdgeAligner(
        Reader(), max_shift=REACH_PX * UM_PER_PX, filter_sigma=1, do_make_thumbnail=False
    )
    aligner.run()
    np.savez(folder / "found.npz", time.perf_counter() - started, aligner.positions[:, ::-1])


def main():
    from concurrent.futures import ThreadPoolExecutor

    from smearscope.analysis.stitching.registration import Registration
    from testkit.fields import DRY, Scene

    scene = Scene((1920, 1200), seed=778, size_um=(40_000, 25_000))
    stage_px = np.array([(1760.0 * (n // 10), 1100.0 * (n % 10)) for n in range(120)])
    true_px = stage_px + np.random.default_rng(0).uniform(-8, 8, stage_px.shape)
    tiles = [scene.frame(tuple(np.add((11000, 5400), at * UM_PER_PX)), lens=DRY) for at in true_px]

    def report(title, seconds, found_px):
        errors_px = np.linalg.norm((off := found_px - true_px) - np.median(off, axis=0), axis=1)
        print(
            f"{title}: {seconds:.2f} s; {sum(errors_px <= 1)} in 1 px, worst {max(errors_px):.2f}"
        )
        return seconds

    started = time.perf_counter()
    registration = Registration(stage_px, np.array([1920, 1200]), REACH_PX)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(registration.add, range(120), tiles))
    found_px = registration.solve()[0]
    ours_s = report("Smearscope", time.perf_counter() - started, found_px)
    with tempfile.TemporaryDirectory() as name:
        np.save(Path(name) / "tiles.npy", [tile[..., 1] for tile in tiles])
        np.save(Path(name) / "stage.npy", stage_px)
        subprocess.run([sys.argv[1], __file__, name], check=True)
        print(f"{report('ASHLAR', *np.load(Path(name) / 'found.npz').values()) / ours_s:.1f}x")


if __name__ == "__main__":
    with_ashlar(Path(sys.argv[1])) if Path(sys.argv[1]).is_dir() else main()
