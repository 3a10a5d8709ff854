"""The blood assay as a plug-in."""

from functools import lru_cache, partial
from pathlib import Path

from smearscope.analysis.cells.classifier import CellClassifier, shipped_classifier
from smearscope.assays.leukocytes.rules import LeukocyteRules
from smearscope.assays.leukocytes.settings import LeukocyteSettings
from smearscope.assays.plugin import Assay, ScanPlan
from smearscope.errors import InputError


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
        start = partial(LeukocyteReader, settings, classifier)
        return ScanPlan(start, 3 * settings.cells, classifier.version)


@lru_cache(2)
def _classifier(model: Path | None) -> CellClassifier:
    return CellClassifier(model) if model else shipped_classifier()
