"""The laboratory's own settings, which an administrator changes at the station."""

from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl
from sqlalchemy import Connection, delete, select

from smearscope.frozen import Frozen
from smearscope.scope.archive import tables
from smearscope.scope.laboratory.desk import Words, Work

Channel = Literal["hl7", "fhir"]
_KEY = "laboratory"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _private(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and not is_loopback(url.host or ""):
        raise ValueError("must start with https://, unless it is on this computer")
    if url.username or url.query:
        raise ValueError("must be the server's base address alone")
    return url


class LabSettings(Frozen):
    name: Words = ""
    scale: Literal["WHO", "CDC"] = "WHO"
    hl7_host: str = Field(default="", pattern=r"^[A-Za-z0-9.:-]{0,253}$")
    hl7_port: int = Field(default=2575, ge=1, le=65535)
    hl7_application: Words = ""
    hl7_facility: Words = ""
    fhir_url: Annotated[HttpUrl, AfterValidator(_private)] | None = None
    fhir_token: str = Field(default="", pattern=r"^[!-~]*$", max_length=8000)

    @property
    def channels(self) -> list[Channel]:
        wanted: dict[Channel, object] = {"hl7": self.hl7_host, "fhir": self.fhir_url}
        return [channel for channel, address in wanted.items() if address]

    def shown(self) -> dict[str, object]:
        return self.model_dump(mode="json", exclude={"fhir_token"})


def load(db: Connection) -> LabSettings:
    stored = db.scalar(select(tables.settings.c.value).filter_by(name=_KEY))
    return LabSettings.model_validate(stored or {})


def save(work: Work, settings: LabSettings) -> None:
    """An empty token keeps the stored one, but never for another server."""
    old = load(work.db)
    if not settings.fhir_token and settings.fhir_url == old.fhir_url:
        settings = settings.model_copy(update={"fhir_token": old.fhir_token})
    work.db.execute(delete(tables.settings).filter_by(name=_KEY))
    work.db.execute(
        tables.settings.insert().values(name=_KEY, value=settings.model_dump(mode="json"))
    )
    work.note("settings changed", to=settings.shown())
