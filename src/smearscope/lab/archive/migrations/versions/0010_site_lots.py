"""The microscope at another site to which a stain lot belongs."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("lots", Column("instrument", Text))
