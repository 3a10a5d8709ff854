"""`export`, which writes a scan's images for other programs."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from smearscope.api.data_folder import open_session
from smearscope.atomic_files import replacing
from smearscope.cli.options import Data
from smearscope.cli.terminal import ProgressBars
from smearscope.errors import InputError


def export(
    scan: Annotated[str, Argument(help="A scan ID, or the ID of a slide that has one scan.")],
    out: Annotated[Path, Option(help="A new file ending in .ome.tif, or a new folder.")],
    kind: Annotated[
        Literal["dicom", "ome-tiff", "viewer"] | None,
        Option("--format", help="viewer is for QuPath and napari. By default, as --out suggests."),
    ] = None,
    anonymous: Annotated[
        bool, Option("--anonymous", help="Leave out the patient, the slide ID and the dates.")
    ] = False,
    data: Data = None,
) -> None:
    """Write a scan's images as DICOM, as OME-TIFF, or with their objects for QuPath and napari."""
    from smearscope.lab import register
    from smearscope.lab.exports import dicom, ome, viewers
    from smearscope.lab.review.case import Case

    kind = kind or ("ome-tiff" if out.suffix.lower() in (".tif", ".tiff") else "dicom")
    if out.exists() and (kind == "ome-tiff" or not out.is_dir() or any(out.iterdir())):
        raise InputError(f"--out {out}: exists already")
    out = out.resolve()
    with open_session(data) as session, ProgressBars() as shown:
        with session.transaction() as tx, replacing(out) as draft:
            case = Case(tx, register.find_scan(tx, scan))
            if not (case.manifest.map or case.manifest.findings.fields):
                raise InputError(f"{scan}: this scan has no images")
            module = {"dicom": dicom, "ome-tiff": ome, "viewer": viewers}[kind]
            module.write(case, draft, anonymous, shown.progress)
            if out.is_dir():
                out.rmdir()
        with session.transaction(writing=True) as tx:
            tx.audit("images exported", case.scan_id, format=kind, anonymous=anonymous)
    print(f"Wrote {out}")
