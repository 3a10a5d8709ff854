"""Scans, with their fields and objects."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Float, ForeignKey, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "scans",
        Column("scan_id", Text, primary_key=True),
        *_required(Text, "slide_id", "assay", "status", "scale", "model", "folder"),
        *_required(Integer, "afb_count"),
        *_required(Float, "standard_fields"),
        *_required(DateTime, "started_at"),
        *_required(Boolean, "simulated"),
        Column("reason", Text),
        Column("grade", Text),
    )
    op.create_index("ix_scans_slide_id", "scans", ["slide_id"])
    op.create_index("ix_scans_started_at", "scans", ["started_at"])
    op.create_table(
        "fields",
        *_part_of_scan(),
        *_required(Float, "x_um", "y_um", "z_um", "standard_fields"),
        Column("fault", Text),
    )
    op.create_table(
        "objects",
        *_part_of_scan(),
        *_required(Integer, "field", "count"),
        *_required(Float, "x_um", "y_um", "score"),
        *_required(Text, "kind", "state"),
        *_required(Boolean, "graded"),
    )


def _required(kind: type, *names: str) -> list[Column]:
    return [Column(name, kind, nullable=False) for name in names]


def _part_of_scan() -> list[Column]:
    return [
        Column("scan_id", Text, ForeignKey("scans.scan_id"), primary_key=True),
        Column("number", Integer, primary_key=True),
    ]
