"""Define the records that the archive stores as JSON. Every later release must read them."""

from datetime import date, datetime
from typing import Any, Literal, Self

from pydantic import Field

from smearscope.assays.catalogue import DEFAULT_ASSAY, rules_of
from smearscope.assays.rules import (
    INADEQUATE,
    EarlierRead,
    EyeReading,
    Mark,
    Measure,
    Outcome,
    Rules,
)
from smearscope.frozen import Frozen
from smearscope.scans.manifest import Control
from smearscope.text import OptionalIdentifier, Remark, Words, identifier_key, search_key
from smearscope.translation.translator import ENGLISH, Translator, translator


class Specimen(Frozen):
    """The details of a specimen and of the patient who gave it."""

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
    age_years: int | None = Field(default=None, ge=0, le=120)  # if the date of birth is not known
    follow_up_month: int | None = Field(default=None, ge=1, le=36)  # of treatment
    sample_number: int | None = Field(default=None, ge=1, le=3)  # among those of one examination
    requester: Words = ""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, [self.family_name, self.given_name]))

    @property
    def has_patient(self) -> bool:
        return bool(self.patient_id or self.name)

    def same_patient(self, other: "Specimen") -> bool:
        """Say whether two specimens have one patient: by ID or, if neither has an ID, by name."""
        if self.patient_id or other.patient_id:
            return identifier_key(self.patient_id) == identifier_key(other.patient_id)
        return search_key(self.name) == search_key(other.name)

    def stored(self) -> dict[str, Any]:
        """Return the details that are filled in, as the archive's JSON."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def search_text(self, number: str) -> str:
        """Return the text in which a search looks, for the slide or specimen with this number."""
        words = number, self.patient_id, self.name, self.order_number, self.facility
        return search_key(" ".join(words))


class Details(Frozen):
    """What a slide is: whose specimen, of which stain lot, and whether it is a control."""

    specimen: Specimen = Specimen()
    lot: str | None = None
    control: Control | None = None
    reading: EyeReading | None = None  # if it was read by eye


class Signature(Outcome):
    """A signed result: all that a report or a message says, and all that it was decided from."""

    scan_id: str
    slide_id: str
    assay: str = DEFAULT_ASSAY  # the only one that release 0.2.0 had
    revision: int
    amendment: str | None  # why the revision before was replaced
    signed_at: datetime
    signer: str
    laboratory: str
    comment: str
    specimen: Specimen
    lot: str | None
    control: Control | None
    marks: dict[int, Mark]
    # Releases up to 0.3.0 did not store these four.
    reading: EyeReading | None = None
    unfit: bool | None = None
    earlier: EarlierRead | None = None
    manifest_sha256: str | None = None
    scanned_at: datetime
    standard_field_mm2: float
    flags: tuple[str, ...]
    simulated: bool
    model: str
    software: str

    @classmethod
    def from_stored(cls, record: object) -> Self:
        """Open a signature, with the figures of its own assay."""
        signed = super().from_stored(record)
        return signed.model_copy(update=dict(stored_outcome(signed.rules, signed.outcome)))

    @property
    def rules(self) -> Rules:
        return rules_of(self.assay)

    @property
    def outcome(self) -> Outcome:
        return Outcome(**{name: getattr(self, name) for name in Outcome.model_fields})

    @property
    def is_conclusive(self) -> bool:
        """Whether this is a real result, and not "inadequate" or "not graded"."""
        return self.rules.is_conclusive(self.assessment)

    @property
    def measures(self) -> list[Measure]:
        """The figures that the report and the messages give."""
        return [] if self.assessment.result == INADEQUATE else self.rules.measures(self.assessment)

    @property
    def result_code(self) -> str:
        return " ".join(filter(None, [self.scale, self.symbol]))

    @property
    def notes(self) -> list[str]:
        """The lines that are sent with the result."""
        return self.translated_notes(translator(ENGLISH))

    def translated_notes(self, _: Translator) -> list[str]:
        """Return the lines that are printed under the result. What people typed stays as it is."""
        return [
            text
            for text in (
                self.simulated and _("Simulated microscope. This is not a patient's result."),
                self.reading and _("Read by eye, by {0}.").format(self.reading.reader),
                self.amendment and _("Amended: {0}").format(self.amendment),
                self.comment,
                *map(_, self.flags),
            )
            if text
        ]

    def corrects_identity_of(self, earlier: "Signature") -> bool:
        """Say whether an earlier revision was filed under a patient or an order that is wrong."""
        pairs = (
            (getattr(earlier.specimen, name), getattr(self.specimen, name))
            for name in ("patient_id", "order_number")
        )
        return bool(self.control) or any(
            old and identifier_key(old) != identifier_key(new) for old, new in pairs
        )


def stored_outcome(rules: Rules, outcome: Outcome) -> Outcome:
    """Return a stored outcome with its assay's figures, and with words if it was stored without."""
    assessment = rules.assessment_type.model_validate(dict(outcome.assessment))
    if outcome.wording:
        return outcome.model_copy(update={"assessment": assessment})
    return rules.worded(assessment, outcome.symbol, outcome.scale)
