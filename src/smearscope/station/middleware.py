"""Check every request before it reaches a route. Whatever is not public needs a sign-in."""

import re
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from smearscope.errors import SmearscopeError
from smearscope.lab import accounts, instruments
from smearscope.lab.archive.store import Archive
from smearscope.network import is_loopback
from smearscope.scope.uplink.framing import PREFIX

MAX_BODY_BYTES, _MAX_PUBLIC_BODY_BYTES = 6_000_000, 10_000
_UPLOADS, _MAX_UPLOAD_BYTES = "/api/by-hand/uploads/", 8_000_000_000  # these stream to the disk
_PUBLIC = {"/health", "/openapi.json", "/sign-in", "/set-up", "/enter"}
_PUBLIC |= {"/static/station.css", "/static/forms.js", "/static/icon.svg"}
_PUBLIC |= {"/catalogue.js", "/static/translate.js"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def cookie_name(request: HTTPConnection) -> str:
    """Return the session cookie's name, with the port so that two stations can run side by side."""
    return f"smearscope-{request.scope['server'][1]}"


def token_of(request: HTTPConnection) -> str:
    """Return the bearer token of a request, or else its session cookie."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token if scheme.lower() == "bearer" else request.cookies.get(cookie_name(request), "")


class AccessMiddleware:
    """Refuses requests that are not signed in, come from another site, or are too large."""

    def __init__(self, app: ASGIApp, archive: Archive) -> None:
        self._app, self._archive = app, archive

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] == "websocket":
            if await self._refusal(HTTPConnection(scope)):
                return await send({"type": "websocket.close"})
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            answer = await self._refusal(HTTPConnection(scope)) or self._app
        except SmearscopeError as error:  # the archive, which says who is signed in, is out of use
            answer = _error(503, str(error))
        return await answer(scope, receive, with_headers)

    async def _refusal(self, request: HTTPConnection) -> Response | None:
        path, headers, scheme = (
            request.scope["path"],
            request.headers,
            request.scope["scheme"].replace("ws", "http"),
        )
        host = headers.get("host", "")
        # Another site's name can be made to point here. Under TLS the certificate stops that.
        if scheme == "http" and not is_loopback(re.sub(r":\d+$", "", host)):
            return _error(421, "Open the station as localhost or 127.0.0.1.")
        # Opening a socket counts as a change, so that no other site's page can do it.
        changing, token = request.scope.get("method") not in ("GET", "HEAD"), token_of(request)
        if path.startswith(f"{PREFIX}/"):
            request.state.instrument = await run_in_threadpool(
                instruments.name_of_key, self._archive, token
            )
            if request.state.instrument is None:
                return _error(
                    401, "This needs an instrument's key.", {"WWW-Authenticate": "Bearer"}
                )
        elif path not in _PUBLIC:
            active = changing or not path.startswith("/api/microscope")
            user = await run_in_threadpool(accounts.user_of_token, self._archive, token, active)
            if not user and path.startswith(("/api", "/static")):
                return _error(401, "Sign in first.", {"WWW-Authenticate": "Bearer"})
            if not user:
                query = request.scope["query_string"].decode("latin-1")
                page = f"{path}?{query}" if query else path
                return RedirectResponse(f"/sign-in?then={quote(page)}", 303)
            request.state.user = user
        if changing:
            # A browser always states the origin of a change, and a program has no cookie.
            own, has_cookie = f"{scheme}://{host}", cookie_name(request) in request.cookies
            if headers.get("origin", None if has_cookie else own) != own:
                return _error(403, "Only the station's own pages may ask for changes.")
        limit = _MAX_PUBLIC_BODY_BYTES if path in _PUBLIC else MAX_BODY_BYTES
        limit = _MAX_UPLOAD_BYTES if path.startswith(_UPLOADS) else limit
        if "transfer-encoding" in headers:
            return _error(411, "Send the body with a Content-Length.")
        if int(headers.get("content-length", 0)) > limit:
            return _error(413, f"The request is larger than the limit of {limit} bytes.")
        return None


def _error(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)
