"""Turns a whole-slide file or a folder of fields into a scan."""

import hashlib
import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from smearscope.analysis import texture
from smearscope.analysis.bacilli.files import MADE_HERE, pixel_size_um
from smearscope.analysis.images import gather, read_rgb, upright_size_px
from smearscope.analysis.input_warnings import listed
from smearscope.analysis.sections import exports
from smearscope.analysis.sections.layout import lay_out
from smearscope.analysis.sections.reader import is_whole_slide, open_slide
from smearscope.analysis.workers import Workers
from smearscope.assays.catalogue import image_assays
from smearscope.assays.plugin import ImageAssay
from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scans.folder import TISSUE_MASK, ScanFolder, check_room, field_image
from smearscope.scans.manifest import MAX_FIELDS, FieldRecord, Manifest, MapRecord
from smearscope.scope.imports.results import finish
from smearscope.scope.imports.sources import AnalysedFields, AnalysisJob, read_images, read_tiles
from smearscope.scope.protocol import ScanProtocol

_PLACES_UNKNOWN = "Imported fields: if any overlap, the area read is smaller than stated."
_SAME_PHOTO = 0.95  # the least correlation of two thumbnails


def import_scan(
    source: Path,
    slide_id: str,
    specimen: str | None,
    um_per_px: float | None,
    protocol: ScanProtocol,
    data: Path,
    workers: Workers,
    progress: Progress,
) -> tuple[Manifest, Path]:
    """Analyse the images and store them as a scan. If one cannot be read, nothing is stored."""
    source.stat()
    name, assay = assay_for(specimen or ("tissue" if is_whole_slide(source) else "sputum"))
    settings = protocol.settings_of(name)
    examiner = replace(assay.examiner(settings), keep_image=True)
    started_at = datetime.now(UTC)
    with ScanFolder.create(data) as folder:
        job = AnalysisJob(examiner, workers, progress, folder, assay.standard_field_mm2(settings))
        read, record = (_whole if is_whole_slide(source) else _fields)(job, source, um_per_px)
        record |= {
            "slide_id": slide_id,
            "assay": name,
            "source": source.resolve().name,
            "started_at": started_at,
            "rig_time_s": 0,
            "simulated": False,
            "protocol": protocol.model_dump(mode="json") | {"fields": None},
        }
        return finish(folder, examiner.version, read, record, folder.path), folder.path


def assay_for(specimen: str) -> tuple[str, ImageAssay]:
    for name, assay in image_assays().items():
        if assay.rules.specimen.name.casefold() == specimen:
            return name, assay
    raise InputError(f"No installed assay reads images of {specimen}.")


def _whole(
    job: AnalysisJob, file: Path, um_per_px: float | None
) -> tuple[AnalysedFields, dict[str, Any]]:
    layout, folder = lay_out(open_slide(file), pixel_size_um(file, um_per_px)), job.folder
    check_room(folder.path, round(len(layout.tiles) * layout.side_px**2 / 2.3e6))
    read, section = read_tiles(job, file, layout)
    folder.save_image(TISSUE_MASK, layout.tissue.astype(np.uint8) * 255)
    area_um = (np.array([0, 0, *layout.size_px]) * layout.um_per_px).tolist()
    return read, {
        "rig": {"slide": {"search_area_um": area_um}, "margin_px": layout.margin_px},
        "frame_px": (layout.side_px,) * 2,
        "um_per_px": layout.um_per_px,
        "map": MapRecord(
            image=None,
            overview=folder.save_image("overview.jpg", layout.overview),
            heat_map=folder.save_image("heat-map.jpg", exports.heat_map(section)),
            area_um=area_um,
            tiles=len(layout.tiles),
            matched_tiles=0,
        ),
    }


def _fields(
    job: AnalysisJob, source: Path, um_per_px: float | None
) -> tuple[AnalysedFields, dict[str, Any]]:
    """Read a folder's fields, and lay them out in rows in the order of their names."""
    notes: list[str] = []
    files = gather([source], note=notes.append)
    if len(files) > MAX_FIELDS:
        raise InputError(f"{source}: holds {len(files)} images, and the limit is {MAX_FIELDS}")
    unique = _without_copies(files)
    check_room(job.folder.path, len(unique))
    frame_px, size_um = upright_size_px(unique[0]), pixel_size_um(unique[0], um_per_px)
    for file in unique:
        if sorted(its_px := upright_size_px(file)) != sorted(frame_px):
            raise InputError(
                f"{file}: its size, {its_px[0]} x {its_px[1]} pixels, differs from that of "
                f"{unique[0]}, {frame_px[0]} x {frame_px[1]}"
            )
        if not math.isclose(pixel_size_um(file, um_per_px), size_um, rel_tol=0.01):
            raise InputError(f"{file}: its pixel size differs from that of {unique[0]}")
    if copies := [file.relative_to(source) for file in sorted(set(files) - set(unique))]:
        notes.append(f"Copies of other files were left out: {listed(copies)}.")
    columns, step_um = math.ceil(math.sqrt(len(unique))), np.multiply(frame_px, 1.1 * size_um)
    places_um = (np.c_[np.divmod(range(len(unique)), columns)[::-1]] + 0.5) * step_um
    places = [
        FieldRecord(
            number=n,
            x_um=x_um,
            y_um=y_um,
            z_um=0,
            image=field_image(n),
            standard_fields=0,
            source=(file.relative_to(source) if source.is_dir() else Path(file.name)).as_posix(),
        )
        for n, ((x_um, y_um), file) in enumerate(zip(places_um.tolist(), unique, strict=True), 1)
    ]
    read = read_images(job, unique, places, frame_px, size_um, stage_moved=False)
    return read, {
        "rig": {
            "slide": {"search_area_um": (0, 0, *(places_um.max(axis=0) + step_um / 2).tolist())}
        },
        "frame_px": frame_px,
        "um_per_px": size_um,
        "map": None,
        "flags": [_PLACES_UNKNOWN, *(each.replace(f"{source}: s", "S", 1) for each in notes)],
    }


def _without_copies(files: list[Path]) -> list[Path]:
    """Leave out exact copies, `detect`'s boxed ones, and a photo's export in another format."""
    by_content: dict[bytes, Path] = {}
    for file in [each for each in files if not each.stem.endswith(MADE_HERE)] or files:
        with file.open("rb") as content:
            by_content.setdefault(hashlib.file_digest(content, "sha256").digest(), file)
    by_name: dict[str, Path] = {}
    return [
        file
        for file in by_content.values()
        if (first := by_name.setdefault(str(file.with_suffix("")).casefold(), file)) == file
        or np.corrcoef(_thumbnail(first), _thumbnail(file))[0, 1] < _SAME_PHOTO
    ]


def _thumbnail(file: Path) -> np.ndarray:
    """Return the image's coarse detail, without its shading, which all fields share."""
    green = cv2.resize(read_rgb(file), (64, 64), interpolation=cv2.INTER_AREA)[..., 1]
    return texture.detail(green).ravel() + np.arange(64**2) * 1e-9  # a blank one is not constant
