"""The routes that sign people in and out, and make the first administrator."""

import re
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse

from smearscope.errors import ForbiddenError
from smearscope.frozen import Frozen
from smearscope.lab import accounts
from smearscope.lab.archive.audit import add_audit_entry
from smearscope.lab.session import Transaction, User, UserSession, command_line_session
from smearscope.station.context import CurrentStation, Station, Technician
from smearscope.station.middleware import cookie_name, token_of
from smearscope.station.rendering import render
from smearscope.text import Name, Words

router = APIRouter()
Code = Annotated[str, Query(max_length=100)]
_DEMO = accounts.Account(name="demo", full_name="Demo user", role="administrator")


class Credentials(Frozen):
    name: accounts.Login
    password: accounts.Password


class FirstAdministrator(Credentials):
    code: Words
    full_name: Name


@router.get("/sign-in")
def sign_in_page(request: Request, station: CurrentStation, then: str = "/") -> Response:
    with station.archive.transaction() as db:
        if not accounts.is_set_up(db) and not station.demo:
            return RedirectResponse("/set-up", 303)
    is_own_page = re.fullmatch(r"(/[\w-]+)*/?(\?[\w%+=&.~*-]*)?", then) and then.startswith("/")
    return render(request, "sign_in", then=then if is_own_page else "/")


@router.post("/sign-in", status_code=204)
def sign_in(
    request: Request, response: Response, station: CurrentStation, given: Credentials
) -> None:
    user = check_password(request, station, given.name, given.password)
    with UserSession(station.archive, user).transaction(writing=True) as tx:
        start_session(request, response, tx)


@router.get("/set-up")
def set_up_page(request: Request, station: CurrentStation, code: Code = "") -> Response:
    with station.archive.transaction() as db:
        if accounts.is_set_up(db):
            return RedirectResponse("/sign-in", 303)
    return render(request, "set_up", code=code)


@router.post("/set-up", status_code=204)
def set_up(
    request: Request, response: Response, station: CurrentStation, given: FirstAdministrator
) -> None:
    if not station.code.matches(given.code):
        raise ForbiddenError("That is not the code in the station's terminal.")
    account = accounts.Account(**given.model_dump(exclude={"code"}), role="administrator")
    with command_line_session(station.archive).transaction(writing=True) as tx:
        if accounts.is_set_up(tx.db):
            raise ForbiddenError("This station has been set up already.")
        start_session(
            request, response, Transaction(tx.db, tx.data, accounts.save(tx, account, True))
        )
    station.code.renew()


@router.get("/enter")
def enter_demo(request: Request, station: CurrentStation, code: Code = "") -> Response:
    """Sign in as the demo's user, who has no password, by the link that the demo printed."""
    if not (station.demo and station.code.matches(code)):
        raise ForbiddenError("This link has expired.")
    response = RedirectResponse("/", 303)
    with command_line_session(station.archive).transaction(writing=True) as tx:
        if accounts.is_set_up(tx.db):
            return response
        new = all(each.name != _DEMO.name for each in accounts.all_users(tx.db))
        start_session(request, response, Transaction(tx.db, tx.data, accounts.save(tx, _DEMO, new)))
    return response


@router.post("/sign-out", status_code=204)
def sign_out(request: Request, response: Response, session: Technician) -> None:
    with session.transaction(writing=True) as tx:
        accounts.revoke(tx, accounts.digest(token_of(request)))
    response.delete_cookie(cookie_name(request))
    response.headers["Clear-Site-Data"] = '"cache"'


def check_password(request: Request, station: Station, name: str, password: str) -> User:
    """Return the person with this name and password, or refuse and record the failure."""
    address = request.client.host if request.client else ""
    station.throttle.attempt(name, address)
    if user := accounts.verify(station.archive, name, password):
        station.throttle.succeeded(name, address)
        return user
    with station.archive.transaction(writing=True) as db:
        # An unknown name may be a password typed in the wrong box.
        known = any(each.name == name for each in accounts.all_users(db))
        add_audit_entry(db, name if known else "", "password refused", address=address)
    raise HTTPException(403, "The name or the password is wrong.")


def start_session(request: Request, response: Response, tx: Transaction) -> None:
    """Sign the current person in, by giving their browser a cookie."""
    token, secure = (
        accounts.issue_token(tx, accounts.SESSION_LIFETIME),
        request.scope["scheme"] == "https",
    )
    response.set_cookie(
        cookie_name(request), token, httponly=True, samesite="strict", secure=secure
    )
