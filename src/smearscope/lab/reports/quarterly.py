"""Count a quarter's patients, specimens and slides for the tuberculosis programme."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import Any, NamedTuple, Self

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Text, cast, func, select

from smearscope.assays.catalogue import assays_with_quality_control, positive_results
from smearscope.assays.rules import INADEQUATE
from smearscope.lab import settings
from smearscope.lab.archive.tables import cases, scans, specimens
from smearscope.lab.reports.documents import Cell, Document, Section
from smearscope.lab.session import Transaction
from smearscope.text import search_key

_PURPOSES = {"diagnosis": "Diagnosis", "follow-up": "Follow-up", None: "Purpose not stated"}
_SEXES = {"female": "Female", "male": "Male", None: "Other or unknown"}
_AGES_FROM = 0, 5, 15, 25, 35, 45, 55, 65
_AGE_GROUPS = "0-4", "5-14", "15-24", "25-34", "35-44", "45-54", "55-64", "65 and over", "Unknown"
_EXAMINED = specimens.c.result != INADEQUATE
Conditions = Sequence[ColumnElement[bool]]


@dataclass(frozen=True)
class Quarter:
    """Three months of a calendar year."""

    year: int
    number: int

    @classmethod
    def of(cls, day: date) -> Self:
        return cls(day.year, (day.month + 2) // 3)

    def month_start(self, later: int) -> date:
        """Return the first day of the month that lies so many after the quarter's first."""
        years, month = divmod(3 * (self.number - 1) + later, 12)
        return date(self.year + years, month + 1, 1)

    @property
    def days(self) -> tuple[date, date]:
        return self.month_start(0), self.month_start(3) - timedelta(1)


class _Patient(NamedTuple):
    """All that the report tells patients apart by."""

    purpose: str | None
    sex: str | None
    age_group: str
    is_positive: bool


def report(tx: Transaction, quarter: Quarter, with_simulated: bool = False) -> Document:
    """Return the report on the sputum specimens that were received in a quarter."""
    in_quarter = specimens.c.day.between(*quarter.days)
    real = [] if with_simulated else [~specimens.c.simulated]
    kinds = specimens.c.simulated, specimens.c.result, specimens.c.rejection
    query = select(*kinds, func.count()).where(in_quarter).group_by(*kinds)
    simulated, outcomes, sections = 0, Counter[str](), []
    for is_simulated, result, rejection, count in tx.db.execute(query):
        simulated += is_simulated * count
        if with_simulated or not is_simulated:
            outcomes[_outcome(result, rejection)] += count
    if simulated:
        treated = "counted, so this is no real report" if with_simulated else "left out"
        sections.append(Section("", f"Simulated specimens are {treated}. There are {simulated}."))
    if waiting := outcomes["waiting"]:
        sections.append(Section("", f"Specimens that still have no signed result: {waiting}."))
    patients = _patients(tx, [in_quarter, *real])
    sections += [_totals(patients), _positivity(tx, quarter, real)]
    for purpose, name in _PURPOSES.items():
        if theirs := {each: count for each, count in patients.items() if each.purpose == purpose}:
            sections.append(Section(f"{name}, by age and sex", "", _by_age_and_sex(theirs)))
    sections.append(_turnaround(tx, [in_quarter, *real]))
    sections.append(_workload(tx, quarter, outcomes, with_simulated))
    about = "Sputum specimens received from {} to {}".format(*quarter.days)
    title = f"Smear microscopy, quarter {quarter.number} of {quarter.year}"
    subtitle = f"{about}. Made on {date.today()}."
    return Document(title, subtitle, sections, settings.load(tx.db).name)


def _outcome(result: str | None, rejection: str | None) -> str:
    if result:
        return "inadequate" if result == INADEQUATE else "examined"
    return "rejected" if rejection else "waiting"


def _patients(tx: Transaction, which: Conditions) -> Counter[_Patient]:
    """Count each examined patient once for each purpose, however many specimens they gave."""
    # A busy quarter has 10,000 rows, on which the standard library's JSON parser is too slow.
    columns = specimens.c.patient_key, specimens.c.day, cast(specimens.c.details, Text)
    query = select(*columns, specimens.c.result.in_(positive_results())).where(_EXAMINED, *which)
    rows = tx.db.execute(query.order_by(specimens.c.day)).all()
    found = dict[Hashable, tuple[str | None, str | None, str, bool]]()
    for number, (patient_key, day, stored, is_positive) in enumerate(rows):
        details = from_json(stored)
        sex, age = details.get("sex"), _age_years(details, day)
        purpose = details.get("purpose") or ("follow-up" if "follow_up_month" in details else None)
        key = patient_key or (_name(details) or number, sex, age), purpose
        _, known_sex, known_age, was_positive = found.get(key, (None, None, "Unknown", False))
        found[key] = (
            purpose,
            sex if sex in ("female", "male") else known_sex,
            known_age if age is None else _AGE_GROUPS[bisect_right(_AGES_FROM, age) - 1],
            was_positive or is_positive,
        )
    return Counter({_Patient(*each): count for each, count in Counter(found.values()).items()})


