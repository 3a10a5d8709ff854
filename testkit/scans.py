"""Makes scan folders with chosen contents, without a microscope."""

import uuid
from datetime import UTC, datetime
from functools import cache

import numpy as np

from smearscope.analysis.images import encode
from smearscope.assays.afb import grading
from smearscope.scans.manifest import FieldRecord, Findings, Manifest, ObjectRecord
from smearscope.scope.protocol import load_protocol


def make_manifest(
    slide_id="S-1", accepted=0, doubtful=0, fields=300, fault=None, outside=0, area=1, **changes
):
    """Return the manifest of a sputum scan with these numbers of objects and fields.

    Accepted objects are numbered first, and `outside` of them lie outside the area read. `area` is
    that of each field, in standard fields. `changes` are keys of the manifest.
    """
    states = ["accepted"] * accepted + ["doubtful"] * doubtful
    objects = [
        ObjectRecord(
            field=n % fields + 1,
            x_px=(x := 40 + n // fields * 9 % 560),
            y_px=(y := 40 + n * 37 % 360),
            box_px=(x - 8, y - 8, x + 8, y + 8),
            x_um=0,
            y_um=0,
            kind="single",
            count=1,
            score=(0.9 if state == "accepted" else 0.4) - n * 1e-5,
            state=state,
            graded=n >= outside,
        )
        for n, state in enumerate(states)
    ]
    read = [
        FieldRecord(
            number=n + 1,
            x_um=200 * (n % 20),
            y_um=130 * (n // 20),
            z_um=0,
            image="fields/all.jpg",
            standard_fields=area,
            fault=fault,
        )
        for n in range(fields)
    ]
    grade = grading.grade(grading.Tally(fields * area, accepted - outside, outside), 300)
    status = changes.pop("status", "complete" if grade else "inadequate")
    findings = Findings(
        grade=grade if status == "complete" else None,
        scale=grading.SCALE,
        afb_count=accepted,
        standard_fields=fields * area,
        standard_field_mm2=0.02,
        model="0" * 12,
        fields=read,
        objects=objects,
    )
    usual = {
        "scan_id": str(uuid.uuid4()),
        "started_at": datetime.now(UTC),
        "finished_at": datetime.now(UTC),
        "assay": "afb",
        "rig_time_s": 0,
        "simulated": True,
        "software": "test",
        "rig": {"slide": {"search_area_um": [0, 0, 4000, 2000]}},
        "protocol": load_protocol().model_dump(mode="json") | {"fields": None},
        "frame_px": (640, 448),
        "um_per_px": 0.186,
        "map": None,
    }
    return Manifest(**usual | changes, slide_id=slide_id, status=status, findings=findings)


@cache
def _field_jpeg():
    return encode(np.random.default_rng(0).integers(150, 220, (448, 640, 3), np.uint8), ".jpg")


def make_scan(data, *arguments, **options):
    """Write a scan's folder from `make_manifest`'s arguments, and return the folder."""
    manifest = make_manifest(*arguments, **options)
    draft = data / "scans" / f"{manifest.scan_id}.making"
    (draft / "fields").mkdir(parents=True)
    (draft / "fields" / "all.jpg").write_bytes(_field_jpeg())
    (draft / "manifest.json").write_text(manifest.model_dump_json(), "utf-8")
    return draft.rename(draft.with_suffix(""))
