"""Exports a scan as one OME-TIFF file, with the map and each field at its stage position."""

from pathlib import Path
from typing import Any

import tifffile

from smearscope.lab.exports.images import images_of
from smearscope.lab.review.case import Case
from smearscope.progress import Progress, tracked


def specimen_metadata(case: Case, anonymous: bool) -> dict[str, Any]:
    """Return the OME metadata that says whose slide this is, and when it was scanned."""
    if anonymous:
        return {}
    details = case.specimen.model_dump(mode="json", exclude_defaults=True)
    return {
        "AcquisitionDate": case.manifest.started_at.isoformat(),
        "MapAnnotation": details | {"slide_id": case.manifest.slide_id, "scan_id": case.scan_id},
    }


def write(case: Case, file: Path, anonymous: bool, progress: Progress) -> None:
    """Write the file. A position is an image's top left corner, as stitching programs take it."""
    about = specimen_metadata(case, anonymous)
    with tifffile.TiffWriter(file, bigtiff=True, ome=True) as tiff:
        for image in tracked(progress, "Writing images", images_of(case)):
            place = dict(zip("XYZ", (*image.corner_um, image.z_um), strict=True))
            plane = {f"Position{axis}": [um] for axis, um in place.items() if um is not None}
            plane |= {f"{key}Unit": ["µm"] for key in plane}  # type: ignore[list-item]
            size = {f"PhysicalSize{axis}": image.um_per_px for axis in "XY"}
            metadata = about | size | {"Name": image.name, "axes": "YXS", "Plane": plane}
            for number, level in enumerate(image.levels):
                whole = level.tile_px == level.size_px
                tiff.write(
                    level.jpegs(),
                    shape=(*level.size_px[::-1], 3),
                    dtype="u1",
                    photometric="rgb",
                    compression="jpeg",
                    tile=None if whole else level.tile_px,
                    rowsperstrip=level.size_px[1] if whole else None,
                    subifds=None if number else len(image.levels) - 1 or None,
                    subfiletype=1 if number else 0,
                    metadata=None if number else metadata,
                )
