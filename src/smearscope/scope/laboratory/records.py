"""What the archive stores as JSON. A later release must still read all of it."""

from datetime import date, datetime
from typing import Literal, Self

from smearscope.frozen import Frozen
from smearscope.scope.assays import review
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.storage.manifest import Control
from smearscope.text import OptionalIdentifier, Remark, Words, identifier_key


class Specimen(Frozen):
    patient_id: OptionalIdentifier = ""
    family_name: Words = ""
    given_name: Words = ""
    birth_date: date | None = None
    sex: Literal["female", "male", "other"] | None = None
    facility: Words = ""
    order_number: OptionalIdentifier = ""
    collected_on: date | None = None
    purpose: Literal["diagnosis", "follow-up"] | None = None
    appearance: Literal["mucopurulent", "blood-stained", "salivary"] | None = None
    remarks: Remark = ""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.family_name, self.given_name]))

    @property
    def has_patient(self) -> bool:
        return bool(self.patient_id or self.name)


class Details(Frozen):
    """What a slide is: whose specimen, of which stain lot, and whether it is a control."""

    specimen: Specimen = Specimen()
    lot: str | None = None
    control: Control | None = None


class Signature(Frozen):
    """A signed result: all that a report or a message says, and all that it was decided from."""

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
    wording: str = ""
    tally: str = ""
    comment: str
    specimen: Specimen
    lot: str | None
    control: Control | None
    marks: dict[int, review.Mark]
    # Releases up to 0.3.0 did not store these three.
    unfit: bool | None = None
    earlier: review.EarlierRead | None = None
    manifest_sha256: str | None = None
    scanned_at: datetime
    standard_field_mm2: float
    flags: tuple[str, ...]
    simulated: bool
    model: str
    software: str

    @classmethod
    def from_stored(cls, record: object) -> Self:
        """Open a signature. One from before its words were stored is given them now."""
        if (signed := super().from_stored(record)).wording:
            return signed
        wording = signed.rules.wording(signed.symbol, signed.scale, signed.standing)
        return signed.model_copy(
            update={"wording": wording, "tally": signed.rules.tally_line(signed.standing)}
        )

    @property
    def rules(self) -> review.Rules:
        return rules_of(self.assay)

    @property
    def outcome(self) -> review.Outcome:
        return review.Outcome(**{name: getattr(self, name) for name in review.Outcome.model_fields})

    @property
    def measures(self) -> list[review.Measure]:
        return self.rules.measures(self.standing) if self.standing.conclusive else []

    @property
    def interpretation(self) -> Literal["positive", "negative", "indeterminate"] | None:
        """How a laboratory system is to take the result. A differential count has no such sense."""
        if self.symbol in ("doubtful", "inadequate"):
            return "indeterminate"
        if self.standing.result in review.POSITIVE:
            return "positive"
        return "negative" if self.standing.result in review.NEGATIVE else None

    @property
    def result_code(self) -> str:
        return " ".join(filter(None, [self.scale, self.symbol]))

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

    def disowns(self, earlier: "Signature") -> bool:
        """Say whether an earlier revision was filed under a patient or an order that is wrong."""
        pairs = (
            (getattr(earlier.specimen, name), getattr(self.specimen, name))
            for name in ("patient_id", "order_number")
        )
        return bool(self.control) or any(
            old and identifier_key(old) != identifier_key(new) for old, new in pairs
        )
