"""`demo`, `scan`, `batch` and `results`."""

import json
import webbrowser
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from platformdirs import user_data_path
from typer import Argument, Option

import smearscope
from smearscope.api.data_folder import (
    data_folder,
    file_in_archive,
    open_session,
)
from smearscope.cli.options import AsJson, Assay, Data, Fields, Protocol, Rig, Yes
from smearscope.cli.station import open_station
from smearscope.cli.terminal import TerminalOperator
from smearscope.errors import QuestionError

Sample = Annotated[
    str | None,
    Option(
        help="For a simulated rig: negative, scanty, 1+, 2+, 3+, blank, too-thick, "
        "under-decolourised, not-zn, blood, leukaemia, or a folder of real fields to pave the "
        "slide with."
    ),
]
SampleScale = Annotated[
    float | None, Option(min=0.01, max=2, help="The pixel size of that folder's images.")
]


def demo(
    headless: Annotated[bool, Option("--headless", help="Read one slide; open nothing.")] = False,
    sample: Sample = None,
    sample_um_per_px: SampleScale = None,
    screen: Annotated[
        Literal["40x", "20x"] | None,
        Option(help="Add a dry objective that searches the whole smear."),
    ] = None,
    data: Annotated[Path | None, Option(help="Where to keep the demo's scans.")] = None,
    as_json: AsJson = False,
) -> None:
    """Open the station on the simulator. With --headless, --sample or --json, read one slide."""
    data = data or user_data_path("smearscope") / "demo"
    rig = f"simulated-{screen}" if screen else "simulated"
    if not (headless or sample or as_json):
        return open_station(data, rig, demo=True)
    data = data_folder(data)
    from smearscope.scope.simulation import assay_for_sample

    with TerminalOperator(always_yes=True) as operator:
        stored = smearscope.scan(
            rig,
            "DEMO",
            data=data,
            assay=assay_for_sample(sample or ""),
            oiled=False,
            sample=sample,
            sample_um_per_px=sample_um_per_px,
            operator=operator,
        )
    if not headless:
        webbrowser.open(Path(stored.summary()["report"]).as_uri())
    return print_result(stored.summary(), as_json)


