"""`detect`, on images and whole slides."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from smearscope.cli.options import ChosenMethod, Model, PixelSize, Scheduler, refuse_image_name
from smearscope.cli.terminal import ProgressBars, print_error
from smearscope.errors import InputError

if TYPE_CHECKING:
    from smearscope.analysis.bacilli.finding import Detection
    from smearscope.analysis.sections.section import Section

_HEADER = "image", "x_px", "y_px", "score", "kind", "accepted", "bacilli", "contaminant"


def detect(
    paths: Annotated[list[Path], Argument(help="Images, whole-slide files, or folders of them.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    um_per_px: PixelSize = None,
    method: ChosenMethod = None,
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="Also list objects that are not accepted.")
    ] = None,
    overlays: Annotated[
        Path | None, Option(help="A folder for boxed copies, and for whole slides' maps.")
    ] = None,
    model: Model = None,
    scheduler: Scheduler = None,
) -> None:
    """Find bacilli in JPEG, PNG, TIFF, HEIC and other images, and in whole slides."""
    from smearscope.analysis.bacilli import files
    from smearscope.analysis.bacilli.jobs import Examiner
    from smearscope.analysis.images import gather
    from smearscope.analysis.input_warnings import listed, warn
    from smearscope.analysis.sections.layout import lay_out
    from smearscope.analysis.sections.reader import is_whole_slide, open_slide
    from smearscope.analysis.sections.section import read_section
    from smearscope.analysis.tables import write_table
    from smearscope.analysis.workers import open_workers
    from smearscope.assays.afb import advice

    refuse_image_name(out)
    home = (overlays or out.with_name(f"{out.stem}-slides")).resolve()
    inputs = [
        file
        for file in gather(paths, files.WITH_SLIDES)
        if not (file.stem.endswith(files.MADE_HERE) and file.resolve().is_relative_to(home))
    ]
    slides = dict.fromkeys(filter(is_whole_slide, inputs))
    images = [file for file in inputs if file not in slides]
    examiner = Examiner.of(model, method, 1 if min_score is None else min_score)
    lines: list[str] = []
    spoilt: dict[str, list[str]] = defaultdict(list)
    broken = accepted = status = 0

    def save(file: Path, ending: str, content: bytes) -> None:
        target = home / f"{file.resolve().relative_to(root)}{files.MADE_HERE}{ending}"
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)

    def rows() -> Iterator[tuple[object, ...]]:
        nonlocal broken, accepted, status
        outcomes = files.detect_all(images, um_per_px, examiner, bool(overlays), workers)
        for done, file in enumerate([*images, *slides], 1):
            try:
                if file in slides:
                    layout = lay_out(open_slide(file), files.pixel_size_um(file, um_per_px))
                    section = read_section(file, layout, examiner, workers, steps.progress)
                    found = [(each.detection, each.contaminant) for each in section.found]
                    line, inadequate, pictures = _sum_up(section, examiner.version)
                    lines.append(f"{file}: {line}")
                    status |= inadequate
                else:
                    if isinstance(outcome := next(outcomes), InputError):
                        raise outcome
                    steps.progress("Reading images", done, len(images))
                    found = [(each, False) for each in outcome.found]
                    pictures = {".jpg": outcome.jpeg} if outcome.jpeg else {}
                    if outcome.quality.fault not in (None, "empty"):
                        spoilt[str(outcome.quality.fault)].append(file.name)
            except InputError as error:
                print_error(str(error))
                broken += 1
                continue
            for ending, content in pictures.items():
                save(file, ending, content)
            accepted += sum(
                each.bacilli
                for each, is_contaminant in found
                if each.accepted and not is_contaminant
            )
            yield from (_row(file, *each) for each in found)

    saved = inputs if overlays else slides
    root = Path(os.path.commonpath([file.resolve().parent for file in saved] or [home]))
    with open_workers(scheduler) as workers, ProgressBars() as steps:
        write_table(out, _HEADER, rows())
    for fault, names in spoilt.items():
        finding = advice.fault_sentence(fault, len(names), len(images))
        warn(f"Warning: {finding} Counts in them mean little: {listed(names)}.")
    lines += [f"Heat maps and annotations: {home}"] * bool(lines)
    print(
        *lines, f"{accepted} AFB in {len(inputs) - broken} of {len(inputs)} images: {out}", sep="\n"
    )
    raise typer.Exit(2 if broken else status)


def _row(file: Path, each: "Detection", contaminant: bool) -> tuple[object, ...]:
    from smearscope.analysis.tables import inert_path

    place = inert_path(str(file)), f"{each.x_px:.1f}", f"{each.y_px:.1f}"
    accepted, is_contaminant = str(each.accepted).lower(), str(contaminant).lower()
    return *place, f"{each.score:.5f}", each.kind, accepted, each.bacilli, is_contaminant


def _sum_up(section: "Section", model: str) -> tuple[str, bool, dict[str, bytes]]:
    """Return a line for the terminal, whether the slide is inadequate, and the files to save."""
    from smearscope.analysis.images import encode
    from smearscope.analysis.sections import exports
    from smearscope.analysis.sections.section import inadequate_reason

    areas = section.areas_mm2()
    reason = inadequate_reason(areas)
    contaminants = sum(each.contaminant and each.detection.accepted for each in section.found)
    summary = {
        "status": "inadequate" if reason else "complete",
        "reason": reason,
        "afb_count": section.afb,
        "contaminants": contaminants,
        "tissue_mm2": round(sum(areas.values()), 3),
        "readable_mm2": round(areas[None], 3),
        "blurred_mm2": round(areas["out of focus"], 3),
        "model": model,
    }
    line = (
        f"{section.afb} AFB in {areas[None]:.2f} mm² of tissue; likely contaminants: {contaminants}"
    )
    if reason:
        line = f"inadequate, and not a negative. {reason} {line}"
    return (
        line,
        bool(reason),
        {
            ".json": json.dumps(summary, indent=2).encode(),
            ".png": encode(exports.heat_map(section), ".png"),
            ".geojson": exports.geojson(section),
            ".xml": exports.asap(section),
        },
    )
