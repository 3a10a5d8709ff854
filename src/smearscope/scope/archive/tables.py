"""The archive's schema. Every change to it needs a migration in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    DateTime,
    Float,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

scans = Table(
    "scans",
    metadata,
    Column("scan_id", Text, primary_key=True),
    Column("slide_id", Text, nullable=False, index=True),
    Column("assay", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("grade", Text),
    Column("scale", Text, nullable=False),
    Column("afb_count", Integer, nullable=False),
    Column("standard_fields", Float, nullable=False),
    Column("started_at", DateTime, nullable=False, index=True),  # UTC
    Column("simulated", Boolean, nullable=False),
    Column("model", Text, nullable=False),
    Column("folder", Text, nullable=False),  # within the data folder
    Column("flags", JSON, nullable=False, server_default="[]"),
)

fields = Table(
    "fields",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("x_um", Float, nullable=False),
    Column("y_um", Float, nullable=False),
    Column("z_um", Float, nullable=False),
    Column("standard_fields", Float, nullable=False),
    Column("fault", Text),
)

objects = Table(
    "objects",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("number", Integer, primary_key=True),  # its index in the manifest
    Column("field", Integer, nullable=False),
    Column("x_um", Float, nullable=False),
    Column("y_um", Float, nullable=False),
    Column("kind", Text, nullable=False),
    Column("count", Integer, nullable=False),
    Column("score", Float, nullable=False),
    Column("state", Text, nullable=False),
    Column("graded", Boolean, nullable=False),
)
