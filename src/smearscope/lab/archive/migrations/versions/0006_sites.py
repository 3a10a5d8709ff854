"""Microscopes elsewhere, what each scan takes on disk, and consultations' chat."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Scans filed before this get their holdings when the archive next catches up."""
    op.create_table(
        "instruments",
        Column("name", Text, primary_key=True),
        Column("digest", Text, unique=True),
    )
    op.create_table(
        "holdings",
        Column("scan_id", Text, primary_key=True),
        Column("instrument", Text),
        Column("images", Integer, nullable=False),
        Column("size_bytes", BigInteger, nullable=False),
    )
    op.create_table(
        "chat",
        Column("id", Integer, primary_key=True),
        Column("slide_key", Text, nullable=False, index=True),
        Column("at", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("user", "author", "text")),
    )
