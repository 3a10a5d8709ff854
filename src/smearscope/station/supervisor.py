"""Keeps a daemon running for the station. The daemon outlives the station while it is busy."""

import subprocess
import sys
import time
from pathlib import Path

from smearscope.scope.daemon import access
from smearscope.scope.daemon.messages import Status
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.station.link import NO_RIG, Link

_RETRY_S = 5
_STARTING = "The microscope is starting."
_DIED = "The microscope's program stopped unexpectedly, and has been restarted."


class Supervisor:
    def __init__(self, link: Link, rig: str | None, protocol: Path | None) -> None:
        """With no `rig`, a daemon runs only while a microscope is connected or being set up."""
        given = {"rig": rig, "data": link.data, "protocol": protocol}
        options = [f"--{name}={value}" for name, value in given.items() if value]
        self._rig, self._folder = rig, RigFolder(link.data)
        self._link, self._log = link, link.data / "logs" / "daemon-output.log"
        self._command = [sys.executable, "-m", "smearscope", "daemon", "--for-station", *options]
        self._process: subprocess.Popen | None = None
        self._last_status: Status | None = None  # of the daemon that last spoke
        self._retry_s = 0.0

    def check(self) -> None:
        """Start the daemon if none is running, and say why if the last one stopped."""
        link = self._link
        if status := link.status:
            self._last_status = status
        if link.offline_reason == NO_RIG and (self._rig or self._folder.daemon_task()):
            link.offline_reason = _STARTING
        if self._process and self._process.poll() is None:
            return
        if access.is_running(link.data, "daemon"):  # an earlier station's, or a service
            return
        if not (self._rig or self._folder.daemon_task()):
            self._process, self._last_status, self._retry_s = None, None, 0
            link.status, link.offline_reason = None, NO_RIG
            return
        if self._last_status:
            link.notices = _what_was_interrupted(self._last_status)
            self._last_status, link.status, link.offline_reason = None, None, _STARTING
        elif self._process:
            said = self._log.read_text("utf-8", "replace").strip().rpartition("Error: ")[2][-500:]
            link.offline_reason = f"The microscope did not start. {said} The station keeps trying."
            self._retry_s = time.monotonic() + _RETRY_S
        self._process = self._start() if time.monotonic() > self._retry_s else None

    def _start(self) -> subprocess.Popen:
        """Start the daemon in a process group of its own, which Ctrl-C does not reach."""
        self._log.parent.mkdir(exist_ok=True)
        with self._log.open("wb") as log:
            return subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )


def _what_was_interrupted(status: Status) -> list[str]:
    if status.state == "idle":
        return []
    has_result = any(each.scan_id and each.slide_id == status.slide_id for each in status.slides)
    if has_result or status.controller is not None or status.setup or not status.step:
        return [f"{_DIED} No result was lost."]
    return [f"{_DIED} Slide {status.slide_id} was not read to the end: scan it again."]
