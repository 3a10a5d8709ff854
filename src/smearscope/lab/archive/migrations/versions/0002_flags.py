"""What a person should know about a scan before signing it."""

from alembic import op
from sqlalchemy import JSON, Column

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("scans", Column("flags", JSON, nullable=False, server_default="[]"))
