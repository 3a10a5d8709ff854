"""An example assay that counts pus cells in sputum. It is for teaching, and is not validated."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import PositiveInt
from skimage import filters, measure

from smearscope.assays.counting import count_objects
from smearscope.assays.plugin import Assay, ScanPlan
from smearscope.assays.rules import INADEQUATE, Assessment, Code, Measure, Review, Rules
from smearscope.frozen import Frozen
from smearscope.scans.manifest import Manifest

_NUCLEUS_UM2 = 12, 150
_MANY_IN_A_FIELD = 5


class PusCellSettings(Frozen):
    """The `[pus]` table of a protocol file."""

    fields: PositiveInt = 10


def find_nuclei(image: np.ndarray, um_per_px: float) -> Iterator[tuple[float, float, float]]:
    """Yield the x, y and score of each dark patch that has the size of a nucleus."""
    red = filters.gaussian(image[..., 0], 0.5 / um_per_px)  # the blue stain absorbs red light
    for patch in measure.regionprops(measure.label(red < 0.7 * np.median(red))):
        if _NUCLEUS_UM2[0] < patch.area * um_per_px**2 < _NUCLEUS_UM2[1]:
            yield patch.centroid[1], patch.centroid[0], patch.solidity


class PusCellAssessment(Assessment):
    cells_in_a_field: float


class PusCellRules(Rules[PusCellAssessment]):
    title = "Sputum smear for pus cells"
    test = Code("14328-9", "Leukocytes [Presence] in Sputum by Light microscopy")
    specimen = Code("SPT", "Sputum")
    stain = "Ziehl-Neelsen"
    noun = "pus cell", "pus cells"
    crop_um = 20
    assessment_type = PusCellAssessment
    report_section = Path(__file__).with_name("report.html")

    def assess(self, manifest: Manifest, review: Review) -> PusCellAssessment:
        if review.unfit or manifest.status != "complete":
            return PusCellAssessment(result=INADEQUATE, cells_in_a_field=0)
        density = round(review.total() / manifest.findings.standard_fields, 1)
        return PusCellAssessment(
            result="many" if density >= _MANY_IN_A_FIELD else "few",
            cells_in_a_field=density,
            undecided=review.undecided(),
            obstacle="Judge the doubtful objects first." if review.undecided() else None,
        )

    def wording(self, symbol: str, scale: str | None, assessment: PusCellAssessment) -> str:
        return "Inadequate smear" if symbol == INADEQUATE else f"{symbol.capitalize()} pus cells"

    def tally_line(self, assessment: PusCellAssessment) -> str:
        return f"{assessment.cells_in_a_field} pus cells in a field"

    def measures(self, assessment: PusCellAssessment) -> list[Measure]:
        return [Measure("PUS-CELLS", "Pus cells in a field", assessment.cells_in_a_field)]


class PusCellAssay(Assay):
    label = "Sputum: pus cells"
    settings = PusCellSettings
    rules = PusCellRules()

    def plan_scan(self, settings: PusCellSettings, fields: int | None) -> ScanPlan:
        return count_objects(find_nuclei, self.rules, fields or settings.fields)
