"""What the archive stores as JSON. A later release must still read all of it."""

from datetime import date, datetime
from typing import Literal

from smearscope.frozen import Frozen
from smearscope.scope.assays import review
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.laboratory.desk import Remark, Words
from smearscope.scope.storage.manifest import Control


class Specimen(Frozen):
    patient_id: Words = ""
    family_name: Words = ""
    given_name: Words = ""
    birth_date: date | None = None
    sex: Literal["female", "male", "other"] | None = None
    facility: Words = ""
    order_number: Words = ""
    collected_on: date | None = None
    purpose: Literal["diagnosis", "follow-up"] | None = None
    appearance: Literal["mucopurulent", "blood-stained", "salivary"] | None = None
    remarks: Remark = ""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.family_name, self.given_name]))


class Signature(Frozen):
    """Everything that a report or a message says, as it stood at signing."""

    scan_id: str
    slide_id: str
    assay: str = "afb"
    revision: int
    amendment: str | None  # why the revision before was replaced
    signed_at: datetime
    signer: str
    laboratory: str
    standing: review.Standing
    symbol: str
    scale: str | None
    comment: str
    specimen: Specimen
    lot: str | None
    control: Control | None
    marks: dict[int, review.Mark]
    scanned_at: datetime
    standard_field_mm2: float
    flags: tuple[str, ...]
    simulated: bool
    model: str
    software: str

    @property
    def rules(self) -> review.Rules:
        return rules_of(self.assay)

    @property
    def measures(self) -> list[review.Measure]:
        return self.rules.measures(self.standing) if self.standing.conclusive else []

    @property
    def wording(self) -> str:
        return self.rules.wording(self.symbol, self.scale, self.standing)

    @property
    def notes(self) -> list[str]:
        return [
            text
            for text in (
                self.simulated and "Simulated microscope. This is not a patient's result.",
                self.amendment and f"Amended: {self.amendment}",
                self.comment,
                *self.flags,
            )
            if text
        ]
