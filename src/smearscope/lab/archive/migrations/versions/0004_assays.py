"""Assays other than sputum, and scans that are analysed again."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("scans", Column("headline", Text))
    op.add_column("scans", Column("reanalysis_of", Text))
    op.add_column("marks", Column("label", Text))
    op.add_column("cases", Column("assay", Text, nullable=False, server_default="afb"))
    op.drop_index("ix_cases_day", "cases")
    op.create_index("ix_cases_day", "cases", ["day", "control", "state", "result", "assay"])
