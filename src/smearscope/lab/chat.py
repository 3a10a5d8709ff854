"""Store the chat of consultations under the slide's ID."""

from typing import Any

from sqlalchemy import select

from smearscope.errors import ForbiddenError
from smearscope.lab.archive.audit import now
from smearscope.lab.archive.tables import chat
from smearscope.lab.quality import rechecks
from smearscope.lab.session import Transaction
from smearscope.text import identifier_key

MOST_SHOWN = 500


def add_line(tx: Transaction, slide_id: str, text: str) -> dict[str, Any]:
    """Store one message of the current person's, and return it."""
    line = {"at": now(), "author": tx.user.full_name, "text": text}
    tx.db.execute(
        chat.insert().values(**line, slide_key=identifier_key(slide_id), user=tx.user.name)
    )
    return line


def lines_about(tx: Transaction, slide_id: str) -> list[dict[str, Any]]:
    """Return the latest messages about a slide, oldest first."""
    if (key := identifier_key(slide_id)) in rechecks.hidden_from(tx):
        raise ForbiddenError("You are to recheck this slide, so its chat is hidden until you have.")
    query = select(chat.c.at, chat.c.author, chat.c.text).filter_by(slide_key=key)
    return list(
        map(dict, tx.db.execute(query.order_by(chat.c.id.desc()).limit(MOST_SHOWN)).mappings())
    )[::-1]
