"""The laboratory's own settings, which an administrator changes at the station."""

import re
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Literal
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl
from sqlalchemy import Connection, delete, select

from smearscope.errors import InputError
from smearscope.frozen import Frozen
from smearscope.lab.archive import tables
from smearscope.lab.session import Transaction
from smearscope.network import is_loopback
from smearscope.text import Words, on_input

Channel = Literal["hl7", "fhir"]
_KEY = "laboratory"


def _host(typed: str) -> str:
    with suppress(ValueError):
        return str(ip_address(typed.strip(" []")))
    if ":" in typed:
        raise ValueError("must be the name or the address alone; the port has a box of its own")
    if (host := typed.strip()) and not re.fullmatch(r"([\w-]{1,63}\.?){1,10}+", host, re.ASCII):
        raise ValueError("must be a computer's name, such as lis.example, or its address")
    return host


def _server(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and not is_loopback(url.host or ""):
        raise ValueError("must start with https://, unless it is on this computer")
    if url.username or url.query:
        raise ValueError("must be the server's base address alone")
    return url


def _token(typed: str) -> str:
    if not re.fullmatch(r"[!-~]{0,8000}", token := typed.strip()):
        raise ValueError("must be one word of plain letters, digits and marks")
    return token


def _uri(typed: str) -> str:
    if not re.fullmatch(r"([a-z][a-z0-9+.-]*:\S{1,200})?", uri := typed.strip()):
        raise ValueError("must be an address such as https://hospital.example/patients")
    return uri


ServerUrl = Annotated[
    Annotated[HttpUrl, AfterValidator(_server)] | None, BeforeValidator(lambda url: url or None)
]


class LabSettings(Frozen):
    """The laboratory's name, its grading scale, and where its results are sent."""

    name: Words = ""
    scale: Literal["WHO", "CDC"] = "WHO"
    hl7_host: Annotated[str, on_input(_host)] = ""
    hl7_port: int = Field(default=2575, ge=1, le=65535)
    hl7_application: Words = ""
    hl7_facility: Words = ""
    fhir_url: ServerUrl = None
    fhir_token: Annotated[str, on_input(_token)] = ""
    fhir_patient_system: Annotated[str, on_input(_uri)] = ""  # that patient IDs belong to

    @property
    def channels(self) -> list[Channel]:
        """The kinds of message that have an address to go to."""
        wanted: dict[Channel, object] = {"hl7": self.hl7_host, "fhir": self.fhir_url}
        return [channel for channel, address in wanted.items() if address]

    def shown(self) -> dict[str, object]:
        """Return the settings without the secret token."""
        return self.model_dump(mode="json", exclude={"fhir_token"})


class SettingsChange(LabSettings):
    """A change to the settings. What is not given stays, as does a token given as empty."""

    remove_fhir_token: bool = False


def load(db: Connection) -> LabSettings:
    """Return the stored settings, or the defaults."""
    return LabSettings.from_stored(read_value(db, _KEY))


def read_value(db: Connection, name: str) -> object:
    """Return one row of the table of settings, or an empty record."""
    return db.scalar(select(tables.settings.c.value).filter_by(name=name)) or {}


def write_value(db: Connection, name: str, value: object) -> None:
    """Replace one row of the table of settings."""
    db.execute(delete(tables.settings).filter_by(name=name))
    db.execute(tables.settings.insert().values(name=name, value=value))


def for_sending(db: Connection) -> LabSettings:
    """Return the settings with a system for patient IDs: by default, this archive's own."""
    lab, own = load(db), UUID(db.scalar(select(tables.identity.c.archive_id))).urn
    return lab.model_copy(update={"fhir_patient_system": lab.fhir_patient_system or own})


def save(tx: Transaction, change: SettingsChange) -> None:
    """Apply a change to the settings."""
    old = load(tx.db)
    given = {key: getattr(change, key) for key in change.model_fields_set - {"remove_fhir_token"}}
    new = old.model_copy(update=given)
    token = change.fhir_token or ("" if change.remove_fhir_token else old.fhir_token)
    if token and not change.fhir_token and _origin(new.fhir_url) != _origin(old.fhir_url):
        raise InputError(
            "The stored token is for the old FHIR server, and is never sent to another. Type the "
            "token again, or tick “Remove the token”."
        )
    record = new.model_dump(mode="json") | {"fhir_token": token}
    write_value(tx.db, _KEY, record)
    tx.audit("settings changed", to=new.shown())


def _origin(url: HttpUrl | None) -> tuple[object, ...] | None:
    return (url.scheme, url.host, url.port) if url else None
