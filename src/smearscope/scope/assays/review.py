"""What the archive, the station and the reports need from an assay once a scan is stored."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from smearscope.frozen import Frozen
from smearscope.scope.storage.manifest import Manifest, State

Verdict = Literal["accepted", "rejected"]
Result = Literal[
    "negative", "scanty", "1+", "2+", "3+", "AFB seen, not graded",
    "AFB in tissue", "no AFB in tissue", "differential", "inadequate",
]  # fmt: skip
POSITIVE: tuple[Result, ...] = ("scanty", "1+", "2+", "3+", "AFB seen, not graded", "AFB in tissue")
NEGATIVE: tuple[Result, ...] = ("negative", "no AFB in tissue")


class Mark(Frozen):
    """A person's verdict. One with a place is on an object that they added."""

    verdict: Verdict
    label: str | None = None  # where the assay has classes
    field: int | None = None
    x_px: float | None = None
    y_px: float | None = None


class Item(NamedTuple):
    number: int
    field: int
    x_px: float
    y_px: float
    bacilli: int
    graded: bool
    machine: State | None  # None for an added object
    verdict: Verdict | None
    score: float | None = None
    note: str | None = None
    planes: int = 0
    kind: str | None = None  # as the machine saw it
    label: str | None = None  # as a person did

    @property
    def counts(self) -> bool:
        return (self.verdict or self.machine) == "accepted"

    @property
    def undecided(self) -> bool:
        return self.machine == "doubtful" and not self.verdict


class EarlierRead(Frozen):
    """What the reads that a scan continues have left, as their review stands."""

    afb: int = 0  # accepted, by the machine or by a person
    confirmed_afb: int = 0  # accepted by a person
    unjudged: int = 0  # accepted or doubtful objects that no person has judged


class Review(NamedTuple):
    """All that decides a result, besides the scan itself."""

    items: Sequence[Item]
    earlier: EarlierRead = EarlierRead()
    unfit: bool = False  # the reviewer finds that the slide or its stain supports no result

    def counted_items(self) -> list[Item]:
        """Return the objects that count. On an unfit slide the machine's word is not enough."""
        return [each for each in self.items if each.counts and (each.verdict or not self.unfit)]


class Standing(Frozen):
    result: Result
    afb_count: int = 0
    graded_afb: int = 0
    standard_fields: float = 0
    confirmed: int  # what a person has accepted
    undecided: int  # doubtful objects that nobody has judged
    fields_needed: int | None = None  # where reading so many would give a grade
    obstacle: str | None  # to signing
    remark: str | None = None  # why the review has left no grade
    area_mm2: float | None = None  # of tissue read
    cells: dict[str, int] = Field(default_factory=dict)  # leukocytes, by class
    other_cells: dict[str, int] = Field(default_factory=dict)

    @property
    def conclusive(self) -> bool:
        return self.result not in ("inadequate", "AFB seen, not graded")


class Outcome(Frozen):
    """A result with its words. Pages, signatures, reports and messages all show one of these."""

    standing: Standing
    symbol: str
    scale: str | None
    wording: str
    tally: str


class Code(NamedTuple):
    code: str
    name: str


class Measure(NamedTuple):
    code: str
    name: str
    value: float
    unit: str = ""  # UCUM


class Rules:
    """An assay's subclass has no state."""

    title: ClassVar[str]  # of its reports
    test: ClassVar[Code]  # LOINC
    specimen: ClassVar[Code]  # HL7 table 0487
    department: ClassVar[Code] = Code("MB", "Microbiology")  # HL7 table 0074
    stain: ClassVar[str] = "Ziehl-Neelsen"
    has_controls: ClassVar[bool] = False  # and so belongs to the stain lot in use
    noun: ClassVar[tuple[str, str]] = "bacillus", "bacilli"
    crop_um: ClassVar[float] = 11
    caveat: ClassVar[str] = "The stain shows acid-fast bacilli (AFB) and cannot name their species."

    def assess(self, manifest: Manifest, review: Review) -> Standing:
        """Decide the result of a scan as it has been reviewed."""
        raise NotImplementedError

    def outcome(self, standing: Standing, cdc: bool) -> Outcome:
        symbol, scale = self.on_scale(standing, cdc)
        wording, tally = self.wording(symbol, scale, standing), self.tally_line(standing)
        return Outcome(standing=standing, symbol=symbol, scale=scale, wording=wording, tally=tally)

    def on_scale(self, standing: Standing, cdc: bool) -> tuple[str, str | None]:
        """The result's symbol, and the name of its scale if it is a grade."""
        return standing.result, None

    def wording(self, symbol: str, scale: str | None, standing: Standing) -> str:
        raise NotImplementedError

    def tally_line(self, standing: Standing) -> str:
        raise NotImplementedError

    def measures(self, standing: Standing) -> list[Measure]:
        """The figures of a conclusive result."""
        raise NotImplementedError


def machine_items(manifest: Manifest) -> list[Item]:
    return [
        Item(
            n,
            o.field,
            o.x_px,
            o.y_px,
            o.count,
            o.graded,
            o.state,
            None,
            o.score,
            o.note,
            len(o.stack),
            o.kind,
        )
        for n, o in enumerate(manifest.findings.objects)
    ]


def marked(manifest: Manifest, found: Sequence[Item], marks: Mapping[int, Mark]) -> list[Item]:
    """The machine's items with a person's verdicts and additions, in the order of their numbers."""
    items = list(found)
    read = {field.number for field in manifest.findings.fields if field.standard_fields}
    for number, mark in sorted(marks.items()):
        if mark.field is None:
            items[number] = items[number]._replace(verdict=mark.verdict, label=mark.label)
        else:
            place = mark.field, mark.x_px or 0, mark.y_px or 0
            items.append(
                Item(number, *place, 1, mark.field in read, None, mark.verdict, label=mark.label)
            )
    return items
