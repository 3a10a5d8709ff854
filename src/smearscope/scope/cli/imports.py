"""`import` and `reanalyse`, which make scans without a microscope."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from smearscope.errors import InputError
from smearscope.scope.cli import options
from smearscope.scope.cli.options import AsJson, ChosenMethod, Data, Model, PixelSize, Scheduler
from smearscope.scope.cli.scans import announce, file_away, headline
from smearscope.scope.cli.terminal import Steps, complain


def import_slide(
    source: Annotated[
        Path, Argument(help="A whole-slide file, or a folder of one slide's fields.")
    ],
    slide_id: Annotated[str, Option(help="The slide's number or barcode.")],
    specimen: Annotated[
        Literal["sputum", "tissue"] | None,
        Option(help="By default, tissue for a whole-slide file and sputum for fields."),
    ] = None,
    um_per_px: PixelSize = None,
    protocol: options.Protocol = None,
    scheduler: Scheduler = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Analyse images from elsewhere, and file them for review at the station."""
    from smearscope.analysis.sections.reader import is_whole_slide
    from smearscope.analysis.workers import open_workers
    from smearscope.scope.imports.importing import import_scan
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.result import Result
    from smearscope.scope.storage.slides import clean_slide_id

    slide_id, data, settings = (
        clean_slide_id(slide_id),
        options.data_folder(data),
        load_protocol(protocol),
    )
    assay = "tissue" if specimen == "tissue" or (not specimen and is_whole_slide(source)) else "afb"
    with open_workers(scheduler) as workers, Steps() as steps:
        result = Result(
            *import_scan(
                source, slide_id, assay, um_per_px, settings, data, workers, steps.progress
            )
        )
    file_away(data, result.folder)
    announce(result.summary(), as_json)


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
    from smearscope.scope.cli.station import open_desk
    from smearscope.scope.imports import reanalysis
    from smearscope.scope.laboratory import register
    from smearscope.scope.result import Result
    from smearscope.scope.storage.folder import read_manifest

    if everything == bool(scans):
        raise InputError("Name the scans or slides to analyse again, or give --all.")
    examiner, broken = Examiner.of(model, method, None), False
    with open_desk(data) as desk, open_workers(scheduler) as workers, Steps() as steps:
        with desk() as work:
            chosen = register.to_reanalyse(work, scans or [], reanalysis.ASSAYS, examiner.version)
        for row in chosen:
            try:
                stored = desk.archive.data / row["folder"]
                again = reanalysis.reanalyse(
                    stored, read_manifest(stored), examiner, workers, steps.progress
                )
            except InputError as error:
                complain(str(error))
                broken = True
                continue
            file_away(desk.archive.data, again[1])
            summary = Result(*again).summary() | {"result_before": row["result"]}
            line = f"{headline(summary)}. Before: {row['result']} ({row['state']})"
            print(json.dumps(summary) if as_json else line, flush=True)
    if not (chosen or as_json):
        print(f"Nothing is left to analyse with model {examiner.version}.")
    raise typer.Exit(int(broken))
