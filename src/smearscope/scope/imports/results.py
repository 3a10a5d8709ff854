"""Stores analysed images as a finished scan folder."""

from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from smearscope.analysis import overlay
from smearscope.analysis.images import read_rgb
from smearscope.assays.catalogue import image_assay, rules_of, with_figures
from smearscope.scans.folder import MOST_CROPS, field_image
from smearscope.scans.manifest import Manifest, ObjectRecord
from smearscope.scope.imports.sources import AnalysedFields, AnalysisJob
from smearscope.scope.report.html import write_report
from smearscope.version import VERSION


def finish(
    job: AnalysisJob,
    read: AnalysedFields,
    record: dict[str, Any],
    images: Path,
    early_stop: str | None = None,
) -> Manifest:
    """Conclude the analysis, and write the report and the manifest.

    `record` holds the manifest's keys other than the result. `early_stop` says why the original
    scan broke off, if it did.
    """
    objects, name = _with_crops(job, read, images, record), record["assay"]
    findings = image_assay(name).conclude_images(
        record["protocol"], read.fields, objects, read.areas_mm2, job.examiner.version
    )
    if early_stop:
        findings = findings.model_copy(update={"grade": None, "reason": early_stop})
    result = {
        "scan_id": job.folder.scan_id,
        "status": record["status"]
        if early_stop
        else "inadequate"
        if findings.reason
        else "complete",
        "finished_at": datetime.now(UTC),
        "software": VERSION,
        "findings": with_figures(name, findings),
    }
    manifest = Manifest.model_validate(record | result)
    write_report(manifest, job.folder.path, images)
    job.folder.finish(manifest)
    return manifest


def _with_crops(
    job: AnalysisJob, read: AnalysedFields, images: Path, record: dict[str, Any]
) -> list[ObjectRecord]:
    """Return the objects, with crops of the best ones cut from the stored fields."""
    objects, pixels = list(read.objects), lru_cache(1)(read_rgb)
    side_px = round(rules_of(record["assay"]).crop_um / record["um_per_px"])
    shown = [index for index, each in enumerate(objects) if each.state != "rejected"]
    for index in sorted(sorted(shown, key=lambda index: -objects[index].score)[:MOST_CROPS]):
        each = objects[index]
        field = pixels(images / field_image(each.field))
        crop = overlay.crop(field, each.x_px, each.y_px, side_px)
        name = job.folder.save_crop(index, crop)
        objects[index] = each.model_copy(update={"crop": name})
    return objects
