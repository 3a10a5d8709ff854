"""The archive's schema. Every change to it needs a migration in `migrations/versions`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

metadata = MetaData()

identity = Table(  # one row, which says where the live archive is
    "identity",
    metadata,
    Column("archive_id", Text, primary_key=True),
    *(Column(name, Text, nullable=False) for name in ("computer", "folder", "stamp")),
)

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
    Column("standard_fields", Float, nullable=False),
    Column("started_at", DateTime, nullable=False, index=True),  # UTC
    Column("simulated", Boolean, nullable=False, index=True),
    Column("model", Text, nullable=False),
    Column("folder", Text, nullable=False),  # within the data folder
    Column("flags", JSON, nullable=False, server_default="[]"),
    Column("headline", Text),
    Column("reanalysis_of", Text),
    Column("figures", JSON, nullable=False, server_default="{}"),  # the assay's own
)

# A scan as the laboratory works on it. The table above only indexes the scan folders.
cases = Table(
    "cases",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("slide_key", Text, nullable=False, index=True),
    Column("started_at", DateTime, nullable=False),
    Column("day", Date, nullable=False),  # local
    Column("state", Text, nullable=False),
    Column("result", Text),  # as last signed, or else provisional
    Column("version", Integer, nullable=False),  # counts changes
    Column("revision", Integer, nullable=False),  # counts signatures
    Column("amendment", Text),  # the reason for the one under way
    Column("specimen", JSON, nullable=False),  # this and the next three are those in force
    Column("search", Text, nullable=False),
    Column("lot", Text),
    Column("control", Text),
    Column("control_state", Text),
    Column("continues", Text, index=True),
    Column("assay", Text, nullable=False, server_default="afb"),
    Column("draft", JSON(none_as_null=True)),  # the details, as an unsigned amendment has them
    Column("amended_by", Text),  # who began that amendment
    Column("changed_by", Text),  # who made the latest version
    Column("aged_from", Date),  # in place of `day` for pruning, if the clock was behind
    Column("rules_version", Integer, nullable=False, server_default="0"),  # that gave `result`
    Column("specimen_id", Text, index=True),  # of a patient's sputum slide
    Column("reading", JSON(none_as_null=True)),  # in force, if it was read by eye
    Column("fields_deleted", Boolean, nullable=False, server_default=false()),  # by retention
    # The register's filters and order, so that a search reads no row that it does not show.
    Index("ix_cases_register", "started_at", "day", "state", "result", "slide_key", "search"),
    Index("ix_cases_state", "state", "started_at"),
    Index("ix_cases_controls", "control_state", "lot"),
    Index("ix_cases_day", "day", "control", "state", "result", "assay"),
)

specimens = Table(
    "specimens",
    metadata,
    Column("specimen_id", Text, primary_key=True),
    Column("number", Text, nullable=False),  # the laboratory's, which is also its slide's ID
    Column("number_key", Text, nullable=False, index=True),
    Column("patient_key", Text, nullable=False, index=True),
    Column("search", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("received_at", DateTime, nullable=False),
    Column("day", Date, nullable=False),  # local
    Column("version", Integer, nullable=False),  # counts changes
    Column("registered_by", Text),  # nobody, if it is known only from a slide
    *(Column(name, Text) for name in ("rejection", "xpert", "culture")),
    Column("result", Text),  # this and the next two follow from its slides
    Column("reported_at", DateTime),  # when the first was signed
    Column("simulated", Boolean, nullable=False, server_default=false()),
    Column("purpose", Text),  # as in its details
    Index("ix_specimens_register", "received_at", "result", "rejection", "search", "specimen_id"),
    Index(  # what the quarterly report counts
        "ix_specimens_day",
        *("day", "simulated", "result", "purpose", "rejection", "received_at", "reported_at"),
    ),
)

marks = Table(
    "marks",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("number", Integer, primary_key=True),  # added objects follow the manifest's
    Column("verdict", Text, nullable=False),
    Column("field", Integer),  # these three place an added object
    Column("x_px", Float),
    Column("y_px", Float),
    Column("label", Text),
)

signatures = Table(  # append-only, by trigger
    "signatures",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("user", Text, nullable=False),
    Column("record", JSON, nullable=False),
)

audit = Table(  # append-only, by trigger
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", DateTime, nullable=False, index=True),
    Column("user", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("scan_id", Text, index=True),
    Column("detail", JSON, nullable=False),
)

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    Column("full_name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("password_hash", Text),
    Column("active", Boolean, nullable=False),
    Column("language", Text),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("user", ForeignKey("users.name"), nullable=False),
    Column("label", Text),  # a browser's session has none
    Column("expires_at", DateTime, nullable=False),
    Column("used_at", DateTime, nullable=False),
)

lots = Table(
    "lots",
    metadata,
    Column("name", Text, primary_key=True),
    Column("opened_at", DateTime, nullable=False),
    Column("serial", Integer, nullable=False, server_default="0"),  # the highest is in use
    Column("instrument", Text),  # the microscope at another site whose lot it is
)

rechecks = Table(
    "rechecks",
    metadata,
    Column("scan_id", ForeignKey("scans.scan_id"), primary_key=True),
    Column("drawn_at", DateTime, nullable=False),
    Column("first_grade", Text, nullable=False),
    Column("controller", ForeignKey("users.name"), nullable=False),
    Column("second_grade", Text),
    Column("settled_grade", Text),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("scan_id", ForeignKey("scans.scan_id"), nullable=False, index=True),
    Column("revision", Integer, nullable=False),
    Column("channel", Text, nullable=False),
    Column("lot", Text),  # whose failed control would hold it
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("due_at", DateTime, nullable=False),
    Column("error", Text),
    Column("kind", Text, nullable=False, server_default="result"),  # or a "retraction" of it
    Column("may_have_arrived", Boolean, nullable=False, server_default=false()),
)

settings = Table(
    "settings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", JSON, nullable=False),
)

atlas = Table(
    "atlas",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("serial", Integer, nullable=False, index=True),  # of its latest change of state
    *(Column(name, Text, nullable=False) for name in ("kind", "state", "label", "user")),
    *(Column(name, Text, nullable=False) for name in ("diagnosis", "case_data", "case_name")),
    Column("at", DateTime, nullable=False),
    Column("scan_id", Text, index=True),
    Column("number", Integer),
    Column("um_per_px", Float, nullable=False),
    Column("digest", Text, nullable=False, index=True),  # of the picture
    Column("embedding", LargeBinary, nullable=False),
    Column("signature", LargeBinary),
    Column("outline", LargeBinary),
    Column("picture", LargeBinary, nullable=False),
    Index("ix_atlas_census", "kind", "state", "label"),
)

instruments = Table(
    "instruments",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, unique=True),  # of its key; none once that is revoked
)

holdings = Table(  # what each scan's folder takes up on the disk
    "holdings",
    metadata,
    Column("scan_id", Text, primary_key=True),
    Column("instrument", Text),  # that delivered it
    Column("images", Integer, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
)

chat = Table(
    "chat",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("slide_key", Text, nullable=False, index=True),
    Column("at", DateTime, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("user", "author", "text")),
)
