"""`import` and `reanalyse`, which make scans without a microscope."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import smearscope
from smearscope.api.data_folder import file_in_archive, open_session
from smearscope.cli import options
from smearscope.cli.options import AsJson, ChosenMethod, Data, Model, PixelSize, Scheduler
from smearscope.cli.scans import headline, print_result
from smearscope.cli.terminal import ProgressBars, print_error
from smearscope.errors import InputError


def import_slide(
    source: Annotated[
        Path, Argument(help="A whole-slide file, a folder of one slide's fields, or a video.")
    ],
    slide_id: Annotated[str, Option(help="The slide's number or barcode.")],
    specimen: Annotated[
        Literal["sputum", "tissue"] | None,
        Option(help="By default, tissue for a whole-slide file and otherwise sputum."),
    ] = None,
    um_per_px: PixelSize = None,
    microscope: Annotated[
        str | None,
        Option(help="Read a video or overlapping photos at the scale of this hand microscope."),
    ] = None,
    protocol: options.Protocol = None,
    scheduler: Scheduler = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Analyse images from elsewhere, and file them for review at the station."""
    with ProgressBars() as steps:
        stored = smearscope.import_images(
            source,
            slide_id,
            data=data,
            um_per_px=um_per_px,
            microscope=microscope,
            specimen=specimen,
            protocol=protocol,
            scheduler=scheduler,
            progress=steps.progress,
        )
    print_result(stored.summary(), as_json)


def reanalyse(
    scans: Annotated[list[str] | None, Argument(help="Scan IDs or slide IDs.")] = None,
    everything: Annotated[bool, Option("--all", help="Every stored scan for AFB.")] = False,
    method: ChosenMethod = None,
    model: Model = None,
    scheduler: Scheduler = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Analyse stored scans with another model. Their own results stay as they are."""
    from smearscope.analysis.bacilli.jobs import Examiner
    from smearscope.analysis.workers import open_workers
    from smearscope.assays.catalogue import image_assays
    from smearscope.lab import register
    from smearscope.scans.folder import read_manifest
    from smearscope.scope.imports import reanalysis
    from smearscope.scope.result import Result

    if everything == bool(scans):
        raise InputError("Name the scans or slides to analyse again, or give --all.")
    examiner, broken = Examiner.of(model, method, None), False
    with (
        open_session(data) as session,
        open_workers(scheduler) as workers,
        ProgressBars() as steps,
    ):
        with session.transaction() as tx:
            chosen = register.to_reanalyse(tx, scans or [], list(image_assays()), examiner.version)
        for row in chosen:
            try:
                stored = session.archive.data / row["folder"]
                again = reanalysis.reanalyse(
                    stored, read_manifest(stored), examiner, workers, steps.progress
                )
            except InputError as error:
                print_error(str(error))
                broken = True
                continue
            file_in_archive(session.archive.data, again[1])
            summary = Result(*again).summary() | {"result_before": row["result"]}
            line = f"{headline(summary)}. Before: {row['result']} ({row['state']})"
            print(json.dumps(summary) if as_json else line, flush=True)
    if not (chosen or as_json):
        print(f"Nothing is left to analyse with model {examiner.version}.")
    raise typer.Exit(int(broken))
