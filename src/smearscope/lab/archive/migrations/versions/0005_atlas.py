"""The ground-truth database."""

from alembic import op
from sqlalchemy import Column, DateTime, Float, Index, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "atlas",
        Column("id", Integer, primary_key=True),
        Column("serial", Integer, nullable=False, index=True),
        *(Column(name, Text, nullable=False) for name in ("kind", "state", "label", "user")),
        *(Column(name, Text, nullable=False) for name in ("diagnosis", "case_data", "case_name")),
        Column("at", DateTime, nullable=False),
        Column("scan_id", Text, index=True),
        Column("number", Integer),
        Column("um_per_px", Float, nullable=False),
        Column("digest", Text, nullable=False, index=True),
        Column("embedding", LargeBinary, nullable=False),
        Column("signature", LargeBinary),
        Column("outline", LargeBinary),
        Column("picture", LargeBinary, nullable=False),
        Index("ix_atlas_census", "kind", "state", "label"),
    )
