"""Render templates as pages."""

from datetime import UTC, datetime
from functools import cache
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from smearscope.lab import accounts, overview
from smearscope.lab.quality.agreement import GRADES
from smearscope.lab.session import ROLES, UserSession
from smearscope.station.languages import language_of
from smearscope.translation.translator import languages, translator
from smearscope.version import VERSION


def render(request: Request, name: str, status: int = 200, **values: Any) -> Response:
    """Render a template, with the person and the alerts that every page shows."""
    user, station = getattr(request.state, "user", None), request.app.state.station
    alerts = None
    if user and name != "error":  # the error may be that the archive is out of use
        with UserSession(station.archive, user).transaction() as tx:
            alerts = overview.alerts(tx)
    common = {"page": name, "user": user, "demo": station.demo, "alerts": alerts}
    if document := values.get("document"):
        values["document"] = document.translated(translator(language_of(request)))
    page = _templates(language_of(request)).get_template(f"{name}.html").render(**common, **values)
    return HTMLResponse(page, status)


@cache
def _templates(language: str) -> Environment:
    loader = PackageLoader(str(__package__))
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.add_extension("jinja2.ext.i18n")
    templates.globals |= {"gettext": translator(language), "LANGUAGE": language}
    templates.globals["LANGUAGES"] = languages()
    templates.filters["local"] = _local
    templates.globals |= {"GRADES": GRADES, "ROLES": ROLES}
    templates.globals |= {
        "VERSION": VERSION,
        "MIN_PASSWORD_LENGTH": accounts.MIN_PASSWORD_LENGTH,
    }
    return templates


def _local(moment: datetime) -> str:
    return f"{moment.replace(tzinfo=moment.tzinfo or UTC).astimezone():%Y-%m-%d %H:%M}"
