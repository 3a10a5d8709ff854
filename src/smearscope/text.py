"""Cleans and compares the text that people type: identifiers, names and remarks."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from smearscope.frozen import is_stored

MAX_ID_LENGTH, MAX_NAME_LENGTH, MAX_REMARK_LENGTH = 120, 80, 300
_REVERSES_TEXT = "\u202e"
_JOINERS = "\u200c\u200d"  # invisible, yet part of the spelling of Persian and Indic names
# Fillers and variation selectors print nothing, though Unicode does not class them as formatting.
_BLANK_LETTERS = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_DASHES = re.compile("[\u2010-\u2015\u2212]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "\u2019": "'"}
)


def clean_text(typed: str, max_length: int, required: bool = False, keep: str = _JOINERS) -> str:
    """Return the text on one line, without invisible characters other than those in `keep`.

    The length is checked last, because normalising can make a text longer.
    """
    if len(typed) > 10 * max_length:
        raise ValueError(f"must have at most {max_length} characters")
    if _REVERSES_TEXT in typed:
        raise ValueError("holds an invisible character that reverses it; type it again")
    text = unicodedata.normalize("NFC", " ".join(_visible(typed, keep).split()))
    if any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in text):
        raise ValueError("holds a control character or broken text")
    if len(text) > max_length:
        raise ValueError(f"must have at most {max_length} characters")
    if required and not text:
        raise ValueError("must not be empty")
    return text


def clean_identifier(typed: str, max_length: int, required: bool = True) -> str:
    """Return an identifier as it is to be stored. Two lines are refused, as they may be two IDs."""
    if any(unicodedata.category(letter) == "Cc" for letter in typed.strip()[: 10 * max_length]):
        raise ValueError("holds a control character or a line break")
    return clean_text(typed, max_length, required, keep="")


def identifier_key(identifier: str) -> str:
    """Return the form in which identifiers are compared.

    Letter case, character width, invisible characters and the kind of dash make no difference.
    """
    text = unicodedata.normalize("NFKC", _visible(identifier)).casefold()
    return _DASHES.sub("-", " ".join(text.split()))


def search_key(text: str) -> str:
    """Return the form in which text is searched. It also ignores accents."""
    decomposed = unicodedata.normalize("NFD", identifier_key(text))
    return unicodedata.normalize("NFC", _ACCENTS.sub("", decomposed)).translate(_UNACCENTED)


def on_input(clean: Callable[[str], str]) -> AfterValidator:
    """Return a validator that leaves stored records as they are, so that they always open."""

    def validate(text: str, info: ValidationInfo) -> str:
        return text if is_stored(info) else clean(text)

    return AfterValidator(validate)


def _visible(text: str, keep: str = "") -> str:
    if text.isascii():
        return text
    shown = (each for each in text if each in keep or unicodedata.category(each) != "Cf")
    return _BLANK_LETTERS.sub("", "".join(shown))


_NAME_SCHEMA = Field(json_schema_extra={"maxLength": MAX_NAME_LENGTH})
_REMARK_SCHEMA = Field(json_schema_extra={"maxLength": MAX_REMARK_LENGTH})
_words = partial(clean_text, max_length=MAX_NAME_LENGTH)
_remark = partial(clean_text, max_length=MAX_REMARK_LENGTH)
_identifier = partial(clean_identifier, max_length=MAX_NAME_LENGTH)

Words = Annotated[str, _NAME_SCHEMA, on_input(_words)]
Name = Annotated[str, _NAME_SCHEMA, on_input(partial(_words, required=True))]
Remark = Annotated[str, _REMARK_SCHEMA, on_input(_remark)]
Reason = Annotated[str, _REMARK_SCHEMA, on_input(partial(_remark, required=True))]
Identifier = Annotated[str, _NAME_SCHEMA, on_input(_identifier)]
OptionalIdentifier = Annotated[str, _NAME_SCHEMA, on_input(partial(_identifier, required=False))]