def _name(details: dict[str, Any]) -> str:
    return search_key(f"{details.get('family_name', '')} {details.get('given_name', '')}")


def _age_years(details: dict[str, Any], day: date) -> int | None:
    if not details.get("birth_date"):
        return details.get("age_years")
    born = date.fromisoformat(details["birth_date"])
    age = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return age if age >= 0 else None


def _percent(part: int, whole: int) -> Cell:
    return round(100 * part / whole, 1) if whole else ""


def _totals(patients: Counter[_Patient]) -> Section:
    examined = Counter(each.purpose for each in patients.elements())
    positive = Counter(each.purpose for each in patients.elements() if each.is_positive)
    table: list[Sequence[Cell]] = [("Purpose", "Examined", "Positive", "Positive, %")]
    for key, name in _PURPOSES.items():
        table.append((name, examined[key], positive[key], _percent(positive[key], examined[key])))
    text = "A patient counts once for each purpose, and is positive if any signed smear showed AFB."
    return Section("Patients", text, table)


def _by_age_and_sex(patients: Mapping[_Patient, int]) -> list[Sequence[Cell]]:
    counts: Counter[tuple[str, str | None, str]] = Counter()
    for each, count in patients.items():
        for age in (each.age_group, "All ages"):
            counts[age, each.sex, "examined"] += count
            counts[age, each.sex, "positive"] += count * each.is_positive
    columns = [(sex, what) for sex in _SEXES for what in ("examined", "positive")]
    table: list[Sequence[Cell]] = [("Age", *(f"{_SEXES[sex]}, {what}" for sex, what in columns))]
    for age in (*_AGE_GROUPS, "All ages"):
        table.append((age, *(counts[age, sex, what] for sex, what in columns)))
    return table


def _positivity(tx: Transaction, quarter: Quarter, real: Conditions) -> Section:
    months = [quarter.month_start(later) for later in range(-9, 3)]
    is_positive = specimens.c.result.in_(positive_results())
    query = select(specimens.c.day, func.count(), func.count().filter(is_positive)).where(
        specimens.c.day.between(months[0], quarter.days[1]),
        specimens.c.purpose == "diagnosis",
        _EXAMINED,
        *real,
    )
    examined, positive = Counter[date](), Counter[date]()
    for day, count, positives in tx.db.execute(query.group_by(specimens.c.day)):
        examined[day.replace(day=1)] += count
        positive[day.replace(day=1)] += positives
    table: list[Sequence[Cell]] = [("Month", "Examined", "Positive", "Positive, %")]
    table += [
        (f"{m:%Y-%m}", examined[m], positive[m], _percent(positive[m], examined[m])) for m in months
    ]
    text = "The share of the specimens examined for diagnosis that were positive, by month."
    return Section("Positivity over a year", text, table, is_plotted=True)


def _turnaround(tx: Transaction, which: Conditions) -> Section:
    received_at, reported_at = specimens.c.received_at, specimens.c.reported_at
    query = select(received_at, reported_at).where(reported_at >= received_at, *which)
    hours = [(end - start).total_seconds() / 3600 for start, end in tx.db.execute(query).all()]
    table: list[Sequence[Cell]] = [
        ("Figure", "Value"),
        ("Median, hours", round(median(hours), 1) if hours else ""),
        ("Signed within 24 hours, %", _percent(sum(each <= 24 for each in hours), len(hours))),
    ]
    text = "From a specimen's registration, or else its first scan, to its first signature."
    return Section("Turnaround", text, table)


def _workload(
    tx: Transaction, quarter: Quarter, outcomes: Counter[str], with_simulated: bool
) -> Section:
    kinds = cases.c.control.is_not(None), cases.c.reading.is_not(None)
    query = select(*kinds, func.count()).group_by(*kinds)
    simulated = select(scans.c.scan_id).filter_by(simulated=True)
    query = query.where(
        cases.c.day.between(*quarter.days),
        cases.c.assay.in_(assays_with_quality_control()),
        cases.c.state != "re-analysis",
        *([] if with_simulated else [cases.c.scan_id.not_in(simulated)]),
    )
    slides: Counter[str] = Counter()
    for is_control, by_eye, count in tx.db.execute(query):
        slides["control" if is_control else "eye" if by_eye else "scan"] += count
    counts = {
        "Specimens received": outcomes.total(),
        "Specimens rejected": outcomes["rejected"],
        "Specimens with only inadequate smears": outcomes["inadequate"],
        "Specimens examined": outcomes["examined"],
        "Scans of patients' slides": slides["scan"],
        "Readings by eye": slides["eye"],
        "Control slides": slides["control"],
    }
    return Section("Workload", "", [("Work", "Count"), *counts.items()])
