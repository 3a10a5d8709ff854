"""A whole-slide file or a folder of fields becomes a scan."""

import hashlib
import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from smearscope.analysis.bacilli.files import pixel_size_um
from smearscope.analysis.bacilli.jobs import Examiner
from smearscope.analysis.images import gather, upright_size_px
from smearscope.analysis.sections import exports
from smearscope.analysis.sections.layout import lay_out
from smearscope.analysis.sections.reader import is_whole_slide, open_slide
from smearscope.analysis.workers import Workers
from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scope.assays.afb.settings import MAX_FIELDS
from smearscope.scope.imports.results import finish
from smearscope.scope.imports.sources import Job, Read, read_images, read_tiles
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.storage.folder import TISSUE_MASK, ScanFolder, check_room, field_image
from smearscope.scope.storage.manifest import FieldRecord, Manifest, MapRecord

_PLACES_UNKNOWN = "Imported fields: if any overlap, the area read is smaller than stated."


def import_scan(
    source: Path,
    slide_id: str,
    assay: str,
    um_per_px: float | None,
    protocol: ScanProtocol,
    data: Path,
    workers: Workers,
    progress: Progress,
) -> tuple[Manifest, Path]:
    """One file that cannot be read stops it, and nothing is stored."""
    source.stat()
    examiner = replace(Examiner.of(protocol.afb.model, protocol.afb.method, None), keep_image=True)
    started_at = datetime.now(UTC)
    with ScanFolder.create(data) as folder:
        job = Job(examiner, workers, progress, folder, protocol.afb.standard_field_mm2)
        read, record = (_whole if is_whole_slide(source) else _fields)(job, source, um_per_px)
        record |= {
            "slide_id": slide_id,
            "assay": assay,
            "source": source.resolve().name,
            "started_at": started_at,
            "rig_time_s": 0,
            "simulated": False,
            "protocol": protocol.model_dump(mode="json") | {"fields": None},
        }
        return finish(job, read, record, folder.path), folder.path


def _whole(job: Job, file: Path, um_per_px: float | None) -> tuple[Read, dict[str, Any]]:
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


def _fields(job: Job, source: Path, um_per_px: float | None) -> tuple[Read, dict[str, Any]]:
    """They are laid out in rows, in the order of their names. A file's exact copy is left out."""
    if len(listed := gather([source])) > MAX_FIELDS:
        raise InputError(f"{source}: holds {len(listed)} images, and the limit is {MAX_FIELDS}")
    check_room(job.folder.path, len(listed))
    frame_px, size_um = upright_size_px(listed[0]), pixel_size_um(listed[0], um_per_px)
    unique: dict[bytes, Path] = {}
    for file in listed:
        if sorted(upright_size_px(file)) != sorted(frame_px) or not math.isclose(
            pixel_size_um(file, um_per_px), size_um, rel_tol=0.01
        ):
            raise InputError(f"{file}: its size or pixel size differs from that of {listed[0]}")
        unique.setdefault(hashlib.sha256(file.read_bytes()).digest(), file)
    columns, step_um = math.ceil(math.sqrt(len(unique))), np.multiply(frame_px, 1.1 * size_um)
    places_um = (np.c_[np.divmod(range(len(unique)), columns)[::-1]] + 0.5) * step_um
    places = [
        FieldRecord(number=n, x_um=x, y_um=y, z_um=0, image=field_image(n), standard_fields=0)
        for n, (x, y) in enumerate(places_um.tolist(), 1)
    ]
    read = read_images(job, list(unique.values()), places, frame_px, size_um, stage_moved=False)
    copies = len(listed) - len(unique)
    return read, {
        "rig": {
            "slide": {"search_area_um": (0, 0, *(places_um.max(axis=0) + step_um / 2).tolist())}
        },
        "frame_px": frame_px,
        "um_per_px": size_um,
        "map": None,
        "flags": [
            _PLACES_UNKNOWN,
            *[f"Copies of other files were left out: {copies}."] * bool(copies),
        ],
    }
