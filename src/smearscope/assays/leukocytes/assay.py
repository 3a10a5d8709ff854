"""The blood assay as a plug-in."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from smearscope.analysis.cells.classifier import CellClassifier, shipped_classifier
from smearscope.analysis.cells.retrained import classifier_in_use
from smearscope.assays.leukocytes.rules import LeukocyteRules
from smearscope.assays.leukocytes.settings import LeukocyteSettings
from smearscope.assays.plugin import Assay, ScanPlan
from smearscope.errors import InputError

if TYPE_CHECKING:
    from smearscope.drivers.rig import Rig
    from smearscope.scans.folder import ScanFolder


class LeukocyteAssay(Assay):
    label = "Blood: differential"
    rules = LeukocyteRules()
    settings = LeukocyteSettings
    simulated_smear = "blood"

    def plan_scan(self, settings: LeukocyteSettings, fields: int | None) -> ScanPlan:
        from smearscope.assays.leukocytes.reader import LeukocyteReader

        if fields:
            raise InputError(
                "A number of fields is for sputum. For blood, the protocol file sets the cells "
                "to count."
            )
        if (classifier := _classifier(settings.model)).model.tissue:
            raise InputError(f"{settings.model}: a model for fields of tissue, and not for cells")

        def start(rig: "Rig", frame_px: tuple[int, int], folder: "ScanFolder") -> LeukocyteReader:
            in_use = classifier if settings.model else classifier_in_use(folder.data)
            return LeukocyteReader(settings, in_use, rig, frame_px, folder)

        return ScanPlan(start, 3 * settings.cells, classifier.version)


@lru_cache(2)
def _classifier(model: Path | None) -> CellClassifier:
    return CellClassifier(model) if model else shipped_classifier()
