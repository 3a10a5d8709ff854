"""Warns the user about the parts of their input that were skipped or reinterpreted."""

import logging
from collections.abc import Callable, Sequence

Note = Callable[[str], None]  # a function that shows the user a warning of one full sentence
_MOST_NAMED = 10


def warn(sentence: str) -> None:
    """Log the sentence as a warning, which Python prints on standard error by default."""
    logging.getLogger("smearscope").warning("%s", sentence)


def listed(names: Sequence[object], separator: str = ", ") -> str:
    """Join the first few names, and count the rest."""
    more = [f"and {len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else []
    return separator.join([*map(str, names[:_MOST_NAMED]), *more])
