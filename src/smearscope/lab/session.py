"""One person's access to the archive, a transaction at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from sqlalchemy import Connection

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.lab.archive.audit import COMMAND_LINE, add_audit_entry
from smearscope.lab.archive.store import Archive

Role = Literal["technician", "reviewer", "administrator"]  # each may do what those before it may
ROLES: tuple[Role, ...] = get_args(Role)


class User(Frozen):
    name: str
    full_name: str
    role: Role
    active: bool = True

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role) -> None:
        if not self.has(role):
            raise ForbiddenError(f"This needs the role of {role}.")


@dataclass(frozen=True)
class Transaction:
    db: Connection
    data: Path
    user: User

    def audit(self, action: str, scan_id: str | None = None, **detail: Any) -> None:
        add_audit_entry(self.db, self.user.name, action, scan_id, **detail)


@dataclass(frozen=True)
class UserSession:
    archive: Archive
    user: User

    @contextmanager
    def transaction(self, writing: bool = False) -> Iterator[Transaction]:
        with self.archive.transaction(writing) as db:
            yield Transaction(db, self.archive.data, self.user)


def command_line_session(archive: Archive) -> UserSession:
    """For commands. Whoever can run them on the data folder has every right already."""
    return UserSession(archive, User(name=COMMAND_LINE, full_name="", role="administrator"))
