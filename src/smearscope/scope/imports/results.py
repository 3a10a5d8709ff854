"""Stores analysed images as a finished scan folder."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from smearscope.analysis import overlay
from smearscope.analysis.images import read_rgb
from smearscope.assays.catalogue import image_assay, rules_of, with_figures
from smearscope.scans.folder import MOST_CROPS, ScanFolder, field_image
from smearscope.scans.manifest import Manifest, ObjectRecord
from smearscope.scope.imports.sources import AnalysedFields
from smearscope.scope.report.html import write_report
from smearscope.version import VERSION


def finish(
    folder: ScanFolder,
    model: str,
    read: AnalysedFields,
    record: dict[str, Any],
    images: Path,
    early_stop: str | None = None,
) -> Manifest:
    """Cut the crops, conclude the analysis, and write the report and the manifest."""
    read = replace(read, objects=_with_crops(folder, read, images, record))
    manifest = conclude(folder, model, read, record, early_stop)
    write_report(manifest, folder.path, images)
    folder.finish(manifest)
    return manifest


def conclude(
    folder: ScanFolder,
    model: str,
    read: AnalysedFields,
    record: dict[str, Any],
    early_stop: str | None = None,
) -> Manifest:
    """Return the manifest of an analysis by the model of this version.

    `record` holds the manifest's keys other than the result. `early_stop` says why the original
    scan broke off, if it did.
    """
    assay = image_assay(name := record["assay"])
    findings = assay.conclude_images(
        record["protocol"], read.fields, read.objects, read.areas_mm2, model
    )
    is_spoilt = any(each.fault not in (None, "out of focus") for each in read.fields)
    if early_stop:
        findings = findings.model_copy(update={"grade": None, "reason": early_stop})
    elif record.get("by_hand") and findings.reason and not (findings.advice and is_spoilt):
        wanted = assay.fields_wanted(record["protocol"], read.fields, read.objects)
        more = " Read more of this slide, and add it on the station's By hand page."
        reason = findings.reason + more * (findings.standard_fields < wanted)
        findings = findings.model_copy(update={"reason": reason})
    result = {
        "scan_id": folder.scan_id,
        "status": record["status"]
        if early_stop
        else "inadequate"
        if findings.reason
        else "complete",
        "finished_at": datetime.now(UTC),
        "software": VERSION,
        "findings": with_figures(name, findings),
    }
    return Manifest.model_validate(record | result)


def _with_crops(
    folder: ScanFolder, read: AnalysedFields, images: Path, record: dict[str, Any]
) -> list[ObjectRecord]:
    """Return the objects, with crops of the best ones cut from the stored fields."""
    objects, pixels = list(read.objects), lru_cache(1)(read_rgb)
    side_px = round(rules_of(record["assay"]).crop_um / record["um_per_px"])
    shown = [index for index, each in enumerate(objects) if each.state != "rejected"]
    for index in sorted(sorted(shown, key=lambda index: -objects[index].score)[:MOST_CROPS]):
        each = objects[index]
        field = pixels(images / field_image(each.field))
        crop = overlay.crop(field, each.x_px, each.y_px, side_px)
        name = folder.save_crop(index, crop)
        objects[index] = each.model_copy(update={"crop": name})
    return objects
