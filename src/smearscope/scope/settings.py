"""TOML files into validated settings, with errors that name the file, the key and the cause."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from smearscope.analysis.tables import read_text
from smearscope.errors import InputError
from smearscope.frozen import Frozen

Settings = TypeVar("Settings", bound=Frozen)


def shipped(name: str) -> Path:
    return Path(str(resources.files("smearscope") / "configs" / f"{name}.toml"))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error


def validate(kind: type[Settings], table: object, path: Path, within: str = "") -> Settings:
    """`within` is the table's own key, if it is not the whole file."""
    try:
        return kind.model_validate(table, context={"folder": path.parent})
    except ValidationError as error:
        lines = [f"{path}: {_explain(kind, each, within)}" for each in error.errors()]
        raise InputError("\n".join(lines)) from error


def _explain(kind: type[Frozen], error: ErrorDetails, within: str) -> str:
    key = ".".join(str(part) for part in (within, *error["loc"]) if isinstance(part, str) and part)
    cause = error["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if error["type"] == "extra_forbidden":
        known: Any = kind
        for part in error["loc"][:-1]:
            known = known.model_fields[part].annotation
            known = (get_args(known) or [known])[0]  # an optional table
        near = get_close_matches(str(error["loc"][-1]).lower(), known.model_fields, 1)
        cause = f"unknown key; did you mean {near[0]}?" if near else "unknown key"
    elif error["type"] == "missing":
        cause = "has too few numbers" if isinstance(error["loc"][-1], int) else "is missing"
    elif error["type"] == "model_type":
        cause = "should be a table"
    elif not isinstance(error["input"], Mapping):
        cause += f", not {error['input']!r}"
    return f"{key}: {cause}" if key else cause


def merged(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Later tables overrule earlier ones, key by key."""
    result: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            result[key] = merged(result.get(key) or {}, value) if isinstance(value, dict) else value
    return result
