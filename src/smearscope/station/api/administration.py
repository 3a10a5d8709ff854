"""People, tokens, instruments, settings, the outbox and the audit trail."""

from datetime import UTC, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Request, Response
from pydantic import Field

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.lab import accounts, audit_trail, instruments, overview, settings
from smearscope.lab.archive import identity
from smearscope.lab.backup import status, upkeep
from smearscope.lab.messages import outbox
from smearscope.lab.session import User
from smearscope.scope.daemon.messages import Status
from smearscope.station.context import Administrator, Before, CurrentStation, Technician
from smearscope.station.sign_in import check_password, start_session
from smearscope.text import Identifier, Name, Words

router = APIRouter()


class NewToken(Frozen):
    label: Name
    days: int = Field(default=90, ge=1, le=366)


class NewInstrument(Frozen):
    name: Identifier
    replace: bool = True  # any key that this name has


class LanguageChoice(Frozen):
    language: accounts.Language | None  # None follows the browser


class NewPassword(Frozen):
    old: accounts.Password
    new: accounts.Password


@router.get("/me")
def me(session: Technician) -> User:
    """Return the person who is signed in."""
    return session.user


@router.put("/me/password", status_code=204)
def change_password(
    session: Technician,
    station: CurrentStation,
    request: Request,
    response: Response,
    given: NewPassword,
) -> None:
    """Change your own password, which ends your other sessions and your tokens."""
    check_password(request, station, session.user.name, given.old)
    with session.transaction(writing=True) as tx:
        account = accounts.Account(**session.user.model_dump(), password=given.new)
        accounts.save(tx, account, new=False)
        start_session(request, response, tx)


@router.put("/me/language", status_code=204)
def choose_language(session: Technician, given: LanguageChoice) -> None:
    """Choose the language of your pages and printed reports. JSON is always in English."""
    with session.transaction(writing=True) as tx:
        accounts.choose_language(tx, given.language)


@router.post("/me/tokens", status_code=201)
def make_token(session: Technician, request: Request, given: NewToken) -> dict[str, str]:
    """Make a token that has your own rights. It is shown only this once."""
    if "authorization" in request.headers:  # or a token could outlive its own expiry
        raise ForbiddenError("A token is made by signing in, and not with another token.")
    with session.transaction(writing=True) as tx:
        return {"token": accounts.issue_token(tx, timedelta(given.days), given.label)}


@router.delete("/me/tokens/{digest}", status_code=204)
def revoke_token(session: Technician, digest: str) -> None:
    """Revoke one of your tokens, which is named by its SHA-256."""
    with session.transaction(writing=True) as tx:
        accounts.revoke(tx, digest)


@router.get("/users")
def users(session: Administrator) -> list[User]:
    """List all people."""
    with session.transaction() as tx:
        return accounts.all_users(tx.db)


@router.post("/users", status_code=201)
def add_user(session: Administrator, account: accounts.Account) -> User:
    """Add a person."""
    with session.transaction(writing=True) as tx:
        return accounts.save(tx, account, new=True)


@router.put("/users")
def change_user(session: Administrator, account: accounts.Account) -> User:
    """Change a person. People are disabled and never deleted, as their signatures remain."""
    with session.transaction(writing=True) as tx:
        return accounts.save(tx, account, new=False)


@router.get("/administration")
def administration_overview(session: Administrator, station: CurrentStation) -> dict[str, Any]:
    """Show who is signed in, what each microscope is doing, and what is stored."""
    shown = {"state", "slide_id", "slides_done", "slides_total", "undelivered", "controller"}
    microscopes = [
        {"name": name}
        | (link.status or Status()).model_dump(include=shown)
        | ({} if link.status else {"state": "offline"})
        | ({"state": "consultation"} if link.status and link.status.controller is not None else {})
        for name, link in station.microscopes().items()
    ]
    with session.transaction() as tx:
        return {
            "signed_in": overview.signed_in(tx),
            "instruments": microscopes,
            "stored": overview.storage_summary(tx),
            "upkeep": upkeep_state(session, station),
        }


@router.get("/upkeep")
def upkeep_state(session: Administrator, station: CurrentStation) -> dict[str, Any]:
    """Return the backup folder and the retention rule, and how the latest backup went."""
    with session.transaction() as tx:
        plan, last = status.plan(tx.db), status.last_backup(tx.db)
    succeeded_at = last.succeeded_at and last.succeeded_at.replace(tzinfo=UTC)
    return (
        dict(plan)
        | dict(last)
        | {"succeeded_at": succeeded_at, "progress": station.upkeep.progress}
    )


@router.put("/upkeep", status_code=204)
def set_upkeep(session: Administrator, station: CurrentStation, given: status.UpkeepPlan) -> None:
    """Change the backup folder or the retention rule. What is not given stays as it is."""
    with session.transaction(writing=True) as tx:
        has_new_folder = upkeep.save_plan(tx, given)
    if has_new_folder:  # it is empty, however recent the last backup is
        station.upkeep.back_up_next()


@router.post("/upkeep/backup", status_code=202)
def back_up_now(session: Administrator, station: CurrentStation) -> None:
    """Start a backup to the chosen folder."""
    with session.transaction(writing=True) as tx:
        station.upkeep.ask_for_backup(tx)


@router.post("/instruments", status_code=201)
def add_instrument(session: Administrator, given: NewInstrument) -> dict[str, str]:
    """Make a microscope's key, which is shown only now."""
    with session.transaction(writing=True) as tx:
        return {"key": instruments.register(tx, given.name, given.replace)}


@router.delete("/instruments", status_code=204)
def revoke_instrument(session: Administrator, name: Name) -> None:
    """Revoke a microscope's key."""
    with session.transaction(writing=True) as tx:
        instruments.revoke(tx, name)


@router.get("/settings")
def get_settings(session: Administrator) -> dict[str, object]:
    """Return the laboratory's settings, without the FHIR token."""
    with session.transaction() as tx:
        return settings.load(tx.db).shown()


@router.put("/settings", status_code=204)
def set_settings(session: Administrator, given: Annotated[settings.SettingsChange, Body()]) -> None:
    """Change the settings that are given, and keep the others."""
    with session.transaction(writing=True) as tx:
        settings.save(tx, given)


@router.get("/outbox")
def undelivered(session: Administrator) -> list[dict[str, Any]]:
    """List the oldest messages that have not been delivered."""
    with session.transaction() as tx:
        return outbox.listing(tx.db)


@router.post("/outbox/retry", status_code=204)
def retry(session: Administrator) -> None:
    """Try every undelivered message again now."""
    with session.transaction(writing=True) as tx:
        outbox.retry_now(tx)


@router.put("/outbox/{message_id}", status_code=204)
def resolve(
    session: Administrator,
    message_id: Annotated[int, Path(ge=0, lt=2**31)],
    send: Annotated[bool, Body(embed=True)],
) -> None:
    """Send or discard a message that is unconfirmed, refused or abandoned."""
    with session.transaction(writing=True) as tx:
        outbox.resolve(tx, message_id, send)


@router.post("/archive/make-live", status_code=204)
def make_live(session: Administrator) -> None:
    """Let a copy of an archive take the original's place, and send results."""
    with session.transaction(writing=True) as tx:
        if not identity.is_live(tx.db, tx.data):
            identity.make_live(tx.db, tx.data, tx.user.name)


@router.get("/audit")
def audit(
    session: Administrator, before: Before = None, user: Words | None = None
) -> list[dict[str, Any]]:
    """List the audit trail, newest first, 200 entries at a time."""
    with session.transaction() as tx:
        return audit_trail.entries(tx, None, before, 200, user)
