"""The microscopes on which slides are read by hand: each one's camera and its scale."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator
from sqlalchemy import Connection, delete, select

from smearscope.drivers.wiring import UsbSettings
from smearscope.errors import NotFoundError, RefusedError
from smearscope.frozen import Frozen
from smearscope.lab.archive import tables
from smearscope.lab.session import Transaction
from smearscope.text import Words, identifier_key

_KEY, _MOST = "hand microscopes", 50


class StationCamera(Frozen):
    """A camera on the station's own computer. With neither, pictures come from the browser."""

    usb: UsbSettings | None = None
    config: str | None = Field(default=None, max_length=1000, description="A .cfg file's path")


class HandMicroscope(Frozen):
    """Its scale is a pixel size or, for a camera at an eyepiece, the width of the visible disc."""

    name: Words = Field(min_length=1)
    camera: StationCamera = StationCamera()
    instrument: Words = ""  # the site whose stain lot its slides belong to, if not the station
    um_per_px: float | None = Field(default=None, ge=0.01, le=0.6)
    frame_px: tuple[PositiveInt, PositiveInt] | None = None  # the size at which that was measured
    disc_um: float | None = Field(default=None, ge=100, le=700)

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if (self.um_per_px is None) == (self.disc_um is None):
            raise ValueError("give either a pixel size or the width of the eyepiece's disc")
        return self


def all_microscopes(db: Connection) -> list[HandMicroscope]:
    stored = db.scalar(select(tables.settings.c.value).filter_by(name=_KEY))
    return [HandMicroscope.from_stored(each) for each in stored or ()]


def find(db: Connection, name: str) -> HandMicroscope:
    for each in all_microscopes(db):
        if identifier_key(each.name) == identifier_key(name):
            return each
    raise NotFoundError(f"There is no microscope {name} for reading by hand.")


def save(tx: Transaction, microscope: HandMicroscope) -> None:
    """Add a microscope, or replace the one that has its name."""
    if len(others := _without(tx.db, microscope.name)) >= _MOST:
        raise RefusedError(f"There can be no more than {_MOST} microscopes.")
    _store(tx, [*others, microscope])
    tx.audit("hand microscope saved", **microscope.model_dump(mode="json", exclude_defaults=True))


def remove(tx: Transaction, name: str) -> None:
    _store(tx, _without(tx.db, find(tx.db, name).name))
    tx.audit("hand microscope removed", name=name)


def _without(db: Connection, name: str) -> list[HandMicroscope]:
    return [e for e in all_microscopes(db) if identifier_key(e.name) != identifier_key(name)]


def _store(tx: Transaction, microscopes: list[HandMicroscope]) -> None:
    record = [each.model_dump(mode="json") for each in microscopes]
    tx.db.execute(delete(tables.settings).filter_by(name=_KEY))
    tx.db.execute(tables.settings.insert().values(name=_KEY, value=record))
