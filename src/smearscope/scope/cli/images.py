"""`detect` and `stitch`, which work on image files and need no microscope."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from smearscope.errors import InputError
from smearscope.scope.cli.terminal import Steps, complain

PixelSize = Annotated[
    float | None,
    Option(min=0.01, max=20, help="Micrometres per pixel. By default, what a TIFF file records."),
]
Model = Annotated[Path | None, Option(help="A model from `train`, in place of the shipped one.")]


def detect(
    paths: Annotated[list[Path], Argument(help="Images, or folders of them.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    um_per_px: PixelSize = None,
    method: Annotated[Literal["network"], Option()] = "network",
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="Also list objects that are not accepted.")
    ] = None,
    overlays: Annotated[Path | None, Option(help="A folder for copies with boxes drawn.")] = None,
    model: Model = None,
) -> None:
    """Find bacilli in JPEG, PNG, BMP and TIFF images."""
    from smearscope.analysis.bacilli import files
    from smearscope.analysis.tables import inert_path, write_table

    _refuse_image_name(out)
    job = files.Job(files.gather(paths, overlays), um_per_px, min_score, overlays, model)
    broken = accepted = 0

    def rows(steps: Steps) -> Iterator[tuple[object, ...]]:
        nonlocal broken, accepted
        for done, (file, found) in enumerate(files.detect_all(job), 1):
            steps.progress("Reading images", done, len(job.files))
            if isinstance(found, InputError):
                complain(str(found))
                broken += 1
                continue
            for each in found:
                accepted += each.accepted * each.bacilli
                place = inert_path(str(file)), f"{each.x_px:.1f}", f"{each.y_px:.1f}"
                yield (
                    *place,
                    f"{each.score:.5f}",
                    each.kind,
                    str(each.accepted).lower(),
                    each.bacilli,
                )

    with Steps() as steps:
        header = "image", "x_px", "y_px", "score", "kind", "accepted", "bacilli"
        write_table(out, header, rows(steps))
    print(f"{accepted} AFB in {len(job.files) - broken} of {len(job.files)} images: {out}")
    raise typer.Exit(2 if broken else 0)


def stitch(
    folder: Annotated[Path, Argument(help="The folder that holds the tiles.")],
    positions: Annotated[Path, Option(help="A CSV file: image, x_px, y_px, roughly.")],
    placed: Annotated[Path | None, Option(help="A CSV file for the registered corners.")] = None,
    out: Annotated[Path | None, Option(help="A pyramidal OME-TIFF file for the map.")] = None,
    um_per_px: PixelSize = None,
    reach_px: Annotated[
        int | None,
        Option(
            min=1, max=2000, help="How wrong a step may be. By default, 100 px or 8% of a tile."
        ),
    ] = None,
) -> None:
    """Register overlapping tiles, and join them into one map."""
    from smearscope.analysis.images import stored_um_per_px
    from smearscope.analysis.stitching import folder as stitching
    from smearscope.analysis.tables import inert_path, write_table

    tiles = stitching.read_tiles(folder, positions)
    if out and out.resolve() in {(folder / name).resolve() for name in tiles.names}:
        raise InputError(f"--out {out} would overwrite a tile")
    if out and out.suffix.lower() not in {".tif", ".tiff"}:
        raise InputError(f"--out {out}: the map's name must end in .ome.tif")
    if placed:
        _refuse_image_name(placed)
    done = itertools.count(1)
    with Steps() as steps:
        placement = stitching.place(
            tiles, reach_px, lambda: steps.progress("Registering", next(done), len(tiles.names))
        )
        if placed:
            rows = zip(tiles.names, placement.corners_px, placement.matched, strict=True)
            write_table(
                placed,
                ("image", "x_px", "y_px", "matched"),
                ((inert_path(n), f"{x:.2f}", f"{y:.2f}", str(m).lower()) for n, (x, y), m in rows),
            )
        if out:
            steps.progress("Writing the map", 0, None)
            um_per_px = um_per_px or stored_um_per_px(folder / tiles.names[0])
            stitching.write_map(out, tiles, placement, um_per_px)
    matched = placement.matched.sum()
    print(f"{matched} of {len(tiles.names)} tiles matched a neighbour; any others stay as given.")
    if not (placed or out):
        print("Nothing was written: --placed saves the positions, and --out the map.")


def _refuse_image_name(table: Path) -> None:
    """`--out *.jpg` is an easy slip, and would destroy an image."""
    from smearscope.analysis.images import SUFFIXES

    if table.suffix.lower() in SUFFIXES or table.is_dir():
        raise InputError(f"{table}: give the name of a CSV file to write")
