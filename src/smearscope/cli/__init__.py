"""The command line. Commands import what they need when they run, so that each starts quickly."""

import io
import sys

import typer

from smearscope.cli import (
    cells,
    detect,
    exports,
    imports,
    models,
    rigs,
    scans,
    station,
    stitch,
    validate,
)
from smearscope.cli.terminal import print_error
from smearscope.errors import InputError, SmearscopeError
from smearscope.scope import memory
from smearscope.version import VERSION


def make_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )  # Rich's help takes twice as long
    app.callback(invoke_without_command=True)(_options)
    for command in (
        scans.demo,
        station.serve,
        scans.scan,
        scans.batch,
        scans.results,
        validate.validate,
        rigs.calibrate,
        rigs.doctor,
        rigs.daemon,
        station.user,
        station.backup,
        station.restore,
        station.adopt,
        station.move_archive,
        station.prune,
        exports.export,
        station.export_training,
        imports.reanalyse,
        detect.detect,
        stitch.stitch,
        models.train,
        models.evaluate,
    ):
        app.command()(command)
    app.command("import")(imports.import_slide)
    app.add_typer(cells.make_app(), name="cells")
    return app


def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """An automated microscope that reads Ziehl-Neelsen sputum smears, and blood smears."""
    if version:
        print(VERSION)
        raise typer.Exit


def main() -> None:
    if sys.argv[1:] == ["--version"]:  # parsing any option loads Typer's validators
        print(VERSION)
        sys.exit()
    memory.share_heaps()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a slide ID may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        make_app()(prog_name="smearscope")
    except SmearscopeError as error:
        print_error(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        print_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        # A path that cannot be used is bad input; a full disk is not.
        paths = FileExistsError, FileNotFoundError, IsADirectoryError, NotADirectoryError
        sys.exit(2 if isinstance(error, (*paths, PermissionError)) else 1)
