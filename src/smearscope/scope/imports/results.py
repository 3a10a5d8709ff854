"""What was read, as a finished scan folder."""

from collections import Counter
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import smearscope
from smearscope.analysis import overlay
from smearscope.analysis.images import read_rgb
from smearscope.analysis.sections.section import shortfall
from smearscope.scope.assays.afb import conclusion
from smearscope.scope.assays.afb.ledger import MOST_CROPS
from smearscope.scope.assays.review import Rules
from smearscope.scope.assays.tissue.rules import count_words
from smearscope.scope.imports.sources import Job, Read
from smearscope.scope.reports.html import write_report
from smearscope.scope.storage.folder import field_image
from smearscope.scope.storage.manifest import Findings, Manifest, ObjectRecord


def finish(
    job: Job, read: Read, record: dict[str, Any], images: Path, ending: str | None = None
) -> Manifest:
    """`record` is the manifest but for the result. `ending` says why the scan had broken off."""
    objects = _with_crops(job, read, images, record["um_per_px"])
    goal = record["protocol"]["fields"] or record["protocol"]["afb"]["fields_for_negative"]
    findings = conclusion.conclude(
        read.fields, objects, Counter(), goal, job.standard_field_mm2, job.examiner.version
    )
    if record["assay"] == "tissue":
        findings = _as_tissue(findings, read)
    if ending:
        findings = findings.model_copy(update={"grade": None, "reason": ending})
    result = {
        "scan_id": job.folder.scan_id,
        "status": record["status"] if ending else "inadequate" if findings.reason else "complete",
        "finished_at": datetime.now(UTC),
        "software": smearscope.__version__,
        "findings": findings,
    }
    manifest = Manifest.model_validate(record | result)
    write_report(manifest, job.folder.path, images)
    job.folder.finish(manifest)
    return manifest


def _as_tissue(findings: Findings, read: Read) -> Findings:
    reason, afb = shortfall(read.areas_mm2), findings.afb_count
    area_mm2 = findings.standard_fields * findings.standard_field_mm2
    changes = {"grade": None, "scale": "", "advice": (), "reason": None}
    if reason or not area_mm2:
        changes["reason"] = (reason or "No tissue was found.") + f" {afb} AFB seen." * bool(afb)
    else:
        changes["headline"] = count_words(afb, area_mm2)
    return findings.model_copy(update=changes)


def _with_crops(job: Job, read: Read, images: Path, um_per_px: float) -> list[ObjectRecord]:
    """Of the best objects, cut from the stored fields."""
    objects, pixels = list(read.objects), lru_cache(1)(read_rgb)
    standing = [index for index, each in enumerate(objects) if each.state != "rejected"]
    for index in sorted(sorted(standing, key=lambda index: -objects[index].score)[:MOST_CROPS]):
        each = objects[index]
        field = pixels(images / field_image(each.field))
        crop = overlay.crop(field, each.x_px, each.y_px, round(Rules.crop_um / um_per_px))
        name = job.folder.save_image(f"crops/{index:06}.png", crop)
        objects[index] = each.model_copy(update={"crop": name})
    return objects
