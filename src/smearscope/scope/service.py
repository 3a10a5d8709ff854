"""Runs the daemon as a process: its log, its lock, its signals, and parking when it stops."""

import logging
import signal
import sys
import threading
from contextlib import ExitStack, closing
from functools import partial
from logging.handlers import RotatingFileHandler
from pathlib import Path

from filelock import Timeout

from smearscope.errors import SmearscopeError
from smearscope.scope.daemon import access
from smearscope.scope.daemon.remote import RemoteOperator
from smearscope.scope.daemon.rig_switching import serve_rig_folder
from smearscope.scope.daemon.server import Server
from smearscope.scope.daemon.worker import Worker
from smearscope.scope.instrument import open_instrument
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.rig_file import RigFile
from smearscope.scope.setup.doctor import ArchiveOpener
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.scope.uplink.address import StationAddress
from smearscope.scope.uplink.delivery import deliver
from smearscope.scope.uplink.relay import relay

_LOG_BYTES, _OLD_LOGS = 5_000_000, 5
_STOP_SIGNALS = "SIGINT", "SIGTERM", "SIGBREAK"  # the last is Windows's


def run_daemon(
    rig: RigFile | None,
    protocol: ScanProtocol,
    data: Path,
    port: int,
    yes: bool,
    for_station: bool,
    station: StationAddress | None,
    open_archive: ArchiveOpener,
) -> None:
    """Serve until a signal comes. With `for_station`, also stop when idle and it has gone.

    With no `rig`, serve the one that was connected in the browser, or the set-up of one.
    """
    stop, operator = threading.Event(), RemoteOperator(yes)
    for name in _STOP_SIGNALS:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: stop.set())
    protocol.plan_scan()  # a bad model is named now, and not at the first scan
    with ExitStack() as stack:
        instrument = stack.enter_context(open_instrument(rig, data)) if rig else None
        try:
            stack.enter_context(access.lock(data, "daemon"))
        except Timeout as error:
            raise SmearscopeError(f"Another daemon is using the data folder {data}.") from error
        log = _open_log(data)
        server = stack.enter_context(closing(Server(data, port, operator)))
        worker = instrument and Worker(instrument, protocol, operator, server.publish_result)
        client_config = access.write_client_config(data, server.client_config)
        folder = RigFolder(data)
        log.info("Listening on %s for %s", server.client_config.commands, (rig or folder).path)
        print(
            f"Listening on {server.client_config.commands}; clients need {client_config}",
            file=sys.stderr,
        )

        def on_waiting(count: int) -> None:
            if count != operator.status.undelivered:
                operator.update(undelivered=count)

        for job in (relay, partial(deliver, on_waiting=on_waiting)) if station else ():
            threading.Thread(target=job, args=(data, station, stop), daemon=True).start()

        def is_over() -> bool:
            idle = for_station and operator.status.state == "idle"
            return stop.is_set() or (idle and not access.is_running(data, "station"))

        if worker:
            server.serve(worker, is_over)
        else:
            serve_rig_folder(server, operator, folder, protocol, open_archive, is_over)
        log.info("Parked and stopped")


def _open_log(data: Path) -> logging.Logger:
    (data / "logs").mkdir(exist_ok=True)
    file = RotatingFileHandler(data / "logs" / "daemon.log", "a", _LOG_BYTES, _OLD_LOGS, "utf-8")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("smearscope")
    log.addHandler(file)
    log.setLevel(logging.INFO)
    return log
