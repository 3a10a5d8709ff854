"""A specimen's purpose as a column, and indexes for the quarterly report."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("specimens", sa.Column("purpose", sa.Text))
    specimens = sa.table("specimens", sa.column("purpose"), sa.column("details", sa.JSON))
    op.execute(specimens.update().values(purpose=specimens.c.details["purpose"].as_string()))
    op.drop_index("ix_specimens_day", "specimens")
    counted = ["simulated", "result", "purpose", "rejection", "received_at", "reported_at"]
    op.create_index("ix_specimens_day", "specimens", ["day", *counted])
    op.create_index("ix_scans_simulated", "scans", ["simulated"])
