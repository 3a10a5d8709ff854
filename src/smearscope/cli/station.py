"""`serve`, and the commands that look after its data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from smearscope.api.data_folder import data_folder, existing_data_folder, open_session
from smearscope.cli.options import Data, Protocol
from smearscope.cli.terminal import ProgressBars, print_error
from smearscope.errors import InputError, RefusedError

if TYPE_CHECKING:
    from smearscope.lab.backup.backups import Report


def serve(
    rig: Annotated[
        str | None,
        Option(help="A rig file, or 'simulated'. By default, the one connected in the browser."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535)] = 8470,
    host: Annotated[str, Option(help="Any address but loopback needs TLS.")] = "127.0.0.1",
    tls_certificate: Annotated[Path | None, Option(help="A PEM file.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    protocol: Protocol = None,
    data: Data = None,
    open_browser: Annotated[bool, Option("--open", help="Also open it in the browser.")] = False,
) -> None:
    """Run the station: scan, review and sign in a browser."""
    open_station(
        data,
        rig,
        protocol,
        open_browser=open_browser,
        host=host,
        port=port,
        certificate=tls_certificate,
        key=tls_key,
    )


def open_station(
    data: Path | None,
    rig: str | None,
    protocol: Path | None = None,
    demo: bool = False,
    open_browser: bool = False,
    **address: Any,
) -> None:
    """Check the rig and protocol files, and run the station until it is interrupted."""
    data = data_folder(data)
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.rig_file import load_rig
    from smearscope.station.service import Address, run_station

    if rig:
        load_rig(rig, data)  # a faulty file is named here, and not in the daemon's log
    load_protocol(protocol)
    run_station(data, Address(**address), rig, protocol, demo, open_browser or demo)


def user(
    name: Annotated[str, Argument(help="The name to sign in with.")],
    full_name: Annotated[str | None, Option(help="As reports print it.")] = None,
    role: Annotated[Literal["technician", "reviewer", "administrator"] | None, Option()] = None,
    data: Data = None,
) -> None:
    """Add a user, or set a forgotten password. Asks for it, or reads it from a pipe."""
    from smearscope.lab import accounts
    from smearscope.scope.settings_files import validate

    data_folder(data).mkdir(parents=True, exist_ok=True)
    with open_session(data) as session:
        with session.transaction() as tx:
            people = {each.name: each for each in accounts.all_users(tx.db)}
        old = people.get(accounts.login_name(name))
        given = {"name": name, "full_name": full_name, "role": role, "active": True}
        values = old.model_dump() if old else {"full_name": name, "role": "technician"}
        values |= {key: value for key, value in given.items() if value}
        if sys.stdin.isatty():
            values["password"] = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        else:
            values["password"] = sys.stdin.readline().rstrip("\r\n")
        with session.transaction(writing=True) as tx:
            saved = accounts.save(tx, validate(accounts.Account, values, Path("user")), not old)
    print(f"{saved.name} ({saved.full_name}) can sign in as {saved.role}.")


def backup(
    folder: Annotated[Path, Argument(help="An empty folder, or an earlier backup to add to.")],
    data: Data = None,
) -> None:
    """Copy the archive and the scans. The station may be running."""
    from smearscope.lab.backup.backups import back_up

    with ProgressBars() as shown:
        report = back_up(existing_data_folder(data), folder.resolve(), shown.progress)
    print(f"Backed up to {folder}. New scans: {report.new_scans}.")
    _finish(report)


def restore(folder: Annotated[Path, Argument(help="A backup.")], data: Data = None) -> None:
    """Bring back what the data folder lacks. Later work is never overwritten."""
    from smearscope.lab.backup.backups import restore
    from smearscope.scope.daemon import access

    data = data_folder(data)
    with ProgressBars() as shown:
        in_use = (data / "daemon").exists() and access.is_running(data, "station")
        report = restore(folder.resolve(), data, in_use, shown.progress)
    archive = "was restored" if report.archive_changed else "already had all of the backup's work"
    print(f"Scans brought back: {report.new_scans}. The archive {archive}.")
    if report.is_copy:
        print(
            "This is a copy of an archive that may still be in use, so it sends no results. "
            "If it is to take that one's place, run `smearscope adopt`."
        )
    _finish(report)


def adopt(data: Data = None) -> None:
    """Make this folder's archive the live one: a copy, or a new one if the old is lost for good."""
    from smearscope.lab.backup.backups import adopt

    with _station_stopped(data := existing_data_folder(data)):
        adopt(data)
    print(
        f"{data} now has the live archive. Messages that were waiting are kept back until an "
        "administrator confirms them under Settings."
    )


def move_archive(
    target: Annotated[str, Argument(help="postgresql://USER@HOST/NAME, or 'sqlite'.")],
    attach: Annotated[
        bool, Option("--attach", help="Copy nothing, and use what it holds already.")
    ] = False,
    data: Data = None,
) -> None:
    """Move the archive to another database, which this data folder then uses."""
    from smearscope.lab.archive import databases, moving

    url = None if target.lower() == "sqlite" else databases.postgresql_url(target)
    if attach and not url:
        raise InputError("--attach is for PostgreSQL.")
    with _station_stopped(data := data_folder(data)), ProgressBars() as shown:
        before = moving.move_archive(data, url, attach, shown.progress)
    print(f"The archive is now {databases.name_of(databases.url_of(data))}.")
    print(f"The old one is kept as {before}.")


def prune(
    older_than_days: Annotated[int, Option(min=1, max=36_500)],
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Also scans that await review.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Delete. Without this, only count.")] = False,
    data: Data = None,
) -> None:
    """Delete the images of old scans that no signed result rests on."""
    from smearscope.lab.backup import pruning

    with open_session(data) as session:
        scans, size = pruning.prune(session, older_than_days, unreviewed, yes)
    done = "Deleted" if yes else "With --yes, this would delete"
    print(f"{done} {size / 1e6:.0f} MB of images. Scans: {scans}.")


def export_training(
    out: Annotated[Path, Argument(help="An empty folder.")], data: Data = None
) -> None:
    """Write the reviewed objects of signed scans as a folder for `train`."""
    from smearscope.lab.exports import training_data

    with open_session(data) as session:
        with session.transaction() as tx:
            fields, um_per_px = training_data.export(tx, out, print_error)
        session.audit("training data exported", fields=fields)
    print(f"Fields in {out}: {fields}. Train with --um-per-px {um_per_px}.")


@contextmanager
def _station_stopped(data: Path) -> Iterator[None]:
    from filelock import Timeout

    from smearscope.scope.daemon import access

    try:
        with access.lock(data, "station"):
            yield
    except Timeout as error:
        raise RefusedError("Stop the station first.") from error


def _finish(report: "Report") -> None:
    if report.repaired_files:
        print(f"Missing or damaged files that were replaced: {report.repaired_files}.")
    for warning in report.warnings:
        print(warning, file=sys.stderr)
    for problem in report.problems:
        print_error(problem)
    raise typer.Exit(1 if report.problems else 0)
