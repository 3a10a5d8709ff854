"""Specimens, one for each sputum slide so far; readings by eye; and a mark for retention."""

from datetime import datetime

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, Connection, Date, DateTime, Integer, Table, Text

from smearscope.text import identifier_key

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    specimens = op.create_table(
        "specimens",
        Column("specimen_id", Text, primary_key=True),
        Column("number", Text, nullable=False),
        Column("number_key", Text, nullable=False, index=True),
        Column("patient_key", Text, nullable=False, index=True),
        Column("search", Text, nullable=False),
        Column("details", JSON, nullable=False),
        Column("received_at", DateTime, nullable=False),
        Column("day", Date, nullable=False, index=True),
        Column("version", Integer, nullable=False),
        *(Column(name, Text) for name in ("registered_by", "rejection", "xpert", "culture")),
        Column("result", Text),
        Column("reported_at", DateTime),
        Column("simulated", Boolean, nullable=False, server_default=sa.false()),
    )
    op.add_column("cases", Column("specimen_id", Text))
    op.add_column("cases", Column("reading", JSON))
    deleted = Column("fields_deleted", Boolean, nullable=False, server_default=sa.false())
    op.add_column("cases", deleted)
    _give_slides_specimens(op.get_bind(), specimens)
    op.execute(
        "UPDATE cases SET specimen_id = scan_id "
        "WHERE scan_id IN (SELECT specimen_id FROM specimens)"
    )
    op.create_index("ix_cases_specimen_id", "cases", ["specimen_id"])
    listed = ["received_at", "result", "rejection", "search", "specimen_id"]
    op.create_index("ix_specimens_register", "specimens", listed)


def _give_slides_specimens(db: Connection, specimens: Table) -> None:
    cases, scans, signatures = (
        Table(name, sa.MetaData(), autoload_with=db, resolve_fks=False)
        for name in ("cases", "scans", "signatures")
    )
    first = (signatures.c.scan_id == cases.c.scan_id) & (signatures.c.revision == 1)
    signed_at = signatures.c.record["signed_at"].label("signed_at")
    query = sa.select(cases, scans.c.slide_id, scans.c.simulated, signed_at).where(
        cases.c.assay.in_(["afb", "auramine"]),
        cases.c.control.is_(None),
        cases.c.state.in_(["to review", "signed", "amending"]),
    )
    joined = cases.join(scans, scans.c.scan_id == cases.c.scan_id).outerjoin(signatures, first)
    for batch in db.execute(query.select_from(joined)).partitions(2000):
        rows = [
            {
                "specimen_id": case.scan_id,
                "number": case.slide_id,
                "number_key": case.slide_key,
                "patient_key": identifier_key(case.specimen.get("patient_id", "")),
                "search": case.search,
                "details": case.specimen,
                "received_at": case.started_at,
                "day": case.day,
                "version": 0,
                "result": case.result if case.revision else None,
                "reported_at": case.signed_at
                and datetime.fromisoformat(case.signed_at).replace(tzinfo=None),
                "simulated": case.simulated,
            }
            for case in batch
        ]
        db.execute(specimens.insert(), rows)
