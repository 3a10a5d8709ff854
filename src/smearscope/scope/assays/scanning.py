"""The assay that a protocol asks for, with its model."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.methods import Method
from smearscope.analysis.cells.classifier import CellClassifier, shipped_classifier
from smearscope.drivers.rig import Rig
from smearscope.errors import InputError
from smearscope.scope.acquisition.assay import Assay
from smearscope.scope.assays.afb.assay import AfbAssay
from smearscope.scope.assays.leukocytes.assay import LeukocyteAssay
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.storage.folder import ScanFolder


class Prepared(Protocol):
    def __call__(self, rig: Rig, frame_px: tuple[int, int], folder: ScanFolder) -> Assay: ...


def prepare(protocol: ScanProtocol, fields: int | None = None) -> tuple[Prepared, str]:
    """What starts the assay on a slide, and its model's version. Refuses a bad model at once."""
    if protocol.assay == "afb":
        detector = _detector(protocol.afb.model, protocol.afb.method)
        return partial(AfbAssay, protocol.afb, detector, fields=fields), detector.version
    if fields:
        raise InputError(
            "A number of fields is for sputum. For blood, the protocol file sets the cells "
            "to count."
        )
    classifier = _classifier(protocol.leukocytes.model)
    if classifier.model.tissue:
        raise InputError(
            f"{protocol.leukocytes.model}: a model for fields of tissue, and not for cells"
        )
    return partial(LeukocyteAssay, protocol.leukocytes, classifier), classifier.version


@lru_cache(2)
def _detector(model: Path | None, method: Method | None) -> Detector:
    return Detector(model, method=method)


@lru_cache(2)
def _classifier(model: Path | None) -> CellClassifier:
    return CellClassifier(model) if model else shipped_classifier()
