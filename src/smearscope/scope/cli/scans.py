"""`demo`, `scan` and `results`."""

import json
import os
import webbrowser
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from platformdirs import user_data_path
from typer import Option

from smearscope.errors import SmearscopeError
from smearscope.scope.acquisition.operator import CancelledError
from smearscope.scope.cli.terminal import TerminalOperator, complain
from smearscope.scope.storage.slides import clean_slide_id

if TYPE_CHECKING:
    from smearscope.scope.reading import Result

Data = Annotated[
    Path | None, Option(envvar="SMEARSCOPE_DATA", help="The folder for scans and the archive.")
]
AsJson = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Sample = Annotated[
    str | None,
    Option(
        help="For a simulated rig: negative, scanty, 1+, 2+, 3+, blank, too-thick, "
        "under-decolourised, not-zn, or a folder of real fields to pave the slide with."
    ),
]
SampleScale = Annotated[
    float | None, Option(min=0.01, max=2, help="The pixel size of that folder's images.")
]


def demo(
    headless: Annotated[bool, Option("--headless", help="Do not open the report.")] = False,
    sample: Sample = None,
    sample_um_per_px: SampleScale = None,
    data: Annotated[Path | None, Option(help="Where to keep the demo's scans.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read a slide on the simulated microscope, and open its report."""
    data = data or user_data_path("smearscope") / "demo"
    result = _read("simulated", "DEMO", data, True, sample, sample_um_per_px, oiled=False)
    if not headless:
        webbrowser.open(Path(result.summary()["report"]).as_uri())
    _announce(result.summary(), as_json)


def scan(
    rig: Annotated[str, Option(help="A rig file, or 'simulated'.")],
    slide_id: Annotated[str, Option(help="The slide's number or barcode.")],
    fields: Annotated[
        int | None,
        Option(min=1, max=10_000, help="Read this many standard fields, with no early stop."),
    ] = None,
    yes: Annotated[bool, Option("--yes", help="Confirm the oil and wipe prompts.")] = False,
    oiled: Annotated[
        bool | None,
        Option("--oiled/--dry", help="Whether the slide carries oil. By default, as recorded."),
    ] = None,
    protocol: Annotated[Path | None, Option(help="A protocol file.")] = None,
    sample: Sample = None,
    sample_um_per_px: SampleScale = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Read one slide, and propose a grade."""
    data = data or user_data_path("smearscope")
    result = _read(rig, slide_id, data, yes, sample, sample_um_per_px, oiled, protocol, fields)
    _announce(result.summary(), as_json)


def results(
    slide_id: Annotated[str | None, Option(help="Only the scans of this slide.")] = None,
    limit: Annotated[int, Option(min=1, max=10**6)] = 50,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List stored scans, newest first."""
    from smearscope.scope.archive.store import open_archive

    data = data or user_data_path("smearscope")
    data.stat()  # a mistyped folder is an error, and not an empty archive
    with open_archive(data) as archive:
        problems = archive.catch_up()
        scans = archive.scans(slide_id and clean_slide_id(slide_id), limit)
    for each in scans:
        started_at: datetime = each["started_at"].replace(tzinfo=UTC)
        each |= {"started_at": started_at.isoformat(), "folder": str(data / each["folder"])}
        if not as_json:
            print(f"{started_at.astimezone():%Y-%m-%d %H:%M}  {_headline(each)}  {each['folder']}")
    if as_json:
        print(json.dumps(scans))
    for problem in problems:
        complain(str(problem))
    raise typer.Exit(1 if problems else 0)


def _read(
    rig: str,
    slide_id: str,
    data: Path,
    yes: bool,
    sample: str | None,
    sample_um_per_px: float | None,
    oiled: bool | None,
    protocol: Path | None = None,
    fields: int | None = None,
) -> "Result":
    slide_id = clean_slide_id(slide_id)
    os.environ.setdefault(
        "PYMM_LOG_FILE", str(data / "logs" / "micro-manager.log")
    )  # read at import
    from smearscope.analysis.bacilli.detector import Detector
    from smearscope.scope import simulation
    from smearscope.scope.archive.store import open_archive
    from smearscope.scope.instrument import load_rig, open_microscope
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.reading import Request, read_slide

    rig_file, request = load_rig(rig), Request(slide_id, load_protocol(protocol), fields, oiled)
    detector = Detector(request.protocol.afb.model)
    on_stage = simulation.Sample(sample, sample_um_per_px) if sample else None
    data = data.resolve()
    with (
        TerminalOperator(yes) as operator,
        open_microscope(rig_file, data, slide_id, on_stage) as microscope,
    ):
        result = read_slide(microscope, detector, request, data, operator)
        try:
            with open_archive(data) as archive:
                archive.ingest(result.folder)
        except SmearscopeError as error:
            complain(f"{error}\nThe scan is safe in its folder, and `results` will file it later.")
        if result.manifest.findings.afb_count and microscope.slide_is_oiled:
            with suppress(CancelledError):
                operator.confirm("wipe", "AFB were seen. Wipe the oil objective clean.")
    return result


def _announce(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(summary))
    else:
        doubtful = summary["doubtful_objects"]
        lines = [_headline(summary), summary["reason"], *summary["advice"]]
        lines += [doubtful and f"Doubtful objects to review: {doubtful}"]
        print(*filter(None, lines), f"Report: {summary['report']}", sep="\n")
    raise typer.Exit(0 if summary["status"] == "complete" else 1)


def _headline(scan: dict[str, Any]) -> str:
    verdict = f"{scan['status']}, no grade"
    if scan["grade"]:
        verdict = f"{scan['grade']} ({scan['scale']}, provisional)"
    return (
        f"{scan['slide_id']}{' (simulated)' if scan['simulated'] else ''}: {verdict}; "
        f"{scan['afb_count']} AFB in {scan['standard_fields']:.0f} standard fields"
    )
