import mimetypes
import re
import socket
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import httpx
import pytest
from argon2 import PasswordHasher
from fastapi import HTTPException
from fastapi.routing import iter_route_contexts
from starlette.websockets import WebSocketDisconnect

from smearscope.lab import accounts
from smearscope.station.throttle import Throttle
from testkit.station import ORIGIN, Lab
from tests.station.browser import PASSWORD, next_url

PUBLIC = {"/catalogue.js", "/health", "/openapi.json", "/sign-in", "/set-up", "/enter"}
SLIDE = "/api/slides/{scan_id}"
# Stated here, apart from the code. Whatever else is not public is for any signed-in person.
FOR_REVIEWERS = {
    "GET /review",
    f"PUT {SLIDE}/objects/{{number}}",
    f"POST {SLIDE}/objects",
    f"POST {SLIDE}/objects/{{number}}/visit",
    f"POST {SLIDE}/more-fields",
    f"POST {SLIDE}/signature",
    f"POST {SLIDE}/amendment",
    f"DELETE {SLIDE}/amendment",
    "POST /api/lots/release",
    "POST /api/rechecks",
    "POST /api/rechecks/reassign",
    "PUT /api/atlas",
    *("GET /cell-model", "GET /api/cell-model", "POST /api/cell-model"),
    f"POST {SLIDE}/objects/{{number}}/atlas",
}
FOR_ADMINISTRATORS = {
    *("POST /api/microscope/set-up", "DELETE /api/microscope/set-up"),
    *("POST /api/microscope/set-up/actions", "GET /api/microscope/set-up/problem.jpg"),
    "DELETE /api/microscope/connection",
    *("PUT /api/by-hand/microscopes", "DELETE /api/by-hand/microscopes"),
    *("POST /api/by-hand/micrometer", "POST /api/by-hand/uploads/micrometer"),
    "GET /api/by-hand/cameras",
    *("PUT /api/cell-model", "DELETE /api/cell-model"),
    *("GET /settings", "GET /audit", "GET /api/audit", "GET /api/outbox", "POST /api/outbox/retry"),
    *("GET /api/settings", "PUT /api/settings", "GET /api/users", "POST /api/users"),
    *("PUT /api/users", "GET /administration", "GET /api/administration"),
    *("POST /api/instruments", "DELETE /api/instruments"),
    *("PUT /api/outbox/{message_id}", "POST /api/archive/make-live"),
    *("GET /api/upkeep", "PUT /api/upkeep", "POST /api/upkeep/backup"),
}


def test_every_route_refuses_a_stranger_and_a_lesser_role(lab):
    scan_id, walked = lab.scan(accepted=1).id, set()
    people = [lab.person("technician"), lab.reviewer, lab.person("administrator")]
    for route in iter_route_contexts(lab.app.routes):
        for method in sorted(route.methods or ()) if route.path not in PUBLIC else ():
            url = re.sub(r"{\w+}", "0", route.path.replace("{scan_id}", scan_id))
            walked.add(name := f"{method} {route.path}")
            for stranger in (lab.stranger(), lab.stranger(Authorization="Bearer guess")):
                reply = stranger.request(method, url, content=b"{")
                sent_to = reply.headers.get("location", "").partition("?")[0]
                expected = (401, "") if url.startswith("/api") else (303, "/sign-in")
                assert (reply.status_code, sent_to) == expected, name
            least = (
                3
                if "/uplink/" in url
                else 2
                if name in FOR_ADMINISTRATORS
                else name in FOR_REVIEWERS
            )
            for rank, person in enumerate(people if url != "/sign-out" else []):
                status = person.request(method, url, json={}).status_code
                if name != "POST /api/me/tokens":
                    assert (status in (401, 403)) == (rank < least), (name, rank, status)
    assert walked > FOR_REVIEWERS | FOR_ADMINISTRATORS and len(walked) > 50
    assert lab.stranger().get("/static/review.js").status_code == 401
    assert [lab.stranger().get(url).status_code for url in ("/health", "/openapi.json")] == [
        200
    ] * 2
    room = f"{ORIGIN.replace('http', 'ws')}/api/consultations/socket?scan_id={scan_id}"
    for client, url, headers in (
        (lab.stranger(), room, {}),
        (lab.reviewer, room, {"Origin": "https://elsewhere.example"}),
        (lab.reviewer, room.replace("consultations/socket", "uplink/link"), {}),
    ):
        with pytest.raises(WebSocketDisconnect), client.websocket_connect(url, headers=headers):
            pass


