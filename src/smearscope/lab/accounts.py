"""Manage people, their passwords and their tokens. Only hashes of secrets are stored."""

import hashlib
import secrets
import threading
import unicodedata
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from pydantic import AfterValidator, Field
from sqlalchemy import Connection, delete, select, update

from smearscope.errors import InputError, NotFoundError, RefusedError, StorageError
from smearscope.frozen import Frozen
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.store import Archive
from smearscope.lab.archive.tables import tokens, users
from smearscope.lab.session import Role, Transaction, User
from smearscope.text import Identifier, Name
from smearscope.translation.translator import languages

SESSION_LIFETIME = timedelta(hours=12)
IDLE_LIMIT = timedelta(hours=1)
MIN_PASSWORD_LENGTH = 10
_ACTIVITY_SAVED_EVERY = timedelta(minutes=1)
_SHOWN = [users.c[name] for name in User.model_fields]
_HASHING = threading.BoundedSemaphore(2)  # each hash takes 64 MB, however many people sign in


def login_name(typed: str) -> str:
    """Return the form in which a sign-in name is stored, whatever its letter case."""
    return unicodedata.normalize("NFKC", typed).casefold().strip()


def _installed(language: str) -> str:
    if language not in languages():
        raise ValueError(f"must be one of {', '.join(languages())}")
    return language


Language = Annotated[str, AfterValidator(_installed)]
Login = Annotated[Identifier, AfterValidator(login_name)]
Password = Annotated[str, Field(max_length=200)]


class Account(Frozen):
    """A person's account, as an administrator enters it."""

    name: Login
    full_name: Name
    role: Role
    active: bool = True
    password: Password | None = None  # None keeps the old one


def all_users(db: Connection) -> list[User]:
    """Return every person, disabled or not, in order of name."""
    return [User(**row) for row in db.execute(select(*_SHOWN).order_by(users.c.name)).mappings()]


def is_set_up(db: Connection) -> bool:
    """Say whether an administrator with a password exists."""
    able = select(users.c.name).filter_by(role="administrator", active=True)
    return bool(db.scalar(able.where(users.c.password_hash.is_not(None))))


def save(tx: Transaction, account: Account, new: bool) -> User:
    """Add or change an account.

    Setting a password or disabling the account ends all its sessions and tokens.
    """
    db, values, was_set_up = tx.db, account.model_dump(exclude={"password"}), is_set_up(tx.db)
    exists = db.scalar(select(users.c.name).filter_by(name=account.name))
    if new and exists:
        raise RefusedError(f"There is a user {account.name} already.")
    if not (new or exists):
        raise NotFoundError(f"There is no user {account.name}.")
    user = User(**values)
    if account.password is not None:
        if len(account.password) < MIN_PASSWORD_LENGTH or len(set(account.password)) < 4:
            raise InputError(
                f"A password needs {MIN_PASSWORD_LENGTH} or more characters, and varied ones."
            )
        values["password_hash"] = _hash(account.password)
    db.execute((users.insert() if new else update(users).filter_by(name=user.name)).values(values))
    if was_set_up and not is_set_up(db):
        raise RefusedError("The last administrator cannot be removed.")
    if account.password is not None or not account.active:
        db.execute(delete(tokens).filter_by(user=user.name))
    tx.audit("user saved", **user.model_dump(), new_password=account.password is not None)
    return user


def choose_language(tx: Transaction, language: str | None) -> None:
    """Set the current person's language. With None, pages follow the browser's."""
    tx.db.execute(update(users).filter_by(name=tx.user.name).values(language=language))


def verify(archive: Archive, name: str, password: str) -> User | None:
    """Return the person with this name and password, or None.

    An unknown name takes as long as a wrong password, so the time gives no name away.
    """
    with archive.transaction() as db:
        row = db.execute(select(users).filter_by(name=name, active=True)).mappings().first()
    if row is None or row["password_hash"] is None:
        _hash(password)
        return None
    try:
        with _HASHING:
            PasswordHasher().verify(row["password_hash"], _normalised(password))
    except VerificationError:
        return None
    return User(**{key: row[key] for key in User.model_fields})


def issue_token(tx: Transaction, lifetime: timedelta, label: str | None = None) -> str:
    """Make a token for the current person. One without a label is a browser's session."""
    token = secrets.token_urlsafe(32)
    tx.db.execute(delete(tokens).where(tokens.c.expires_at < now()))
    times = {"expires_at": now() + lifetime, "used_at": now()}
    tx.db.execute(
        tokens.insert().values(digest=digest(token), user=tx.user.name, label=label, **times)
    )
    tx.audit("token issued", label=label) if label else tx.audit("signed in")
    return token


def revoke(tx: Transaction, token_digest: str) -> None:
    """End one of the current person's tokens or sessions."""
    tx.db.execute(delete(tokens).filter_by(digest=token_digest, user=tx.user.name))
    tx.audit("token or session ended")


def tokens_of(tx: Transaction) -> list[dict[str, Any]]:
    """Return the tokens that the current person has made for programs."""
    query = select(tokens).filter_by(user=tx.user.name).where(tokens.c.label.is_not(None))
    return [dict(row) for row in tx.db.execute(query.order_by(tokens.c.expires_at)).mappings()]


def user_of_token(archive: Archive, token: str, is_activity: bool) -> User | None:
    """Return the person whose token this is, or None if it has expired.

    Only a request that `is_activity` postpones the end of an idle session.
    """
    key = {"digest": digest(token)}
    query = select(tokens, *_SHOWN).filter_by(**key).join(users).where(users.c.active)
    with archive.transaction() as db:
        row = db.execute(query).mappings().first()
    if (
        row is None
        or row["expires_at"] < now()
        or (not row["label"] and abs(now() - row["used_at"]) > IDLE_LIMIT)  # or the clock went back
    ):
        return None
    if is_activity and row["used_at"] + _ACTIVITY_SAVED_EVERY < now():
        with (
            suppress(StorageError),
            archive.transaction(writing=True) as db,
        ):  # the disk may be full
            db.execute(update(tokens).filter_by(**key).values(used_at=now()))
    return User(**{name: row[name] for name in User.model_fields})


def digest(token: str) -> str:
    """Return the hash under which a token or a key is stored."""
    return hashlib.sha256(token.encode()).hexdigest()


def _hash(password: str) -> str:
    with _HASHING:
        return PasswordHasher().hash(_normalised(password))


def _normalised(password: str) -> str:
    return unicodedata.normalize("NFKC", password)
