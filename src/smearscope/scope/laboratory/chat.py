"""What was said in consultations, kept under the slide's ID."""

from typing import Any

from sqlalchemy import select

from smearscope.errors import ForbiddenError
from smearscope.scope.archive.audit import now
from smearscope.scope.archive.tables import chat
from smearscope.scope.laboratory import rechecks
from smearscope.scope.laboratory.desk import Work
from smearscope.text import identifier_key

MOST_SHOWN = 500


def say(work: Work, slide_id: str, text: str) -> dict[str, Any]:
    line = {"at": now(), "author": work.user.full_name, "text": text}
    work.db.execute(
        chat.insert().values(**line, slide_key=identifier_key(slide_id), user=work.user.name)
    )
    return line


def said(work: Work, slide_id: str) -> list[dict[str, Any]]:
    """The latest lines, oldest first."""
    if (key := identifier_key(slide_id)) in rechecks.hidden_from(work):
        raise ForbiddenError(
            "You are to recheck this slide, so what is said of it is hidden until then."
        )
    query = select(chat.c.at, chat.c.author, chat.c.text).filter_by(slide_key=key)
    return list(
        map(dict, work.db.execute(query.order_by(chat.c.id.desc()).limit(MOST_SHOWN)).mappings())
    )[::-1]
