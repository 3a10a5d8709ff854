"""`serve`, and the commands that look after its data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from smearscope.errors import InputError, RefusedError
from smearscope.scope.cli.options import Data, Protocol, data_folder
from smearscope.scope.cli.terminal import Steps, complain

if TYPE_CHECKING:
    from smearscope.scope.laboratory.desk import Desk


def serve(
    rig: Annotated[
        str | None, Option(help="A rig file, or 'simulated', for the station to run.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535)] = 8470,
    host: Annotated[str, Option(help="Any address but loopback needs TLS.")] = "127.0.0.1",
    tls_certificate: Annotated[Path | None, Option(help="A PEM file.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    protocol: Protocol = None,
    data: Data = None,
) -> None:
    """Run the station: scan, review and sign in a browser."""
    open_station(
        data, rig, protocol, host=host, port=port, certificate=tls_certificate, key=tls_key
    )


def open_station(
    data: Path | None,
    rig: str | None,
    protocol: Path | None = None,
    demo: bool = False,
    **address: Any,
) -> None:
    data = data_folder(data)
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.rig_file import load_rig
    from smearscope.scope.station.service import Address, run_station

    options = None
    if rig:
        load_rig(rig, data)  # a faulty file is named here, and not in the daemon's log
        load_protocol(protocol)
        options = [f"--rig={rig}", f"--data={data}", *[f"--protocol={protocol}"] * bool(protocol)]
    run_station(data, Address(**address), options, demo)


def user(
    name: Annotated[str, Argument(help="The name to sign in with.")],
    full_name: Annotated[str | None, Option(help="As reports print it.")] = None,
    role: Annotated[Literal["technician", "reviewer", "administrator"] | None, Option()] = None,
    data: Data = None,
) -> None:
    """Add a user, or set a forgotten password. Asks for it, or reads it from a pipe."""
    from smearscope.scope.archive.intake import search_key
    from smearscope.scope.laboratory import accounts
    from smearscope.scope.settings import validate

    data_folder(data).mkdir(parents=True, exist_ok=True)
    with open_desk(data) as desk:
        with desk() as work:
            old = next((u for u in accounts.everyone(work.db) if u.name == search_key(name)), None)
        given = {"name": name, "full_name": full_name, "role": role, "active": True}
        values = dict(old or {"full_name": name, "role": "technician"})
        values |= {key: value for key, value in given.items() if value}
        if sys.stdin.isatty():
            values["password"] = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
        else:
            values["password"] = sys.stdin.readline().rstrip("\r\n")
        with desk(writing=True) as work:
            saved = accounts.save(work, validate(accounts.Account, values, Path("user")), not old)
    print(f"{saved.name} ({saved.full_name}) can sign in as {saved.role}.")


def backup(
    folder: Annotated[Path, Argument(help="An empty folder, or an earlier backup to add to.")],
    data: Data = None,
) -> None:
    """Copy the archive and the scans. The station may be running."""
    from smearscope.scope.laboratory import keeping

    with open_desk(data) as desk, Steps() as shown:
        with desk(writing=True) as work:
            work.note("backup begun", to=str(folder.resolve()))
        copied = keeping.back_up(desk.archive.data, folder.resolve(), shown.progress)
    print(f"Backed up to {folder}. New scans: {copied}.")


def restore(folder: Annotated[Path, Argument(help="A backup.")], data: Data = None) -> None:
    """Bring back what the data folder lacks. Later work is never overwritten."""
    from smearscope.scope.laboratory import keeping

    with Steps() as shown:
        copied, whole = keeping.restore(folder.resolve(), data_folder(data), shown.progress)
    with open_desk(data) as desk, desk(writing=True) as work:
        work.note("backup restored", source=str(folder.resolve()), archive=whole)
    kept = "The archive in use was kept; restore to another --data for the old one."
    print(f"Scans brought back: {copied}. {'The archive was restored.' if whole else kept}")


def move_archive(
    target: Annotated[str, Argument(help="postgresql://USER@HOST/NAME, or 'sqlite'.")],
    attach: Annotated[
        bool, Option("--attach", help="Copy nothing, and use what it holds already.")
    ] = False,
    data: Data = None,
) -> None:
    """Move the archive to another database, which this data folder then uses."""
    from filelock import Timeout

    from smearscope.scope.archive import databases, moving
    from smearscope.scope.daemon import access

    url, data = (
        None if target.lower() == "sqlite" else databases.postgresql_url(target),
        data_folder(data),
    )
    if attach and not url:
        raise InputError("--attach is for PostgreSQL.")
    try:
        with access.lock(data, "station"), Steps() as shown:
            before = moving.move_archive(data, url, attach, shown.progress)
    except Timeout as error:
        raise RefusedError("Stop the station first.") from error
    print(f"The archive is now {databases.name_of(databases.url_of(data))}. Left behind: {before}")


def prune(
    older_than_days: Annotated[int, Option(min=1, max=36_500)],
    unreviewed: Annotated[
        bool, Option("--unreviewed", help="Also scans that await review.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Delete. Without this, only count.")] = False,
    data: Data = None,
) -> None:
    """Delete the images of old scans that no signed result rests on."""
    from smearscope.scope.laboratory import keeping

    with open_desk(data) as desk:
        scans, size = keeping.prune(desk, older_than_days, unreviewed, yes)
    done = "Deleted" if yes else "With --yes, this would delete"
    print(f"{done} {size / 1e6:.0f} MB of images. Scans: {scans}.")


def export_training(
    out: Annotated[Path, Argument(help="An empty folder.")], data: Data = None
) -> None:
    """Write the reviewed objects of signed scans as a folder for `train`."""
    from smearscope.scope.laboratory import training_data

    with open_desk(data) as desk:
        with desk() as work:
            fields, um_per_px = training_data.export(work, out)
        with desk(writing=True) as work:
            work.note("training data exported", fields=fields)
    print(f"Fields in {out}: {fields}. Train with --um-per-px {um_per_px}.")


@contextmanager
def open_desk(data: Path | None) -> Iterator["Desk"]:
    from smearscope.scope.archive.store import open_archive
    from smearscope.scope.laboratory.desk import at_the_machine

    if not (data := data_folder(data)).is_dir():
        raise InputError(f"{data}: no such data folder")
    with open_archive(data) as archive:
        for problem in archive.catch_up():
            complain(str(problem))
        yield at_the_machine(archive)
