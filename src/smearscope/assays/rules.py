"""An assay's review rules: all that the laboratory needs to know of it once a scan is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, SerializeAsAny, model_validator

from smearscope.frozen import Frozen
from smearscope.scans.manifest import Control, Findings, Manifest, State

INADEQUATE = "inadequate"  # the result of any assay on a slide that supports none
Verdict = Literal["accepted", "rejected"]
Interpretation = Literal["positive", "negative", "indeterminate", "abnormal"]
PathogenLoad = Literal["none", "scanty", "moderate", "heavy"]


class Mark(Frozen):
    """A person's verdict. One that has a place is on an object that they added."""

    verdict: Verdict
    label: str | None = None  # where the assay has classes
    field: int | None = None
    x_px: float | None = None
    y_px: float | None = None


@dataclass(frozen=True, slots=True)
class ReviewedObject:
    """An object as the machine saw it, with a person's verdict if it has one."""

    number: int
    field: int
    x_px: float
    y_px: float
    count: int  # over 1 for a clump
    graded: bool  # it lies in the area read
    machine: State | None  # None for an object that a person added
    verdict: Verdict | None
    score: float | None = None
    note: str | None = None
    planes: int = 0  # of its second look
    kind: str | None = None  # as the machine saw it
    label: str | None = None  # as a person did

    @property
    def counts(self) -> bool:
        """Whether it is accepted. A person's verdict overrides the machine's."""
        return (self.verdict or self.machine) == "accepted"

    @property
    def undecided(self) -> bool:
        """Whether it is doubtful, and nobody has judged it."""
        return self.machine == "doubtful" and not self.verdict


class EarlierRead(Frozen):
    """The counts of the earlier reads that a scan continues, as they are now reviewed."""

    counted: int = 0  # accepted, by the machine or by a person
    confirmed: int = 0  # accepted by a person
    unjudged: int = 0  # accepted or doubtful objects that no person has judged


class EyeReading(Frozen):
    """A grade that a person read at an ordinary microscope, on the WHO/IUATLD scale."""

    grade: Literal["negative", "scanty", "1+", "2+", "3+"]
    afb_count: int | None = Field(default=None, ge=1, le=9)  # in 100 fields
    reader: str = ""  # the full name of whoever entered it, which the station fills in

    @model_validator(mode="after")
    def _only_a_scanty_has_a_count(self) -> Self:
        if (self.grade == "scanty") != (self.afb_count is not None):
            raise ValueError("give the number of AFB for a scanty, and for no other grade")
        return self


class Review(NamedTuple):
    """All that decides a result, besides the scan itself."""

    objects: Sequence[ReviewedObject]
    earlier: EarlierRead = EarlierRead()
    unfit: bool = False  # the reviewer finds that the slide or its stain supports no result
    reading: EyeReading | None = None  # of a slide that was read by eye

    def counted_objects(self) -> list[ReviewedObject]:
        """Return the objects that count. On an unfit slide the machine's word is not enough."""
        return [each for each in self.objects if each.counts and (each.verdict or not self.unfit)]

    def total(self) -> int:
        """Return the number that counts, with each clump as the number in it."""
        return sum(each.count for each in self.counted_objects())

    def confirmed(self) -> int:
        """Return the number that a person has accepted."""
        return sum(each.count for each in self.objects if each.verdict == "accepted")

    def undecided(self) -> int:
        return sum(each.undecided for each in self.objects)


class Assessment(Frozen):
    """A scan's result as it has been reviewed. An assay adds its own figures in a subclass."""

    model_config = ConfigDict(extra="allow")

    result: str
    confirmed: int = 0  # what a person has accepted
    undecided: int = 0  # doubtful objects that nobody has judged
    obstacle: str | None = None  # what must be done before it can be signed
    remark: str | None = None  # why the review has left no grade
    fields_needed: int | None = None  # if reading so many would give a grade


