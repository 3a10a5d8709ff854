"""Serve the rig that was connected in the browser, or its set-up, and switch between the two."""

from collections.abc import Callable
from pathlib import Path

from smearscope.scope.daemon.messages import Status
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.daemon.server import Server
from smearscope.scope.daemon.setup_worker import SetupWorker
from smearscope.scope.daemon.worker import Worker
from smearscope.scope.instrument import open_instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.rig_file import load_rig
from smearscope.scope.setup.doctor import ArchiveOpener, Doctor
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.setup.steps import Finding


def serve_rig_folder(
    server: Server,
    operator: RemoteOperator,
    folder: RigFolder,
    protocol: ScanProtocol,
    open_archive: ArchiveOpener,
    is_over: Callable[[], bool],
) -> None:
    """Do what the rig folder asks until `is_over` says so, or the folder asks for nothing."""

    def examine(file: Path) -> list[Finding]:
        return Doctor(str(file), protocol, folder.data, operator).examine(open_archive)

    def is_done() -> bool:
        is_free = operator.status.state == "idle" and operator.status.controller is None
        # A scan is always finished first, but a set-up that has been left is cancelled at once.
        return is_over() or ((is_free or task == "set-up") and folder.daemon_task() != task)

    while not is_over() and (task := folder.daemon_task()):
        operator.reset(Status(can_set_up=True))
        if task == "set-up":
            server.serve(SetupWorker(folder, operator, examine), is_done)
        else:
            with open_instrument(load_rig(str(task.path), folder.data), folder.data) as instrument:
                server.serve(Worker(instrument, protocol, operator, server.publish_result), is_done)
