"""People, tokens, instruments, settings, the outbox and the audit trail."""

from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Request, Response
from pydantic import Field

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.scope.archive import identity
from smearscope.scope.daemon.messages import Status
from smearscope.scope.laboratory import accounts, instruments, outbox, overview, settings, trail
from smearscope.scope.laboratory.desk import User
from smearscope.scope.station.context import Administrator, Before, Here, Technician
from smearscope.scope.station.sign_in import check_password, start_session
from smearscope.text import Identifier, Name, Words

router = APIRouter()


class NewToken(Frozen):
    label: Name
    days: int = Field(default=90, ge=1, le=366)


class NewInstrument(Frozen):
    name: Identifier
    replace: bool = True  # any key that this name has


class NewPassword(Frozen):
    old: accounts.Password
    new: accounts.Password


@router.get("/me")
def me(desk: Technician) -> User:
    return desk.user


@router.put("/me/password", status_code=204)
def change_password(
    desk: Technician, station: Here, request: Request, response: Response, given: NewPassword
) -> None:
    """Ends this person's other sessions, and their tokens."""
    check_password(request, station, desk.user.name, given.old)
    with desk(writing=True) as work:
        accounts.save(work, accounts.Account(**dict(desk.user), password=given.new), new=False)
        start_session(request, response, work)


@router.post("/me/tokens", status_code=201)
def make_token(desk: Technician, request: Request, given: NewToken) -> dict[str, str]:
    """It has this person's rights, and is shown only now."""
    if "authorization" in request.headers:  # or a token could outlive its own expiry
        raise ForbiddenError("A token is made by signing in, and not with another token.")
    with desk(writing=True) as work:
        return {"token": accounts.issue(work, timedelta(given.days), given.label)}


@router.delete("/me/tokens/{digest}", status_code=204)
def revoke_token(desk: Technician, digest: str) -> None:
    """`digest` is the token's SHA-256."""
    with desk(writing=True) as work:
        accounts.revoke(work, digest)


@router.get("/users")
def users(desk: Administrator) -> list[User]:
    with desk() as work:
        return accounts.everyone(work.db)


@router.post("/users", status_code=201)
def add_user(desk: Administrator, account: accounts.Account) -> User:
    with desk(writing=True) as work:
        return accounts.save(work, account, new=True)


@router.put("/users")
def change_user(desk: Administrator, account: accounts.Account) -> User:
    """People are disabled and never deleted, since their signatures remain."""
    with desk(writing=True) as work:
        return accounts.save(work, account, new=False)


@router.get("/administration")
def oversee(desk: Administrator, station: Here) -> dict[str, Any]:
    """Who is signed in, each microscope with its queue, and what is stored."""
    shown = {"state", "slide_id", "slides_done", "slides_total", "undelivered", "controller"}
    microscopes = [
        {"name": name}
        | (link.status or Status()).model_dump(include=shown)
        | ({} if link.status else {"state": "offline"})
        | ({"state": "consultation"} if link.status and link.status.controller is not None else {})
        for name, link in station.microscopes().items()
    ]
    with desk() as work:
        return {
            "signed_in": overview.signed_in(work),
            "instruments": microscopes,
            "stored": overview.stored(work),
        }


@router.post("/instruments", status_code=201)
def add_instrument(desk: Administrator, given: NewInstrument) -> dict[str, str]:
    """Make a microscope's key, which is shown only now."""
    with desk(writing=True) as work:
        return {"key": instruments.register(work, given.name, given.replace)}


@router.delete("/instruments", status_code=204)
def revoke_instrument(desk: Administrator, name: Name) -> None:
    with desk(writing=True) as work:
        instruments.revoke(work, name)


@router.get("/settings")
def get_settings(desk: Administrator) -> dict[str, object]:
    with desk() as work:
        return settings.load(work.db).shown()


@router.put("/settings", status_code=204)
def set_settings(desk: Administrator, given: Annotated[settings.SettingsChange, Body()]) -> None:
    with desk(writing=True) as work:
        settings.save(work, given)


@router.get("/outbox")
def undelivered(desk: Administrator) -> list[dict[str, Any]]:
    with desk() as work:
        return outbox.listing(work.db)


@router.post("/outbox/retry", status_code=204)
def retry(desk: Administrator) -> None:
    with desk(writing=True) as work:
        outbox.retry_now(work)


@router.put("/outbox/{message_id}", status_code=204)
def resolve(
    desk: Administrator,
    message_id: Annotated[int, Path(ge=0, lt=2**31)],
    send: Annotated[bool, Body(embed=True)],
) -> None:
    """Send or discard a message that is unconfirmed, refused or abandoned."""
    with desk(writing=True) as work:
        outbox.resolve(work, message_id, send)


@router.post("/archive/make-live", status_code=204)
def make_live(desk: Administrator) -> None:
    """Let a copy of an archive take the original's place, and send results."""
    with desk(writing=True) as work:
        if not identity.is_live(work.db, work.data):
            identity.make_live(work.db, work.data, work.user.name)


@router.get("/audit")
def audit(
    desk: Administrator, before: Before = None, user: Words | None = None
) -> list[dict[str, Any]]:
    """Newest first, 200 at a time."""
    with desk() as work:
        return trail.entries(work, None, before, 200, user)