def test_the_first_administrator_needs_the_terminals_code_and_comes_once(lab):
    browser = lab.stranger(Origin=ORIGIN)
    form = {"name": "First", "full_name": "First", "password": PASSWORD}
    code = lab.station.code.text
    assert code not in browser.get("/set-up").text
    assert browser.get(f"/enter?code={code}").status_code == 403
    assert browser.post("/set-up", json=form | {"code": ""}).status_code == 403
    weak = browser.post("/set-up", json=form | {"code": code, "password": "short"})
    assert (weak.status_code, "short" in weak.text) == (422, False)
    cookie = browser.post("/set-up", json=form | {"code": code}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie
    assert browser.get("/api/me").json()["role"] == "administrator"
    again = form | {"name": "second", "code": lab.station.code.text}
    assert lab.stranger().post("/set-up", json=again).status_code == 403
    stored = b"".join(file.read_bytes() for file in lab.data.glob("archive.sqlite-wal"))
    assert b"$argon2id$" in stored and PASSWORD.encode() not in stored
    demoted = {"name": "first", "full_name": "First", "role": "reviewer"}
    assert "last administrator" in browser.put("/api/users", json=demoted).text


@pytest.fixture
def browser(lab):
    lab.person("technician", password=PASSWORD)
    browser = lab.stranger()
    browser.post("/sign-in", json={"name": " Technician", "password": PASSWORD}).raise_for_status()
    return browser


def test_another_site_cannot_use_a_browsers_session(browser):
    def pause(**headers):
        return browser.post("/api/microscope/pause", headers=headers).status_code

    assert pause(Origin=ORIGIN) == 503  # it got as far as the missing microscope
    for origin in ("http://127.0.0.1:8471", "null", "https://other.example"):
        assert pause(Origin=origin) == 403
    assert pause() == 403
    assert pause(Host="other.example:8470", Origin="http://other.example:8470") == 421
    assert "frame-ancestors 'none'" in browser.get("/").headers["content-security-policy"]
    big = browser.post(
        "/api/microscope/batch", content=bytes(6_000_001), headers={"Origin": ORIGIN}
    )
    assert big.status_code == 413


@pytest.mark.parametrize("column", ["used_at", "expires_at"])
def test_a_session_ends_when_idle_or_old(lab, browser, column):
    with closing(sqlite3.connect(lab.data / "archive.sqlite")) as db, db:
        db.execute(
            f"UPDATE tokens SET {column} = datetime('now', '-61 minutes') WHERE label IS NULL"
        )
    assert browser.get("/api/me").status_code == 401


def test_tokens_end_with_revocation_a_new_password_or_a_disabled_account(lab, browser):
    browser.headers["Origin"] = ORIGIN

    def program():
        token = browser.post("/api/me/tokens", json={"label": "LIS"}).json()["token"]
        client = lab.stranger(Authorization=f"Bearer {token}")
        assert client.post("/api/me/tokens", json={"label": "more"}).status_code == 403
        return client

    first = program()
    for url in re.findall(r"DELETE (/api/me/tokens/\w+)", browser.get("/account").text):
        browser.delete(url)
    assert first.get("/api/me").status_code == 401
    second = program()
    assert browser.put("/api/me/password", json={"old": "?", "new": PASSWORD}).status_code == 403
    browser.put("/api/me/password", json={"old": PASSWORD, "new": PASSWORD * 2}).raise_for_status()
    assert [each.get("/api/me").status_code for each in (second, browser)] == [401, 200]
    disabled = {"name": "technician", "full_name": "T", "role": "technician", "active": False}
    lab.person("administrator").put("/api/users", json=disabled).raise_for_status()
    assert browser.get("/api/me").status_code == 401


def test_guessing_is_throttled_by_name_and_by_address(lab, browser):
    def attempt(password):
        given = {"name": "technician", "password": password}
        return lab.stranger().post("/sign-in", json=given).status_code

    assert [attempt(each) for each in [*"12345", PASSWORD]] == [403] * 5 + [429]
    time_s = [0]
    throttle = Throttle(lambda: time_s[0])
    for name in range(20):
        throttle.attempt(str(name), "here")
    with pytest.raises(HTTPException, match="15 s"):
        throttle.attempt("another", "here")
    time_s[0] = 15
    throttle.attempt("another", "here")


def test_the_network_needs_tls(cli):
    done = cli("serve", "--host", "0.0.0.0", "--data", "data")
    assert (done.returncode, "needs --tls-certificate" in done.stderr) == (2, True)


def test_scripts_run_whatever_the_system_says_of_them_and_forms_never_use_the_address(lab, admin):
    mimetypes.add_type("text/plain", ".js")  # as the registry of many Windows computers does
    reply = Lab(lab.archive, "another").stranger().get("/static/forms.js")
    assert reply.headers["content-type"].startswith("text/javascript")
    pages = [lab.stranger().get("/set-up"), *map(admin.get, ("/settings", "/account"))]
    forms = [form for page in pages for form in re.findall("<form[^>]*>", page.text)]
    assert len(forms) > 5 and all('method="post"' in form for form in forms)


def test_few_passwords_are_hashed_at_once(lab, monkeypatch):
    under_way, most = set(), []

    def slow_hash(*_):
        under_way.add(threading.get_ident())
        time.sleep(0.02)
        most.append(len(under_way))
        under_way.remove(threading.get_ident())

    monkeypatch.setattr(PasswordHasher, "hash", slow_hash)
    with ThreadPoolExecutor(20) as pool:
        list(pool.map(lambda n: accounts.verify(lab.archive, f"nobody {n}", "guess"), range(20)))
    assert (len(most), max(most) <= 2) == (20, True)


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's open files")
def test_idle_connections_do_not_stall_the_station(serve):
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with serve("serve", "--port", 0) as process, ExitStack() as idle:
        url = next_url(process)
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
        for number in range(1100):
            idle.enter_context(socket.create_connection(("127.0.0.1", urlsplit(url).port), 30))
            if number % 50 == 0:
                assert httpx.get(f"{url}/health", timeout=30).is_success
        assert httpx.get(f"{url}/health", timeout=30).is_success
