"""Search, filter and export the list of all slides."""

import csv
import io
from collections.abc import Iterator, Sequence
from datetime import UTC, date
from itertools import islice
from typing import Any, Literal

from pydantic import Field, model_validator
from sqlalchemy import ColumnElement, Select, select

from smearscope.analysis.tables import inert_text
from smearscope.assays.catalogue import installed_assays, positive_results, rules_of
from smearscope.assays.rules import Outcome
from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.lab.archive.tables import cases, outbox, scans, signatures, specimens
from smearscope.lab.messages.outbox import NEEDS_ATTENTION
from smearscope.lab.quality import lots, rechecks
from smearscope.lab.records import stored_outcome
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key, search_key

State = Literal[
    "to review", "signed", "amending", "no result", "superseded", "pruned", "re-analysis"
]
_OUTCOME_KEYS = [each.alias or name for name, each in Outcome.model_fields.items()]
_FIGURES = "afb_count", "graded_afb", "standard_fields"  # that have columns, if an assay has them
_COLUMNS = (
    *("day", "slide_id", "state", "held", "provisional", "result", "symbol", "scale"),
    *("afb_count", "standard_fields", "signer", "signed_at", "revision", "machine_grade"),
    *("patient_id", "family_name", "given_name", "birth_date", "sex", "facility", "order_number"),
    *("collected_on", "purpose", "appearance", "remarks"),
    *("lot", "control", "simulated", "scan_id", "assay", "wording", "graded_afb", "tally"),
    *("age_years", "follow_up_month", "sample_number", "requester", "xpert", "culture"),
)


class Filter(Frozen):
    """The conditions of a search of the register."""

    q: str = Field(default="", max_length=200, description="Words in an ID, a name or a facility")
    state: State | None = None
    result: str | None = Field(default=None, max_length=80, description='A result, or "positive"')
    since: date | None = None
    until: date | None = None
    scale: Literal["WHO", "CDC"] | None = Field(default=None, description="By default, as signed")
    undelivered: bool = Field(default=False, description="Only results whose message is stuck")

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in given.items() if value != ""}


class Page(Filter):
    """A search, and the part of its answer that is wanted."""

    limit: int = Field(default=50, ge=1, le=1000)
    offset: int = Field(default=0, ge=0, le=10**9)


def search(tx: Transaction, page: Page) -> list[dict[str, Any]]:
    """Return one page of the slides that match, newest first."""
    chosen = _matching(tx, page).limit(page.limit).offset(page.offset)
    return list(rows_of(tx, chosen, page.scale))


def machine_results(tx: Transaction, slide_id: str | None, limit: int) -> list[dict[str, Any]]:
    """Return scans as the machine left them, newest first."""
    query = select(scans).order_by(scans.c.started_at.desc()).limit(limit)
    if slide_id:
        query = query.join(cases).where(cases.c.slide_key == identifier_key(slide_id))
    rows = map(dict, tx.db.execute(query).mappings())
    return [row.pop("figures") | row for row in rows]


def longest_waiting(tx: Transaction) -> str | None:
    """Return the scan that has awaited review longest, unless its lot is held."""
    free = (
        cases.c.lot.is_(None)
        | cases.c.lot.not_in(lots.held_lots(tx.db))
        | cases.c.control.is_not(None)
    )
    waiting = _matching(tx, Filter(state="to review")).where(free)
    return tx.db.scalar(waiting.order_by(None).order_by(cases.c.started_at).limit(1))


def to_reanalyse(
    tx: Transaction, names: Sequence[str], assays: Sequence[str], model: str
) -> list[dict[str, Any]]:
    """Return the named scans, or else all scans, that this model has not yet analysed."""
    query = select(cases, scans.c.folder, scans.c.model).join(scans).order_by(cases.c.started_at)
    query = query.where(
        cases.c.assay.in_(assays),
        ~cases.c.fields_deleted,
        cases.c.state.not_in(["re-analysis", "pruned", "no result"]),
    )
    rows = [] if names else tx.db.execute(query).all()
    for name in names:
        if not (found := tx.db.execute(query.where(_named(name))).all()):
            raise InputError(f"{name}: there is no such scan that can be analysed again")
        rows = [*rows, *found]
    seen = set(tx.db.scalars(select(scans.c.reanalysis_of).filter_by(model=model)))
    wanted = {row.scan_id: row._asdict() for row in rows if row.model != model}
    return [row for scan_id, row in wanted.items() if scan_id not in seen]


