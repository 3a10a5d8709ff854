"""Measures how soon ten viewers see a live microscope move, when one has only 256 kbit/s.

    python -m benchmarks.consultation

The clock starts when the daemon's stage has settled, as the frame's own time stamp gives it, so the
exposure, the simulator's rendering and the readout all count.
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from smearscope.lab import accounts
from smearscope.lab.archive.store import open_archive
from smearscope.lab.session import UserSession, command_line_session
from smearscope.scope.daemon.client import Client

VIEWERS, MOVES, SLOW_BYTES_S = 10, 60, 256_000 / 8


async def throttled(port):
    """Open a local port that forwards to `port` at the slow viewer's rate, and return it."""

    async def carry(reader, writer, bytes_s):
        while part := await reader.read(1400):
            await asyncio.sleep(len(part) / bytes_s)
            writer.write(part)
        writer.close()

    async def serve(near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        with suppress(asyncio.CancelledError):  # as the benchmark ends
            await asyncio.gather(
                carry(near_reader, far_writer, 1e9), carry(far_reader, near_writer, SLOW_BYTES_S)
            )

    return (await asyncio.start_server(serve, "127.0.0.1", 0)).sockets[0].getsockname()[1]


async def measure(port, token, daemon):
    """Move the stage many times, and print the delay until each viewer has the new picture."""
    arrivals, states = [[] for _ in range(VIEWERS)], [{}] * VIEWERS

    async def watch(number, socket):
        async for message in socket:
            if isinstance(message, bytes):
                arrivals[number].append(time.perf_counter())
                await socket.send('{"do": "seen"}')
            else:
                states[number] = json.loads(message)

    async def steer(**how):
        await sockets[0].send(json.dumps({"do": "steer", "how": how}))
        await asyncio.sleep(0.6)
        while states[0]["working"]:
            await asyncio.sleep(0.05)

    sockets, tasks = [], []
    for each in [port] * (VIEWERS - 1) + [await throttled(port)]:
        url = f"ws://127.0.0.1:{each}/api/consultations/socket?slide_id=B&oiled=true"
        sockets.append(await connect(url, additional_headers={"Authorization": f"Bearer {token}"}))
        tasks.append(asyncio.create_task(watch(len(tasks), sockets[-1])))
    await asyncio.sleep(1)
    await asyncio.to_thread(daemon.wait)
    await asyncio.sleep(1)
    delays_ms, slow_before = [], len(arrivals[-1])
    for move in range(MOVES):
        seen = [len(each) for each in arrivals]
        await steer(action="centre", at=[0.9 if move % 10 < 5 else 0.1, 0.5])
        settled_s = daemon.latest()[0].time_s
        delays_ms += [1000 * (arrivals[n][seen[n]] - settled_s) for n in range(1, VIEWERS - 1)]
    print(
        "From the move's end to the picture at eight other viewers: median "
        f"{np.median(delays_ms):.0f} ms, "
        f"slowest {max(delays_ms):.0f} ms. The slow viewer got "
        f"{len(arrivals[-1]) - slow_before} of {MOVES} pictures."
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        with open_archive(data := Path(name)) as archive:
            with command_line_session(archive).transaction(writing=True) as tx:
                user = accounts.save(
                    tx, accounts.Account(name="b", full_name="B", role="technician"), new=True
                )
            with UserSession(archive, user).transaction(writing=True) as tx:
                token = accounts.issue_token(tx, timedelta(1), "benchmark")
        command = [
            sys.executable,
            "-m",
            "smearscope",
            "serve",
            "--rig",
            "simulated",
            "--port",
            "0",
            "--data",
            name,
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as station:
            try:
                port = int(re.search(r":(\d+)", station.stderr.readline())[1])
                while not (data / "daemon" / "client.json").exists():
                    time.sleep(0.2)
                time.sleep(2)
                with Client(data) as daemon:
                    asyncio.run(measure(port, token, daemon))
            finally:
                station.terminate()
        time.sleep(3)  # for the daemon to park and end


if __name__ == "__main__":
    main()
