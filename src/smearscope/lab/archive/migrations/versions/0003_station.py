"""Reviews, signatures, people, quality control and delivery."""

from alembic import op
from sqlalchemy import JSON, Boolean, Column, Date, DateTime, Float, ForeignKey, Integer, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    """Scans filed before this get their cases when the archive next catches up."""
    op.create_table(
        "cases",
        _scan_key(),
        Column("slide_key", Text, nullable=False, index=True),
        Column("started_at", DateTime, nullable=False),
        Column("day", Date, nullable=False),
        Column("specimen", JSON, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("state", "search")),
        *(Column(name, Integer, nullable=False) for name in ("version", "revision")),
        *(Column(name, Text) for name in ("result", "amendment", "continues")),
        *(Column(name, Text) for name in ("lot", "control", "control_state")),
    )
    for name, columns in {
        "register": ["started_at", "day", "state", "result", "slide_key", "search"],
        "state": ["state", "started_at"],
        "controls": ["control_state", "lot"],
        "day": ["day", "control", "state", "result"],
    }.items():
        op.create_index(f"ix_cases_{name}", "cases", columns)
    op.create_table(
        "marks",
        _scan_key(),
        Column("number", Integer, primary_key=True),
        Column("verdict", Text, nullable=False),
        Column("field", Integer),
        Column("x_px", Float),
        Column("y_px", Float),
    )
    op.create_table(
        "signatures",
        _scan_key(),
        Column("revision", Integer, primary_key=True),
        Column("user", Text, nullable=False),
        Column("record", JSON, nullable=False),
    )
    op.create_table(
        "audit",
        Column("id", Integer, primary_key=True),
        Column("at", DateTime, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("user", "action")),
        Column("scan_id", Text, index=True),
        Column("detail", JSON, nullable=False),
    )
    refusal = "BEGIN SELECT RAISE(ABORT, '{} is append-only'); END"
    if op.get_bind().dialect.name == "postgresql":
        refusal = "FOR EACH ROW EXECUTE FUNCTION refuse('{} is append-only')"
        op.execute(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            "RAISE integrity_constraint_violation USING MESSAGE = TG_ARGV[0]; END $$"
        )
    for table in ("signatures", "audit"):
        for change in ("update", "delete"):
            op.execute(
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                + refusal.format(table)
            )
    op.create_table(
        "users",
        Column("name", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("full_name", "role")),
        Column("password_hash", Text),
        Column("active", Boolean, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("digest", Text, primary_key=True),
        Column("user", Text, ForeignKey("users.name"), nullable=False),
        Column("label", Text),
        *(Column(name, DateTime, nullable=False) for name in ("expires_at", "used_at")),
    )
    op.create_table(
        "lots",
        Column("name", Text, primary_key=True),
        Column("opened_at", DateTime, nullable=False),
    )
    op.create_table(
        "rechecks",
        _scan_key(),
        Column("drawn_at", DateTime, nullable=False),
        Column("first_grade", Text, nullable=False),
        Column("controller", Text, ForeignKey("users.name"), nullable=False),
        *(Column(name, Text) for name in ("second_grade", "settled_grade")),
    )
    op.create_table(
        "outbox",
        Column("id", Integer, primary_key=True),
        Column("scan_id", Text, ForeignKey("scans.scan_id"), nullable=False, index=True),
        *(Column(name, Integer, nullable=False) for name in ("revision", "attempts")),
        Column("channel", Text, nullable=False),
        Column("state", Text, nullable=False, index=True),
        Column("due_at", DateTime, nullable=False),
        *(Column(name, Text) for name in ("lot", "error")),
    )
    op.create_table(
        "settings",
        Column("name", Text, primary_key=True),
        Column("value", JSON, nullable=False),
    )


def _scan_key() -> Column:
    return Column("scan_id", Text, ForeignKey("scans.scan_id"), primary_key=True)
