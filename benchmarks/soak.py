"""Scans many slides through one daemon, and watches its memory, threads and handles.

POSIX only.

python -m benchmarks.soak [--slides 200] [--full-frames]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from smearscope.scope.daemon.client import Client
from testkit.rigs import BRIEF, SMALL, rig_table, write_rig

SAMPLES = "negative", "scanty", "1+", "2+", "3+"


def soak(folder, slides, full_frames):
    """Yield each slide's status, and the daemon's megabytes, threads and handles after it."""
    write_rig(folder / "rig.toml", rig_table({} if full_frames else SMALL))
    write_rig(folder / "protocol.toml", {} if full_frames else BRIEF)
    command = [sys.executable, "-m", "smearscope", "daemon", "--rig", "rig.toml", "--yes"]
    command += ["--protocol", "protocol.toml", "--data", "."]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE) as daemon:
        daemon.stderr.readline()
        process = psutil.Process(daemon.pid)
        try:
            for index in range(slides):
                with Client(folder) as client:
                    client.frames()  # a viewer who comes, never reads, and goes
                    client.start(f"soak-{index}", slot=index + 1, sample=SAMPLES[index % 5])
                    result = client.wait().result
                    used = process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()
                shutil.rmtree(result["folder"])
                yield result["status"], used
        finally:
            daemon.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slides", type=int, default=200)
    parser.add_argument("--full-frames", action="store_true", help="the reference rig")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        statuses, used = zip(*soak(Path(name), options.slides, options.full_frames), strict=True)
    print(dict(Counter(statuses)))
    for quarter, rows in enumerate(np.array_split(used, 4), 1):
        megabytes, threads, handles = rows.max(axis=0)
        print(
            f"Quarter {quarter}: {megabytes:.0f} MB, {threads:.0f} threads, {handles:.0f} handles"
        )


if __name__ == "__main__":
    main()
