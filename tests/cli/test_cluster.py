import json
import subprocess
import sys
import time
from contextlib import ExitStack

from distributed import Client

from smearscope.analysis.images import encode
from testkit.fields import Scene
from testkit.sections import UM_PER_PX, make_section


def test_a_cluster_gives_the_same_results_though_a_worker_is_killed(cli, tmp_path):
    (images := tmp_path / "images").mkdir()
    for number in range(6):
        (images / f"{number}.jpg").write_bytes(
            encode(Scene((320, 240), seed=number, afb_per_field=50).frame(), ".jpg")
        )
    (images / "broken.jpg").write_bytes(b"no")
    planted = [(x, y) for x in range(200, 8000, 516) for y in (1032, 2500)]
    make_section(images / "slide.svs", (8000, 3000), planted, lambda x, y: True)
    detect = "detect", "images", "--um-per-px", UM_PER_PX, "--min-score", 0.1, "--out"

    with ExitStack() as stack:

        def dask(*arguments):
            shared = (
                "--scheduler-file",
                tmp_path / "scheduler.json",
                "--host",
                "127.0.0.1",
                "--no-dashboard",
            )
            command = [sys.executable, "-m", "dask", *arguments, *shared]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
        doomed, _ = (
            dask("worker", "--no-nanny", "--nthreads", "1", "--name", name) for name in "ab"
        )
        assert cli(*detect, "local.csv").returncode == 2
        client = stack.enter_context(Client(scheduler_file=tmp_path / "scheduler.json"))
        client.wait_for_workers(2)
        address = client.scheduler.address
        running = stack.enter_context(
            cli(*detect, "cluster.csv", "--scheduler", address, wait=False)
        )
        while "Reading tiles" not in (line := running.stderr.readline()):
            assert line
        while sum(map(bool, client.processing().values())) < 2:
            time.sleep(0.005)
        doomed.kill()
        assert running.wait() == 2 and len(client.nthreads()) == 1

        make_section(tmp_path / "small.svs", (1500, 1000), planted[:1], lambda x, y: True)
        shared = "--scheduler", address, "--data", "data", "--json"
        assert (
            json.loads(cli("import", "small.svs", "--slide-id", "T", *shared).stdout)["status"]
            == "complete"
        )
        assert json.loads(cli("reanalyse", "--all", "--method", "jadhav", *shared).stdout)[
            "reanalysis_of"
        ]

    assert (local := (tmp_path / "local.csv").read_text()).count("slide.svs") > 0.9 * len(planted)
    assert (tmp_path / "cluster.csv").read_text() == local
    for file in (tmp_path / "local-slides").iterdir():
        assert (tmp_path / "cluster-slides" / file.name).read_bytes() == file.read_bytes()