def find_scan(tx: Transaction, name: str) -> str:
    """Return the ID of the one scan that has this scan ID or slide ID."""
    found = tx.db.scalars(
        select(cases.c.scan_id).where(_named(name), cases.c.state != "re-analysis")
    ).all()
    if len(found) != 1:
        raise InputError(
            f"{name}: "
            + (f"name one of its scans: {', '.join(found)}" if found else "there is no such scan")
        )
    return found[0]


def _named(name: str) -> ColumnElement[bool]:
    return (cases.c.scan_id == name.strip().lower()) | (cases.c.slide_key == identifier_key(name))


def export(tx: Transaction, wanted: Filter) -> Iterator[str]:
    """Yield the matching slides as pieces of a CSV file.

    The file begins with the byte order mark by which a spreadsheet recognises UTF-8.
    """
    yield "\ufeff" + ",".join(_COLUMNS) + "\r\n"
    rows = rows_of(tx, _matching(tx, wanted), wanted.scale)
    while batch := [row | row["specimen"] for row in islice(rows, 1000)]:
        cells = ([row.get(column) for column in _COLUMNS] for row in batch)
        csv.writer(text := io.StringIO()).writerows(
            [inert_text(cell) if isinstance(cell, str) else cell for cell in row] for row in cells
        )
        yield text.getvalue()


def _matching(tx: Transaction, wanted: Filter) -> Select:
    tests: list[Any] = [
        cases.c.search.contains(w, autoescape=True) for w in search_key(wanted.q).split()
    ]
    tests += rechecks.not_hidden(tx)
    if wanted.undelivered:
        tests.append(cases.c.scan_id.in_(select(outbox.c.scan_id).where(NEEDS_ATTENTION)))
    if wanted.state:
        tests.append(cases.c.state == wanted.state)
    if wanted.result:
        results = positive_results() if wanted.result == "positive" else {wanted.result}
        tests.append(cases.c.result.in_(results))
    if wanted.since or wanted.until:
        tests.append(cases.c.day.between(wanted.since or date.min, wanted.until or date.max))
    return select(cases.c.scan_id).where(*tests).order_by(cases.c.started_at.desc())


def rows_of(tx: Transaction, chosen: Select, scale: str | None) -> Iterator[dict[str, Any]]:
    """Yield the register's rows for the scan IDs that a query selects, newest first."""
    held, overturned = lots.held_lots(tx.db), rechecks.overturned(tx.db)
    undelivered = set(tx.db.scalars(select(outbox.c.scan_id).where(NEEDS_ATTENTION)))
    own = (
        "scan_id",
        "started_at",
        "day",
        "state",
        "result",
        "revision",
        "specimen",
        "lot",
        "control",
        "assay",
        "specimen_id",
        "reading",
    )
    in_force = (signatures.c.scan_id == cases.c.scan_id) & (
        signatures.c.revision == cases.c.revision
    )
    query = select(
        *(cases.c[name] for name in own),
        *(scans.c[name] for name in ("slide_id", "status", "simulated")),
        scans.c.grade.label("machine_grade"),
        *(specimens.c[name] for name in ("xpert", "culture")),
        *(signatures.c.record[key].label(key) for key in (*_OUTCOME_KEYS, "signer", "signed_at")),
    ).select_from(cases.join(scans).outerjoin(signatures, in_force))
    query = query.outerjoin(specimens, specimens.c.specimen_id == cases.c.specimen_id)
    query = query.where(cases.c.scan_id.in_(chosen)).order_by(cases.c.started_at.desc())
    for found in tx.db.execute(query).mappings():
        row = dict(found)
        row |= _signed_result(row, scale)
        del row["standing"]
        yield row | {
            "started_at": row["started_at"].replace(tzinfo=UTC),
            "provisional": not row["revision"],
            "held": row["lot"] in held and not row["control"],
            "undelivered": row["scan_id"] in undelivered,
            "recheck_grade": overturned.get(row["scan_id"]),
        }


def _signed_result(row: dict[str, Any], scale: str | None) -> dict[str, Any]:
    """Return the columns that a signature fills, on another scale if one is asked for."""
    if not row["revision"]:
        return dict.fromkeys(_FIGURES)
    stored, rules = {key: row[key] for key in _OUTCOME_KEYS if row[key]}, rules_of(row["assay"])
    outcome = stored_outcome(rules, Outcome.model_validate({"scale": None} | stored))
    if scale and row["assay"] in installed_assays():
        outcome = rules.outcome(outcome.assessment, scale)
    figures = {name: getattr(outcome.assessment, name, None) for name in _FIGURES}
    whole = {name: value if value is None else int(value) for name, value in figures.items()}
    return outcome.model_dump(exclude={"assessment"}) | whole
