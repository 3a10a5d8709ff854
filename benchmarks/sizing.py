"""Measures a slide's bytes and seconds, and how the storage commands cope with tenfold data.

python -m benchmarks.sizing
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import psutil

from benchmarks.speed import compare, run
from smearscope.analysis.images import encode
from smearscope.lab import instruments
from smearscope.lab.archive.store import open_archive
from smearscope.lab.session import command_line_session
from smearscope.scans.folder import finished_scans, read_manifest
from smearscope.scope.uplink.address import StationAddress
from smearscope.scope.uplink.delivery import deliver
from smearscope.simulators.blood import practice_cells
from testkit.rigs import BRIEF, SMALL, rig_table, slide, write_rig


def megabytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def copies(scan, data, count):
    """Fill a data folder with old-dated copies of a scan, which share their images on disk."""
    for _ in range(count):
        copy = shutil.copytree(scan, data / "scans" / str(uuid.uuid4()), copy_function=os.link)
        record = json.loads((copy / "manifest.json").read_text())
        (copy / "manifest.json").unlink()
        (copy / "manifest.json").write_text(
            json.dumps(record | {"scan_id": copy.name, "started_at": "2020-01-01T00:00:00Z"})
        )
    return data


def slides(folder):
    """Print the size and rig time of four sample slides, and return the negative one's folder."""
    for sample in ("negative", "2+", "3+", "blood"):
        assay = "leukocytes" if sample == "blood" else "afb"
        run(
            folder,
            "scan",
            "--rig",
            "simulated",
            "--slide-id",
            "B",
            "--yes",
            "--sample",
            sample,
            "--assay",
            assay,
            "--data",
            sample,
        )
        (scan,) = finished_scans(folder / sample)
        print(
            f"{sample}: {megabytes(scan):.0f} MB, {read_manifest(scan).rig_time_s:.0f} s of "
            "rig time",
            flush=True,
        )
    return finished_scans(folder / "negative")[0]


def delivery(folder, scan, count=5):
    """Print the time that delivering a scan to a station takes."""
    (home := folder / "station").mkdir()
    with (
        open_archive(home) as archive,
        command_line_session(archive).transaction(writing=True) as tx,
    ):
        (folder / "key").write_text(instruments.register(tx, "far", replace=False))
    command, stop = (
        [sys.executable, "-m", "smearscope", "serve", "--port", "0", "--data", home],
        threading.Event(),
    )
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as station:
        address = StationAddress.checked(
            re.search(r"http\S+", station.stderr.readline())[0], folder / "key", None
        )
        remote, process = copies(scan, folder / "far", count), psutil.Process(station.pid)
        time.sleep(1)
        started_s, busy_s = time.perf_counter(), sum(process.cpu_times()[:2])
        deliver(remote, address, stop, lambda left: left or stop.set())
        each_s, busy_s = (
            (time.perf_counter() - started_s) / count,
            (sum(process.cpu_times()[:2]) - busy_s) / count,
        )
        station.terminate()
    print(
        f"A negative slide over loopback: {each_s:.1f} s, and {busy_s:.1f} s of the "
        "station's processor"
    )


def storage_commands(folder, scan):
    """Print the time and memory of filing, backing up, pruning, exporting and importing."""
    few, many = (copies(scan, folder / f"kept-{count}", count) for count in (3, 30))
    compare(
        "results, 3 new scans", *(run(folder, "results", "--data", each) for each in (few, many))
    )
    grown = (many / "archive.sqlite").stat().st_size - (few / "archive.sqlite").stat().st_size
    print(f"The archive takes {grown / 27e3:.0f} kB a negative slide")
    compare(
        "backup, 3 scans",
        *(run(folder, "backup", f"{each}-copy", "--data", each) for each in (few, many)),
    )
    compare(
        "restore, 3 scans",
        *(run(folder, "restore", f"{each}-copy", "--data", f"{each}-new") for each in (few, many)),
    )
    prune = "prune", "--older-than-days", 1, "--unreviewed", "--yes", "--data"
    compare("prune, 3 scans", *(run(folder, *prune, f"{each}-new") for each in (few, many)))
    for title, *command in (
        ("export as DICOM", "export", "B", "--out", "dicom"),
        ("export as OME-TIFF", "export", "B", "--out", "b.ome.tif"),
        ("reanalyse with tbai", "reanalyse", "--all", "--method", "tbai"),
    ):
        print(
            f"{title}, a negative slide: "
            + "{:.1f} s {:.0f} MB".format(*run(folder, *command, "--data", "negative"))
        )
    fields = (
        "import",
        scan / "fields",
        "--slide-id",
        "I",
        "--um-per-px",
        0.093,
        "--data",
        "imported",
    )
    print("import, its fields: {:.1f} s {:.0f} MB".format(*run(folder, *fields, statuses=(0, 1))))


def batches(folder):
    """Print the time and memory of a batch of 2 slides and of 20."""
    write_rig(folder / "small.toml", rig_table(SMALL, slide(afb_per_field=40)))
    write_rig(folder / "brief.toml", BRIEF)
    times = []
    for count in (2, 20):
        (folder / f"{count}.csv").write_text("slide_id\n" + "\n".join(map(str, range(count))))
        times.append(
            run(
                folder,
                "batch",
                f"{count}.csv",
                "--rig",
                "small.toml",
                "--protocol",
                "brief.toml",
                "--yes",
                "--data",
                f"batch-{count}",
                statuses=(0, 1),
            )
        )
    compare("batch, 2 small slides", *times)


def cells(folder):
    """Print the time and memory of the `cells` commands on 60 cells and on 600."""
    for number, cell in enumerate(practice_cells(600, 1)):
        kind = "neutrophil" if cell.name == "neutrophil" else "other"
        for name in ("600", "60")[: 1 + (number < 60)]:
            (folder / name / kind).mkdir(parents=True, exist_ok=True)
            (folder / name / kind / f"{number}.jpg").write_bytes(encode(cell.pixels, ".jpg"))
    for command, out in (("segment", "masks"), ("classify", "said.csv"), ("train", "model")):
        compare(
            f"cells {command}, 60 cells",
            *(run(folder, "cells", command, n, "--out", out) for n in (60, 600)),
        )


def main():
    with tempfile.TemporaryDirectory() as name:
        scan = slides(folder := Path(name))
        delivery(folder, scan)
        storage_commands(folder, scan)
        batches(folder)
        cells(folder)


if __name__ == "__main__":
    main()
