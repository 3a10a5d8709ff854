"""Collect the English messages that the station can show, and bring a catalogue up to date.

python -m smearscope.translation.extraction fr
"""

import ast
import re
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po, write_po

from smearscope.translation.terms import TERMS
from smearscope.translation.translator import FOLDER

PACKAGE = FOLDER.parent
# Text in these reaches only a terminal, another program or an exported file.
_NOT_SHOWN = (
    *("__init__.py", "api/", "cli/", "progress.py", "simulators/", "translation/"),
    *("analysis/bacilli/files.py", "analysis/bacilli/jobs.py", "analysis/sections/reader.py"),
    *("analysis/stitching/", "analysis/workers.py", "lab/archive/databases.py"),
    "lab/archive/moving.py",
    *("analysis/training/", "lab/archive/migrations/", "lab/exports/", "scope/uplink/"),
    *("lab/messages/fhir.py", "lab/messages/hl7.py", "scope/service.py", "station/service.py"),
    # These name mistakes in a rig or protocol file, which is written in English.
    *("drivers/rig.py", "scope/rig_file.py", "scope/settings_files.py"),
)
_NOT_SHOWN_CALLS = {"debug", "info", "warning", "exception", "print", "compile", "Code", "TypeVar"}
_NOT_SHOWN_ARGUMENTS = {"description", "headers"}
_WORDS = re.compile(r"[A-Za-z]{2}\W? (\S+ )?[a-z]{2}|[a-z] [A-Z]{3}")
_LABEL = re.compile(r"([A-Z][a-z-]+|AFB)[,:]?( .+)?")
_FOR_PROGRAMS = re.compile(r"[|\\^]|^(SELECT|PRAGMA) |filename=|max-age=|'self'")
_MARKED_IN_SCRIPT = re.compile(r'\b_\("([^"]+)"')  # Babel's own reader misses nested calls


def messages() -> Catalog:
    """Return every message, with the files that it is in."""
    catalogue = Catalog(project="Smearscope")
    for text in TERMS:
        catalogue.add(text, locations=[("translation/terms.py", 0)])
    for file in sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("station/*/*.[hj]*")]):
        if not (name := file.relative_to(PACKAGE).as_posix()).startswith(_NOT_SHOWN):
            for text in _in_python(file, name) if file.suffix == ".py" else _marked(file):
                catalogue.add(text, locations=[(name, 0)])
    return catalogue


def update(language: str) -> int:
    """Give a catalogue the present messages, and return how many have no translation."""
    file, catalogue = FOLDER / f"{language}.po", Catalog(language, fuzzy=False)
    if file.exists():
        with file.open("rb") as old:
            catalogue = read_po(old)
    catalogue.update(messages(), no_fuzzy_matching=True, update_creation_date=False)
    with file.open("wb") as new:
        write_po(new, catalogue, width=0, include_lineno=False, ignore_obsolete=True)
    return sum(not each.string or each.fuzzy for each in catalogue)


def _marked(file: Path) -> list[str]:
    """Return the messages that a template or a script marks with `_` or `trans`."""
    if file.suffix == ".js":
        return _MARKED_IN_SCRIPT.findall(file.read_text("utf-8"))
    return [str(each[1]) for each in extract_from_file("jinja2", file, options={"silent": "no"})]


def _in_python(file: Path, name: str) -> Iterator[str]:
    """Yield the strings that read like words for a person. Python source has no marks."""
    has_labels = name.startswith(("acquisition/", "assays/", "lab/", "scope/", "station/"))
    for text in _strings(ast.parse(file.read_text("utf-8"))):
        text = re.sub(r"^[,;:]?\s+|[,;:]?\s+$", "", text)
        is_words = _WORDS.search(text) or (has_labels and _LABEL.fullmatch(text))
        if is_words and not _FOR_PROGRAMS.search(text):
            yield text


def _strings(node: ast.AST) -> Iterator[str]:
    """Yield the strings under a node, with each value of an f-string written as {0}, {1}..."""
    match node:
        case ast.Expr(ast.Constant()):  # a docstring
            return
        case ast.keyword(name) if name in _NOT_SHOWN_ARGUMENTS:
            return
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)) if name in _NOT_SHOWN_CALLS:
            return
        case ast.Constant(str(text)):
            yield _numbered(re.sub(r"\{\w*(:[^}]*)?\}", "{}", text))
        case ast.JoinedStr(parts):
            texts = (str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts)
            yield _numbered("".join(texts))
            for part in parts:
                yield from () if isinstance(part, ast.Constant) else _strings(part)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


def _numbered(text: str) -> str:
    numbers = count()
    return re.sub(r"(\{\})+", lambda _: f"{{{next(numbers)}}}", text)


if __name__ == "__main__":
    print(f"Messages to translate in {FOLDER / sys.argv[1]}.po: {update(sys.argv[1])}")
