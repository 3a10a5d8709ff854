"""The whole job for one slide: scan it, store it and report it."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import smearscope
from smearscope.analysis.bacilli.detector import Detector
from smearscope.drivers.microscope import Microscope
from smearscope.scope.acquisition.operator import Operator
from smearscope.scope.acquisition.pilot import tile_centres
from smearscope.scope.acquisition.scan import Scan
from smearscope.scope.assays.afb.assay import AfbAssay
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.reports.html import write_report
from smearscope.scope.storage.folder import REPORT, ScanFolder
from smearscope.scope.storage.manifest import Manifest
from smearscope.scope.storage.slides import OilRecord


@dataclass(frozen=True)
class Request:
    slide_id: str
    protocol: ScanProtocol
    fields: int | None = None  # read this many standard fields, with no early stop
    oiled: bool | None = None  # overrules what the data folder records for this ID


@dataclass(frozen=True)
class Result:
    manifest: Manifest
    folder: Path

    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        findings = self.manifest.findings
        own = {"slide_id", "scan_id", "status", "started_at", "rig_time_s", "simulated"}
        return {
            **self.manifest.model_dump(mode="json", include=own),
            **findings.model_dump(mode="json", exclude={"fields", "objects"}),
            "doubtful_objects": sum(each.state == "doubtful" for each in findings.objects),
            "provisional": True,
            "folder": str(self.folder),
            "report": str(self.folder / REPORT),
            "fields": [
                field.model_dump(include={"x_um", "y_um", "z_um"})
                for field in findings.fields
                if field.standard_fields
            ],
        }


def read_slide(
    microscope: Microscope, detector: Detector, request: Request, data: Path, operator: Operator
) -> Result:
    """A scan that fails, or is cancelled, is stored and reported like any other."""
    protocol, rig = request.protocol, microscope.rig
    tile_centres(microscope, protocol.survey)  # refuses an impossible search area up front
    started_at, folder, oil = datetime.now(UTC), ScanFolder(data), OilRecord(data, request.slide_id)
    if request.oiled is not None:
        oil.set(request.oiled)
    assay = AfbAssay(protocol.afb, detector, microscope, folder, request.fields)
    outcome = Scan(
        microscope, assay, folder, oil, operator, protocol.survey, protocol.autofocus
    ).run()
    manifest = Manifest(
        scan_id=folder.scan_id,
        slide_id=request.slide_id,
        assay=assay.name,
        status=outcome.status,
        started_at=started_at,
        finished_at=datetime.now(UTC),
        rig_time_s=round(outcome.rig_time_s, 2),
        simulated=rig.devices.config is None,
        software=smearscope.__version__,
        rig=rig.model_dump(mode="json"),
        protocol=protocol.model_dump(mode="json") | {"fields": request.fields},
        frame_px=microscope.frame_px,
        um_per_px=rig.objectives.detail.um_per_px,
        map=outcome.map,
        findings=outcome.findings,
    )
    try:
        write_report(manifest, folder.path)
    finally:
        folder.finish(manifest)
    return Result(manifest, folder.path.resolve())
