"""Keeps each assay's own figures in one column, in place of two columns for AFB."""

import sqlalchemy as sa
from alembic import op

from smearscope.assays.afb.grading import Tally, count_words

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("scans", sa.Column("figures", sa.JSON, nullable=False, server_default="{}"))
    db = op.get_bind()
    scans = sa.Table("scans", sa.MetaData(), autoload_with=db)
    for scan in db.execute(scans.select()).all():
        tally = Tally(scan.standard_fields, scan.graded_afb, scan.afb_count - scan.graded_afb)
        words = count_words(tally) if scan.scale else None
        figures = {"afb_count": tally.afb, "graded_afb": tally.graded_afb, "tally": words}
        db.execute(scans.update().filter_by(scan_id=scan.scan_id).values(figures=figures))
    op.drop_column("scans", "afb_count")
    op.drop_column("scans", "graded_afb")
