"""What the scan loop needs from an assay."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from smearscope.analysis.smear_map import SmearMap
from smearscope.drivers.microscope import Frame
from smearscope.scope.acquisition.autofocus import Autofocus, Miss
from smearscope.scope.acquisition.operator import Operator
from smearscope.scope.storage.folder import field_image
from smearscope.scope.storage.manifest import FieldRecord, Findings


class Assay(Protocol):
    """One instance reads one slide."""

    def spot(self, tile: np.ndarray, um_per_px: float) -> np.ndarray:
        """Places to mark on the map, as x and y in a pilot tile. Runs on a worker thread."""

    def targets(self, smear_map: SmearMap) -> Iterator[np.ndarray]:
        """Runs of stage positions, best first."""

    def analyse(self, field: Frame) -> None:
        """Take in a focused field. Runs on a worker thread while the stage moves on."""

    def missed(self, why: Miss) -> None:
        """A target gave no focused field."""

    def visits_wanted(self) -> int:
        """How many more targets to visit before asking again. All fields have been analysed."""

    def progress(self) -> tuple[float, float, str]:
        """Done, total and a note. Fields may be in analysis meanwhile."""

    def revisit(self, autofocus: Autofocus, operator: Operator) -> None:
        """A last use of the microscope, once reading has ended."""

    def conclude(self) -> Findings: ...


def field_record(frame: Frame) -> FieldRecord:
    """Before any analysis."""
    place = {key: getattr(frame, key) for key in ("number", "x_um", "y_um", "z_um")}
    return FieldRecord(**place, image=field_image(frame.number), standard_fields=0)
