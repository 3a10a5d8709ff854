"""An identity for the archive, drafts of amendments, retractions, and keys that ignore accents."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import JSON, Boolean, Column, Connection, Date, Integer, Text

from smearscope.text import identifier_key, search_key

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "identity",
        Column("archive_id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("computer", "folder", "stamp")),
    )
    for table, column in (
        ("scans", Column("graded_afb", Integer, nullable=False, server_default="0")),
        ("cases", Column("draft", JSON)),
        ("cases", Column("amended_by", Text)),
        ("cases", Column("changed_by", Text)),
        ("cases", Column("aged_from", Date)),
        ("cases", Column("rules_version", Integer, nullable=False, server_default="0")),
        ("lots", Column("serial", Integer, nullable=False, server_default="0")),
        ("outbox", Column("kind", Text, nullable=False, server_default="result")),
        ("outbox", Column("may_have_arrived", Boolean, nullable=False, server_default=sa.false())),
    ):
        op.add_column(table, column)
    op.create_index("ix_cases_continues", "cases", ["continues"])
    op.create_index("ix_audit_at", "audit", ["at"])
    op.execute(
        "UPDATE scans SET graded_afb = afb_count - COALESCE((SELECT sum(count) FROM objects "
        "WHERE objects.scan_id = scans.scan_id AND state = 'accepted' AND NOT graded), 0)"
    )
    op.execute(
        "UPDATE lots SET serial = (SELECT count(*) FROM lots AS older "
        "WHERE older.opened_at <= lots.opened_at)"
    )
    op.execute("UPDATE outbox SET may_have_arrived = attempts > 0 AND state != 'refused'")
    op.execute(
        'UPDATE cases SET amended_by = (SELECT audit."user" FROM audit WHERE audit.scan_id = '
        "cases.scan_id AND action = 'amendment begun' ORDER BY id DESC LIMIT 1) "
        "WHERE state = 'amending'"
    )
    # Nothing reads these two, and each scan's manifest holds all that they did.
    op.drop_table("fields")
    op.drop_table("objects")
    _move_amendments_to_drafts(op.get_bind())
    _renew_keys(op.get_bind())


def _table(db: Connection, name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=db)


def _move_amendments_to_drafts(db: Connection) -> None:
    cases, signatures = _table(db, "cases"), _table(db, "signatures")
    names = "specimen", "lot", "control"
    for case in db.execute(cases.select().filter_by(state="amending")).mappings().all():
        key = {"scan_id": case["scan_id"], "revision": case["revision"]}
        signed = db.scalar(sa.select(signatures.c.record).filter_by(**key))
        in_force = {name: signed[name] for name in names}
        in_force["specimen"] = {key: value for key, value in signed["specimen"].items() if value}
        draft = {name: case[name] for name in names}
        db.execute(cases.update().filter_by(**key).values(**in_force, draft=draft))


def _renew_keys(db: Connection) -> None:
    cases, scans, chat = (_table(db, name) for name in ("cases", "scans", "chat"))
    stored = cases.c.scan_id, cases.c.slide_key, cases.c.search, cases.c.specimen
    query = sa.select(*stored, scans.c.slide_id).join(scans, scans.c.scan_id == cases.c.scan_id)
    for scan_id, *old_keys, specimen, slide_id in db.execute(query).all():
        name = ", ".join(filter(None, map(specimen.get, ("family_name", "given_name"))))
        words = specimen.get("patient_id"), name, *map(specimen.get, ("order_number", "facility"))
        keys = [identifier_key(slide_id), search_key(" ".join(filter(None, [slide_id, *words])))]
        if keys != old_keys:
            values = {"slide_key": keys[0], "search": keys[1]}
            db.execute(cases.update().filter_by(scan_id=scan_id).values(values))
    for key in db.scalars(sa.select(chat.c.slide_key).distinct()).all():
        if identifier_key(key) != key:
            db.execute(chat.update().filter_by(slide_key=key).values(slide_key=identifier_key(key)))
