"""One person's access to the archive, a transaction at a time."""

import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field
from sqlalchemy import Connection

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.scope.archive.intake import note
from smearscope.scope.archive.store import Archive

Role = Literal["technician", "reviewer", "administrator"]  # each may do what those before it may
ROLES: tuple[Role, ...] = get_args(Role)


def _one_line(text: str) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    if any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in text):
        raise ValueError("holds a control character or broken text")
    return text


def _filled(text: str) -> str:
    if not text:
        raise ValueError("must not be empty")
    return text


Words = Annotated[str, Field(max_length=80), AfterValidator(_one_line)]
Name = Annotated[Words, AfterValidator(_filled)]
Remark = Annotated[str, Field(max_length=300), AfterValidator(_one_line)]
Reason = Annotated[Remark, AfterValidator(_filled)]


class User(Frozen):
    name: str
    full_name: str
    role: Role
    active: bool = True

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def need(self, role: Role) -> None:
        if not self.has(role):
            raise ForbiddenError(f"This needs the role of {role}.")


@dataclass(frozen=True)
class Work:
    db: Connection
    data: Path
    user: User

    def note(self, action: str, scan_id: str | None = None, **detail: Any) -> None:
        note(self.db, self.user.name, action, scan_id, **detail)


@dataclass(frozen=True)
class Desk:
    archive: Archive
    user: User

    @contextmanager
    def __call__(self, writing: bool = False) -> Iterator[Work]:
        with self.archive.transaction(writing) as db:
            yield Work(db, self.archive.data, self.user)


def at_the_machine(archive: Archive) -> Desk:
    """For commands. Whoever can run them on the data folder has every right already."""
    return Desk(archive, User(name="(command line)", full_name="", role="administrator"))