def scan(
    rig: Rig,
    slide_id: Annotated[str, Option(help="The slide's number or barcode.")],
    assay: Assay = None,
    fields: Fields = None,
    yes: Yes = False,
    oiled: Annotated[
        bool | None,
        Option("--oiled/--dry", help="Whether the slide carries oil. By default, as recorded."),
    ] = None,
    slot: Annotated[
        int | None, Option(min=1, help="Take the slide from this slot of the holder or loader.")
    ] = None,
    protocol: Protocol = None,
    sample: Sample = None,
    sample_um_per_px: SampleScale = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Read one slide, and propose a grade or a differential count."""
    with TerminalOperator(yes) as operator:
        stored = smearscope.scan(
            rig,
            slide_id,
            data=data,
            assay=assay,
            fields=fields,
            oiled=oiled,
            slot=slot,
            protocol=protocol,
            sample=sample,
            sample_um_per_px=sample_um_per_px,
            operator=operator,
        )
    print_result(stored.summary(), as_json)


def batch(
    worklist: Annotated[Path, Argument(help="A CSV or xlsx file with a slide_id column.")],
    rig: Rig,
    assay: Assay = None,
    fields: Fields = None,
    yes: Yes = False,
    resume: Annotated[
        bool, Option("--resume", help="Keep an earlier batch's results for these slide IDs.")
    ] = False,
    rescan: Annotated[
        bool, Option("--rescan", help="Read every slide, even if an earlier batch has.")
    ] = False,
    protocol: Protocol = None,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """Read the slides of a worklist. Run again after a stop, it resumes."""
    from smearscope.scope.batch.worklist import read_worklist

    entries, data = read_worklist(worklist), data_folder(data)
    from smearscope.scope.batch.repeats import Repeat, repeat_choice
    from smearscope.scope.batch.run import Batch, BatchRequest
    from smearscope.scope.instrument import open_instrument
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.rig_file import SIMULATED_RIGS, load_rig

    rig_file, settings = load_rig(rig, data), load_protocol(protocol).for_assay(assay)
    _register_specimens(worklist, data, settings.assay)
    name, complete = str(worklist.resolve()), True
    request = BatchRequest(name, entries, settings, fields, repeat_choice(resume, rescan))
    with (
        TerminalOperator(yes, unattended=rig in SIMULATED_RIGS) as operator,
        open_instrument(rig_file, data) as instrument,
    ):
        try:
            job = Batch(instrument, request, operator)
        except QuestionError as question:
            choices: tuple[Repeat, ...] = "resume", "rescan"
            repeat = operator.choose(str(question), choices)
            job = Batch(instrument, replace(request, repeat=repeat), operator)
        try:
            for summary in job.run():
                complete &= summary["status"] == "complete"
                operator.say(json.dumps(summary) if as_json else _dated(summary))
                file_in_archive(data, Path(summary["folder"]))
        finally:
            operator.tell(f"Summary: {job.journal.summary}")
    raise typer.Exit(0 if complete else 1)


def _register_specimens(worklist: Path, data: Path, assay: str) -> None:
    from smearscope.analysis.input_warnings import warn
    from smearscope.lab.specimens import worklists

    if specimens := worklists.read_specimens(worklist, assay, warn):
        data.mkdir(parents=True, exist_ok=True)
        with open_session(data) as session, session.transaction(writing=True) as tx:
            worklists.register_all(tx, specimens)


def results(
    slide_id: Annotated[str | None, Option(help="Only the scans of this slide.")] = None,
    limit: Annotated[int, Option(min=1, max=10**6)] = 50,
    data: Data = None,
    as_json: AsJson = False,
) -> None:
    """List stored scans, newest first."""
    from smearscope.lab import register
    from smearscope.scans.slides import clean_slide_id

    problems: list[str] = []
    with open_session(data, problems) as session, session.transaction() as tx:
        scans = register.machine_results(tx, slide_id and clean_slide_id(slide_id), limit)
    for each in scans:
        started_at: datetime = each["started_at"].replace(tzinfo=UTC)
        each |= {"started_at": started_at.isoformat(), "folder": str(tx.data / each["folder"])}
        if not as_json:
            print(_dated(each))
    if as_json:
        print(json.dumps(scans))
    raise typer.Exit(1 if problems else 0)


def print_result(summary: dict[str, Any], as_json: bool) -> None:
    """Print a scan's result, and exit with 0 only if the scan is complete."""
    if as_json:
        print(json.dumps(summary))
    else:
        doubtful = summary["doubtful_objects"]
        lines = [headline(summary), summary.get("whole_smear"), summary["reason"]]
        lines += [*summary["flags"], *summary["advice"]]
        lines += [doubtful and f"Doubtful objects to review: {doubtful}"]
        print(*filter(None, lines), f"Report: {summary['report']}", sep="\n")
    raise typer.Exit(0 if summary["status"] == "complete" else 1)


def _dated(scan: dict[str, Any]) -> str:
    started_at = datetime.fromisoformat(scan["started_at"]).astimezone()
    lines = [f"{started_at:%Y-%m-%d %H:%M}  {headline(scan)}  {scan['folder']}"]
    lines += ["Read before this run, and not read again."] if scan.get("resumed") else []
    return "\n    ".join([*lines, *filter(None, [scan["reason"]]), *scan["flags"]])


def headline(scan: dict[str, Any]) -> str:
    """Return a scan's slide ID and provisional result in one line."""
    name = f"{scan['slide_id']}{' (simulated)' if scan['simulated'] else ''}"
    if not scan["scale"]:
        return (
            f"{name}: {scan['headline']} (provisional)"
            if scan["headline"]
            else f"{name}: {scan['status']}, no result"
        )
    verdict = f"{scan['status']}, no grade"
    if scan["grade"]:
        verdict = f"{scan['grade']} ({scan['scale']}, provisional)"
    return "; ".join(filter(None, [f"{name}: {verdict}", scan.get("tally")]))
