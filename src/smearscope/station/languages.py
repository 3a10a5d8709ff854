"""Choose the language of each request, and give the pages' scripts their catalogue."""

import json
from typing import Annotated

from babel import negotiate_locale
from fastapi import APIRouter, Depends, Request, Response

from smearscope.lab.accounts import Language
from smearscope.translation.translator import (
    BREAK,
    ENGLISH,
    MOST_BREAKS,
    Translator,
    languages,
    translator,
)

router = APIRouter()


def language_of(request: Request) -> str:
    """Return the language that the person chose, or else the first of the browser's that exists."""
    chosen = getattr(getattr(request.state, "user", None), "language", None)
    wanted = request.headers.get("accept-language", "").replace("-", "_").split(",")
    codes = [chosen or "", *(each.partition(";")[0].strip() for each in wanted)]
    return negotiate_locale(codes, languages()) or ENGLISH


async def _translator(request: Request) -> Translator:
    return translator(language_of(request))


ChosenTranslator = Annotated[Translator, Depends(_translator)]


@router.get("/catalogue.js")
def catalogue(language: Language) -> Response:
    chosen = translator(language)
    content = {"messages": chosen.messages, "patterns": chosen.patterns}
    limits = {"breaks": BREAK.pattern, "most_breaks": MOST_BREAKS}
    script = f"globalThis.CATALOGUE = {json.dumps(content | limits, ensure_ascii=False)};"
    return Response(script, headers={"Cache-Control": "max-age=3600"}, media_type="text/javascript")
