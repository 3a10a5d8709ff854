"""Count a quarter's patients, specimens and slides for the tuberculosis programme."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import Any, Self

from sqlalchemy import ColumnElement, Row, func, select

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


@dataclass
class _Patient:
    purpose: str | None
    sex: str | None = None
    age_group: str = "Unknown"
    is_positive: bool = False


def report(tx: Transaction, quarter: Quarter, with_simulated: bool = False) -> Document:
    """Return the report on the sputum specimens that were received in a quarter."""
    names = "specimen_id", "patient_key", "details", "day", "received_at", "reported_at"
    query = select(*(specimens.c[name] for name in (*names, "result", "rejection", "simulated")))
    every = tx.db.execute(query.where(specimens.c.day.between(*quarter.days))).all()
    rows = [row for row in every if with_simulated or not row.simulated]
    real = [] if with_simulated else [~specimens.c.simulated]
    patients, sections = _patients(rows), []
    if simulated := sum(row.simulated for row in every):
        treated = "counted, so this is no real report" if with_simulated else "left out"
        sections.append(Section("", f"Simulated specimens are {treated}. There are {simulated}."))
    if waiting := sum(not (row.result or row.rejection) for row in rows):
        sections.append(Section("", f"Specimens that still have no signed result: {waiting}."))
    sections += [_totals(patients), _positivity(tx, quarter, real)]
    for purpose, name in _PURPOSES.items():
        if theirs := [each for each in patients if each.purpose == purpose]:
            sections.append(Section(f"{name}, by age and sex", "", _by_age_and_sex(theirs)))
    sections += [_turnaround(rows), _workload(tx, quarter, rows, with_simulated)]
    about = "Sputum specimens received from {} to {}".format(*quarter.days)
    title = f"Smear microscopy, quarter {quarter.number} of {quarter.year}"
    subtitle = f"{about}. Made on {date.today()}."
    return Document(title, subtitle, sections, settings.load(tx.db).name)


def _patients(rows: Sequence[Row]) -> list[_Patient]:
    """Return each examined patient once for each purpose, however many specimens they gave."""
    found, positive = dict[Hashable, _Patient](), positive_results()
    for row in rows:
        if row.result in (None, INADEQUATE):
            continue
        details, purpose = row.details, _purpose(row.details)
        patient = found.setdefault((_identity(row), purpose), _Patient(purpose))
        patient.is_positive |= row.result in positive
        if details.get("sex") in ("female", "male"):
            patient.sex = details["sex"]
        if (age := _age_years(details, row.day)) is not None:
            patient.age_group = _AGE_GROUPS[bisect_right(_AGES_FROM, age) - 1]
    return list(found.values())


def _purpose(details: dict[str, Any]) -> str | None:
    return details.get("purpose") or ("follow-up" if details.get("follow_up_month") else None)


def _identity(row: Row) -> Hashable:
    if row.patient_key:
        return row.patient_key
    name = search_key(f"{row.details.get('family_name', '')} {row.details.get('given_name', '')}")
    return (
        (name, row.details.get("sex"), _age_years(row.details, row.day))
        if name
        else (row.specimen_id,)
    )


def _age_years(details: dict[str, Any], day: date) -> int | None:
    if not details.get("birth_date"):
        return details.get("age_years")
    born = date.fromisoformat(details["birth_date"])
    age = day.year - born.year - ((day.month, day.day) < (born.month, born.day))
    return age if age >= 0 else None


def _percent(part: int, whole: int) -> Cell:
    return round(100 * part / whole, 1) if whole else ""


def _totals(patients: list[_Patient]) -> Section:
    examined = Counter(each.purpose for each in patients)
    positive = Counter(each.purpose for each in patients if each.is_positive)
    table: list[Sequence[Cell]] = [("Purpose", "Examined", "Positive", "Positive, %")]
    for key, name in _PURPOSES.items():
        table.append((name, examined[key], positive[key], _percent(positive[key], examined[key])))
    text = "A patient counts once for each purpose, and is positive if any signed smear showed AFB."
    return Section("Patients", text, table)


def _by_age_and_sex(patients: list[_Patient]) -> list[Sequence[Cell]]:
    counts: Counter[tuple[str, str | None, str]] = Counter()
    for each in patients:
        for age in (each.age_group, "All ages"):
            counts[age, each.sex, "examined"] += 1
            counts[age, each.sex, "positive"] += each.is_positive
    columns = [(sex, what) for sex in _SEXES for what in ("examined", "positive")]
    table: list[Sequence[Cell]] = [("Age", *(f"{_SEXES[sex]}, {what}" for sex, what in columns))]
    for age in (*_AGE_GROUPS, "All ages"):
        table.append((age, *(counts[age, sex, what] for sex, what in columns)))
    return table


def _positivity(tx: Transaction, quarter: Quarter, real: list[ColumnElement[bool]]) -> Section:
    months = [quarter.month_start(later) for later in range(-9, 3)]
    is_positive = specimens.c.result.in_(positive_results())
    query = select(specimens.c.day, func.count(), func.count().filter(is_positive)).where(
        specimens.c.day.between(months[0], quarter.days[1]),
        specimens.c.details["purpose"].as_string() == "diagnosis",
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


def _turnaround(rows: Sequence[Row]) -> Section:
    waits = (row.reported_at - row.received_at for row in rows if row.reported_at)
    hours = [each / timedelta(hours=1) for each in waits if each >= timedelta(0)]
    table: list[Sequence[Cell]] = [
        ("Figure", "Value"),
        ("Median, hours", round(median(hours), 1) if hours else ""),
        ("Signed within 24 hours, %", _percent(sum(each <= 24 for each in hours), len(hours))),
    ]
    text = "From a specimen's registration, or else its first scan, to its first signature."
    return Section("Turnaround", text, table)


def _workload(
    tx: Transaction, quarter: Quarter, rows: Sequence[Row], with_simulated: bool
) -> Section:
    kinds = cases.c.control.is_not(None), cases.c.reading.is_not(None)
    query = select(*kinds, func.count()).join_from(cases, scans).group_by(*kinds)
    query = query.where(
        cases.c.day.between(*quarter.days),
        cases.c.assay.in_(assays_with_quality_control()),
        cases.c.state != "re-analysis",
        *([] if with_simulated else [~scans.c.simulated]),
    )
    slides: Counter[str] = Counter()
    for is_control, by_eye, count in tx.db.execute(query):
        slides["control" if is_control else "eye" if by_eye else "scan"] += count
    counts = {
        "Specimens received": len(rows),
        "Specimens rejected": sum(bool(row.rejection) and not row.result for row in rows),
        "Specimens with only inadequate smears": sum(row.result == INADEQUATE for row in rows),
        "Specimens examined": sum(row.result not in (None, INADEQUATE) for row in rows),
        "Scans of patients' slides": slides["scan"],
        "Readings by eye": slides["eye"],
        "Control slides": slides["control"],
    }
    return Section("Workload", "", [("Work", "Count"), *counts.items()])
