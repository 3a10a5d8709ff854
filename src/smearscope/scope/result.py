"""Summarises a finished scan for commands and for the daemon."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from smearscope.assays.catalogue import rules_of
from smearscope.scans.folder import REPORT
from smearscope.scans.manifest import Manifest


@dataclass(frozen=True)
class Result:
    """A finished scan and its folder."""

    manifest: Manifest
    folder: Path

    def summary(self) -> dict[str, Any]:
        """Return the scan as `--json` prints it."""
        findings, rules = self.manifest.findings, rules_of(self.manifest.assay)
        own = {"slide_id", "scan_id", "status", "started_at", "rig_time_s", "simulated"}
        own |= {"flags", "held", "batch_id", "slot", "assay", "reanalysis_of"}
        return {
            **self.manifest.model_dump(mode="json", include=own),
            **findings.model_dump(mode="json", exclude={"fields", "objects", "screen"}),
            "screened_mm2": findings.screen.screened_mm2 if findings.screen else 0.0,
            **rules.figures(findings),
            "is_positive": rules.pathogen_load(findings) != "none",
            "doubtful_objects": sum(each.state == "doubtful" for each in findings.objects),
            "continues": self.manifest.order and self.manifest.order.continues,
            "provisional": True,
            "folder": str(self.folder),
            "report": str(self.folder / REPORT),
            "fields": [
                field.model_dump(include={"x_um", "y_um", "z_um"})
                for field in findings.fields
                if field.standard_fields
            ],
        }
