"""Reads TOML files as validated settings, with errors that name the file, key and cause."""

import json
import re
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from smearscope.analysis.tables import read_typed_text
from smearscope.errors import InputError
from smearscope.frozen import Frozen

Settings = TypeVar("Settings", bound=Frozen)
MAX_BYTES = 1_000_000
_SLASHES = "Write a Windows path with forward slashes, or between single quotes."
# What people type that TOML does not allow. The first that matches a faulty line is given.
_COMMON_MISTAKES = (
    (r"[\u201c\u201d\u2018\u2019]", 'Use straight quotes ("), and not those of a word processor.'),
    (r"[\xa0\u200b\ufeff\u3000]", "Type the line again: it holds an invisible character."),
    (r'"[^"]*\\', _SLASHES),
    (r"^(;|//)", "Begin a comment with #."),
    (r"^[\w.]+ *:", "Put = between a key and its value."),
    (r"(?i)= *(true|false|yes|no|on|off)\b", "Write true or false, in small letters."),
    (r"= *[-+]?\d+,\d", "Write a decimal point, and no mark between thousands."),
    (r"= *[-+]?(\.\d|0\d|\d+\.(?!\d))", "Write a number as 0.5 or 5, not as .5, 5. or 05."),
    (r"= *[-+]?[\d.]+ *[^\W\d_eE]", "Write the number without its unit, or text between quotes."),
    (r"= *[^\W\d]", "Put text between quotes."),
)
# Where a key takes several kinds of value, pydantic adds the name of the one it tried.
_CHOICE = re.compile(r".*\[.*|[A-Z]\w*|(constrained-)?(int|float|str|bool)")
_PLAIN_CAUSES = {
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "tuple_type": "should be a list in square brackets",
    "list_type": "should be a list in square brackets",
    "too_long": "has too many values",
    "too_short": "has too few values",
    "path_type": "should be a file's name between quotes",
    "string_type": "should be text between quotes",
    "string_pattern_mismatch": "is not written in the form that the manual gives",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
    "float_parsing": "should be a valid number",
    "int_parsing": "should be a whole number",
    "int_from_float": "should be a whole number",
}


def shipped(name: str) -> Path:
    """Return the path of a settings file that comes with Smearscope."""
    return Path(str(resources.files("smearscope") / "configs" / f"{name}.toml"))


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's tables, or quote the line that is wrong and say how to mend it."""
    text = read_typed_text(path, MAX_BYTES)
    # TOML would quietly read the \t of "C:\temp" as a tab.
    if path_line := re.search(r'(?m)^[\w. ]+= *"[A-Za-z]:\\[^\\].*', text):
        raise InputError(f"{path}: {path_line[0]}\n{_SLASHES}")
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{path}: not valid TOML: its lists are nested too deeply") from error
    except ValueError as error:
        cause = re.sub(r" \('.*?',?\)", " this", str(error))  # a key, written as Python's tuple
        raise InputError(f"{path}: not valid TOML: {cause}{_advice(text, cause)}") from error


def _advice(text: str, complaint: str) -> str:
    """Return the line that the parser complains of, and any remedy, each on a new line."""
    if not (place := re.search(r"at line (\d+)", complaint)):
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    remedy = next((remedy for mistake, remedy in _COMMON_MISTAKES if re.search(mistake, line)), "")
    return f"\n  {line[:120]}\n{remedy}".rstrip() if line.isprintable() else f"\n{remedy}".rstrip()


def validate(kind: type[Settings], table: object, path: Path, within: str = "") -> Settings:
    """Return a table as settings. `within` is its key, if it is not the whole file."""
    try:
        return kind.model_validate(table, context={"folder": path.parent})
    except ValidationError as error:
        lines = [f"{path}: {_explain(kind, each, within)}" for each in error.errors()]
        raise InputError("\n".join(lines)) from error


def _explain(kind: type[Frozen], error: ErrorDetails, within: str) -> str:
    parts = (part for part in (within, *error["loc"]) if isinstance(part, str) and part)
    key = ".".join(part for part in parts if not _CHOICE.fullmatch(part) or part == _typed(error))
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        known: Any = kind
        for part in error["loc"][:-1]:
            if part in known.model_fields:  # otherwise a list's index, or the name of a choice
                known = _table_in(known.model_fields[part].annotation) or known
        near = get_close_matches(str(error["loc"][-1]).lower(), known.model_fields, 1)
        cause = f"unknown key; did you mean {near[0]}?" if near else "unknown key"
    elif error["type"] == "missing":
        cause = "has too few numbers" if isinstance(error["loc"][-1], int) else "is missing"
    else:
        cause = _PLAIN_CAUSES.get(error["type"], cause)
        if isinstance(typed := error["input"], str):
            cause += f", not {typed!r}"
        elif not isinstance(typed, Mapping):
            cause += f", not {json.dumps(typed, default=str, ensure_ascii=False)}"
    return f"{key}: {cause}" if key else cause


def _typed(error: ErrorDetails) -> object:
    """Return the unknown key that the user typed, which may look like anything."""
    return error["loc"][-1] if error["type"] == "extra_forbidden" else None


def _table_in(annotation: Any) -> type[Frozen] | None:
    """Return the kind of table that a key takes, even if it is optional or one of a list."""
    if isinstance(annotation, type) and issubclass(annotation, Frozen):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)


def merged(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Merge nested tables. Later ones overrule earlier ones, key by key."""
    result: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            result[key] = merged(result.get(key) or {}, value) if isinstance(value, dict) else value
    return result
