"""`stitch`, which needs no microscope."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from smearscope.cli.options import PixelSize, refuse_image_name
from smearscope.cli.terminal import ProgressBars
from smearscope.errors import InputError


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
        refuse_image_name(placed)
    done = itertools.count(1)
    with ProgressBars() as steps:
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
    if placement.pieces > 1:
        print(f"They form {placement.pieces} pieces, which only the given positions relate.")
    if not matched and len(tiles.names) > 1:
        print("Unless they are bare glass, check that the positions are in pixels, and overlap.")
    if not (placed or out):
        print("Nothing was written: --placed saves the positions, and --out the map.")
