"""Put the routes together, and turn errors into answers that people and programs can use."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from sqlalchemy.exc import DataError
from starlette.exceptions import HTTPException

from smearscope import errors
from smearscope.station import languages, pages, sign_in, specimen_pages
from smearscope.station.api import (
    administration,
    atlas,
    by_hand,
    cell_model,
    connecting,
    consultations,
    images,
    live_view,
    microscope,
    quality,
    slides,
    specimens,
    uplink,
    validation,
)
from smearscope.station.context import Station
from smearscope.station.middleware import AccessMiddleware
from smearscope.station.rendering import render
from smearscope.version import VERSION

_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATUS = {
    errors.NotFoundError: 404,
    errors.InputError: 422,
    errors.ForbiddenError: 403,
    errors.RefusedError: 409,
    errors.SmearscopeError: 503,
}


def make_app(station: Station) -> FastAPI:
    # FastAPI's own documentation pages would fetch scripts from the internet.
    app = FastAPI(title="Smearscope", version=VERSION, docs_url=None, redoc_url=None)
    app.state.station = station
    # The middleware checks tokens. This only says so in the OpenAPI document.
    api = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))])
    # `microscope` has a route that takes any command, so the two with its prefix come first.
    for part in (
        connecting,
        live_view,
        microscope,
        by_hand,
        slides,
        specimens,
        images,
        atlas,
        cell_model,
        quality,
        validation,
        administration,
    ):
        api.include_router(part.router, tags=[part.__name__.rpartition(".")[2]])
    app.include_router(api)
    for part in (consultations, uplink):  # whose sockets can have no such dependency
        app.include_router(part.router, tags=[part.__name__.rpartition(".")[2]])
    app.include_router(by_hand.socket_router)
    app.include_router(sign_in.router, include_in_schema=False)
    app.include_router(languages.router, include_in_schema=False)
    app.include_router(pages.router, include_in_schema=False)
    app.include_router(specimen_pages.router, include_in_schema=False)
    app.add_api_route("/health", health)
    # On Windows these come from the registry, where they are often wrong, and no script then runs.
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in (
        errors.SmearscopeError,
        HTTPException,
        RequestValidationError,
        OSError,
        DataError,
    ):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(AccessMiddleware, archive=station.archive)
    return app


async def health() -> dict[str, str]:
    return {"status": "ok"}


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):  # its own answer would repeat a password
        first = error.errors()[0]
        name = str(first["loc"][-1])[:80].replace("_", " ")
        cause = first["msg"].removeprefix("Value error, ")
        cause = "is not well formed" if first["type"] == "string_pattern_mismatch" else cause
        status, message = 422, f"{name}: {cause}"
    elif isinstance(error, DataError):
        status, message = 422, "A number is too large, or some text holds a control character."
    elif isinstance(error, OSError):
        status, message = 503, f"The disk cannot be used: {error.strerror}. Tell the administrator."
    else:
        status = next(code for kind, code in _STATUS.items() if isinstance(error, kind))
        message = str(error)
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return render(request, "error", status, message=message)
    body = {"detail": message.encode(errors="replace").decode()}
    if isinstance(error, errors.QuestionError):
        body["question"] = error.topic
    return JSONResponse(body, status, headers)
