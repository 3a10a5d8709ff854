"""Give one person access to the archive, a transaction at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import Field
from sqlalchemy import Connection

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.lab.archive.audit import COMMAND_LINE, add_audit_entry
from smearscope.lab.archive.store import Archive

Role = Literal["technician", "reviewer", "administrator"]  # each may do what those before it may
ROLES: tuple[Role, ...] = get_args(Role)


class User(Frozen):
    """A person who can sign in."""

    name: str
    full_name: str
    role: Role
    active: bool = True
    language: str | None = Field(default=None, exclude=True)  # None follows the browser

    def has(self, role: Role) -> bool:
        """Say whether this person has the rights of a role."""
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role) -> None:
        """Raise `ForbiddenError` unless this person has the rights of a role."""
        if not self.has(role):
            raise ForbiddenError(f"This needs the role of {role}.")


@dataclass(frozen=True)
class Transaction:
    """An open transaction, and the person for whom it runs."""

    db: Connection
    data: Path
    user: User

    def audit(self, action: str, scan_id: str | None = None, **detail: Any) -> None:
        """Record an action of this person's in the audit trail."""
        add_audit_entry(self.db, self.user.name, action, scan_id, **detail)


@dataclass(frozen=True)
class UserSession:
    """An archive and a person, from which that person's transactions are opened."""

    archive: Archive
    user: User

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Transaction]:
        with self.archive.transaction(writing) as db:
            yield Transaction(db, self.archive.data, self.user)

    def audit(self, action: str, scan_id: str | None = None, **detail: Any) -> None:
        """Record an action that changes nothing else in the archive."""
        with self.transaction(writing=True) as tx:
            tx.audit(action, scan_id, **detail)


def program_session(archive: Archive) -> UserSession:
    """Return the session in which Smearscope itself works, for no person."""
    return UserSession(archive, User(name="", full_name="", role="administrator"))


def command_line_session(archive: Archive) -> UserSession:
    """Return a session with every right, as whoever can run commands has them already."""
    return UserSession(archive, User(name=COMMAND_LINE, full_name="", role="administrator"))
