"""`export`, which writes a scan's images for other programs."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from smearscope.errors import InputError
from smearscope.scope.cli.options import Data
from smearscope.scope.cli.station import open_desk
from smearscope.scope.cli.terminal import Steps


def export(
    scan: Annotated[str, Argument(help="A scan ID, or the ID of a slide that has one scan.")],
    out: Annotated[Path, Option(help="A new file ending in .ome.tif, or a new folder for DICOM.")],
    kind: Annotated[
        Literal["dicom", "ome-tiff"] | None,
        Option("--format", help="By default, as --out suggests."),
    ] = None,
    anonymous: Annotated[
        bool, Option("--anonymous", help="Leave out the patient, the slide ID and the dates.")
    ] = False,
    data: Data = None,
) -> None:
    """Write a scan's map and fields as DICOM whole-slide images, or as OME-TIFF."""
    from smearscope.scope.exchange import dicom, ome
    from smearscope.scope.laboratory import register
    from smearscope.scope.laboratory.case import Case

    kind = kind or ("ome-tiff" if out.suffix.lower() in (".tif", ".tiff") else "dicom")
    if out.exists() and (kind == "ome-tiff" or not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out}: exists already")
    draft = (out := out.resolve()).with_name(f".{out.name}.partial")
    with open_desk(data) as desk, Steps() as shown:
        with desk() as work:
            case = Case(work, register.the_scan(work, scan))
        if not (case.manifest.map or case.manifest.findings.fields):
            raise InputError(f"{scan}: this scan has no images")
        out.parent.mkdir(parents=True, exist_ok=True)
        try:
            (dicom if kind == "dicom" else ome).write(case, draft, anonymous, shown.progress)
            if out.is_dir():
                out.rmdir()
            draft.replace(out)
        finally:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)
        with desk(writing=True) as work:
            work.note("images exported", case.scan_id, format=kind, anonymous=anonymous)
    print(f"Wrote {out}")