class Outcome(Frozen):
    """A result with its words. Pages, signatures, reports and messages all show one of these."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    # Stored signatures and the HTTP API call it "standing".
    assessment: Annotated[SerializeAsAny[Assessment], Field(alias="standing")]
    symbol: str
    scale: str | None
    wording: str = ""
    tally: str = ""
    interpretation: Interpretation | None = None


class Code(NamedTuple):
    """A code of a medical terminology, with its name."""

    code: str
    name: str


class Measure(NamedTuple):
    """One figure of a result, for the report and the messages."""

    code: str
    name: str
    value: float
    unit: str = ""  # UCUM
    is_abnormal: bool = False


OwnAssessment = TypeVar("OwnAssessment", bound=Assessment)


class Rules(Generic[OwnAssessment]):
    """An assay's review rules.

    A subclass has no state, and must give the first five values and the first three methods.
    """

    title: ClassVar[str]  # of its reports
    test: ClassVar[Code]  # LOINC
    specimen: ClassVar[Code]  # HL7 table 0487
    stain: ClassVar[str]
    noun: ClassVar[tuple[str, str]]  # for one of its objects, and for several
    department: ClassVar[Code] = Code("MB", "Microbiology")  # HL7 table 0074
    caveat: ClassVar[str] = ""  # for the foot of its reports
    crop_um: ClassVar[float] = 11  # the width of an object's picture
    assessment_type: ClassVar[type[Assessment]] = Assessment
    report_section: ClassVar[Path | None] = None  # a Jinja template that extends "report.html"
    positive_results: ClassVar[tuple[str, ...]] = ()
    negative_results: ClassVar[tuple[str, ...]] = ()
    inconclusive_results: ClassVar[tuple[str, ...]] = (INADEQUATE,)
    has_controls: ClassVar[bool] = False  # and so has stain lots, rechecks and weekly figures
    atlas_kind: ClassVar[Literal["bacillus", "cell"] | None] = None

    def assess(self, manifest: Manifest, review: Review) -> OwnAssessment:
        """Decide the result of a scan as it has been reviewed."""
        raise NotImplementedError

    def wording(self, symbol: str, scale: str | None, assessment: OwnAssessment) -> str:
        """Return the result as a report's headline."""
        raise NotImplementedError

    def tally_line(self, assessment: OwnAssessment) -> str:
        """Return the figures behind the result, in a line."""
        raise NotImplementedError

    def on_scale(self, assessment: OwnAssessment, preferred: str) -> tuple[str, str | None]:
        """Return the result's symbol, and its scale's name if it is a grade.

        `preferred` is the scale that the laboratory has chosen, which an assay may not have.
        """
        return assessment.result, None

    def measures(self, assessment: OwnAssessment) -> list[Measure]:
        """Return the figures for the report and the messages of a result that is not inadequate."""
        return []

    def interpretation(self, symbol: str, result: str) -> Interpretation | None:
        """Say how a laboratory system is to take a result, if it is positive or negative at all."""
        if result in self.positive_results:
            return "positive"
        if result in self.negative_results:
            return "negative"
        return "indeterminate" if result == INADEQUATE else None

    def control_passes(self, control: Control, result: str | None) -> bool:
        """Say whether a control slide with this result passes."""
        return result in (self.positive_results if control == "positive" else self.negative_results)

    def figures(self, findings: Findings) -> dict[str, Any]:
        """Return the assay's own keys of a scan's JSON. A `tally` is shown beside a grade."""
        return {}

    def pathogen_load(self, findings: Findings) -> PathogenLoad:
        """Say how much the machine saw of what the objective's oil could carry to another slide."""
        return "none"

    def is_conclusive(self, assessment: Assessment) -> bool:
        return assessment.result not in self.inconclusive_results

    def outcome(self, assessment: OwnAssessment, preferred_scale: str) -> Outcome:
        """Return a result in words, on the preferred scale if the assay has that one."""
        return self.worded(assessment, *self.on_scale(assessment, preferred_scale))

    def worded(self, assessment: OwnAssessment, symbol: str, scale: str | None) -> Outcome:
        return Outcome(
            assessment=assessment,
            symbol=symbol,
            scale=scale,
            wording=self.wording(symbol, scale, assessment),
            tally=self.tally_line(assessment),
            interpretation=self.interpretation(symbol, assessment.result),
        )


def machine_objects(manifest: Manifest) -> list[ReviewedObject]:
    """Return a scan's objects as the machine left them."""
    return [
        ReviewedObject(
            *(number, each.field, each.x_px, each.y_px, each.count, each.graded, each.state, None),
            score=each.score,
            note=each.note,
            planes=len(each.stack),
            kind=each.kind,
        )
        for number, each in enumerate(manifest.findings.objects)
    ]


def with_verdicts(
    manifest: Manifest, found: Sequence[ReviewedObject], marks: Mapping[int, Mark]
) -> list[ReviewedObject]:
    """Return the machine's objects with a person's verdicts and additions, in numerical order."""
    objects = list(found)
    read = {field.number for field in manifest.findings.fields if field.standard_fields}
    for number, mark in sorted(marks.items()):
        if mark.field is None:
            objects[number] = replace(objects[number], verdict=mark.verdict, label=mark.label)
        else:
            place = mark.field, mark.x_px or 0, mark.y_px or 0
            objects.append(
                ReviewedObject(number, *place, 1, mark.field in read, None, mark.verdict)
            )
    return objects
