"""Find the translation of a text that was composed in English from messages and values."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from babel import Locale
from babel.messages.pofile import read_po

ENGLISH = "en"
FOLDER = Path(__file__).parent
# Where one message may end and the next begin. The station's scripts are given this too.
BREAK = re.compile(r"(?<=[.?]) |[,;:] | \(|[.)]$")
_VALUE = re.compile(r"\{(\d+)(:t)?\}")
MOST_BREAKS = 50  # in a line, because the work grows with the cube of their number


class Pattern(NamedTuple):
    """A message with values in it, such as "{0} AFB in {1} fields"."""

    expression: str  # a regular expression with a group for each value
    longest_part: str  # a text that lacks it cannot match
    size: int  # its length without the values
    translation: str


class Translator:
    """Translates into one language. Text that is in no message stays in English."""

    def __init__(self, messages: Mapping[str, str], composed: frozenset[str] = frozenset()) -> None:
        """`composed` are the messages that arrive with their values already filled in."""
        # A message may be given a capital where it begins a sentence or a label.
        self.messages = {_capital(m): _capital(each) for m, each in messages.items()} | {**messages}
        self.letters = "".join(set("".join(messages.values())))  # which a PDF's fonts must have
        self.patterns = [
            _pattern(message, self.messages[message])
            for message in sorted({*composed, *map(_capital, composed)})
            if _VALUE.search(message)
        ]

    def __call__(self, text: str) -> str:
        """Return the translation of a message, or of several that have been filled in and joined.

        A text can often be divided into messages in several ways. The one that accounts for the
        most characters is taken. Values are copied, unless the translation writes one as `{0:t}`.
        """
        if "\n" in text:
            return "\n".join(map(self, text.split("\n")))
        if text in self.messages or not self.messages or len(BREAK.findall(text)) > MOST_BREAKS:
            return self.messages.get(text, text)
        patterns = [each for each in self.patterns if each.longest_part in text]

        @cache
        def best(part: str) -> tuple[int, str]:
            if part in self.messages:
                return len(part), self.messages[part]
            readings = [(0, part)]
            for cut in BREAK.finditer(part):
                left, right = best(part[: cut.start()]), best(part[cut.end() :])
                readings.append((left[0] + right[0], left[1] + cut[0] + right[1]))
            for pattern in patterns:
                if found := re.fullmatch(pattern.expression, part):
                    readings.append(filled(pattern, found.groups()))
            return max(readings, key=lambda reading: reading[0])

        def filled(pattern: Pattern, values: tuple[str, ...]) -> tuple[int, str]:
            readings = {
                place[0]: best(values[int(place[1])]) if place[2] else (0, values[int(place[1])])
                for place in _VALUE.finditer(pattern.translation)
            }
            size = pattern.size + sum(each[0] for each in readings.values())
            return size, _VALUE.sub(lambda place: readings[place[0]][1], pattern.translation)

        return best(text)[1]


@cache
def languages() -> dict[str, str]:
    """Return the code of English and of each catalogue, with the language's own name."""
    codes = ENGLISH, *sorted(file.stem for file in FOLDER.glob("*.po"))
    return {code: str(Locale.parse(code).get_display_name()).capitalize() for code in codes}


@cache
def translator(language: str) -> Translator:
    """Return the translator into one of `languages`."""
    if language == ENGLISH:
        return Translator({})
    with (FOLDER / f"{language}.po").open("rb") as file:
        entries = [each for each in read_po(file) if each.id and each.string and not each.fuzzy]
    composed = (each for each in entries if any(n.endswith(".py") for n, _ in each.locations))
    return Translator(
        {str(each.id): str(each.string) for each in entries},
        frozenset(str(each.id) for each in composed),
    )


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _pattern(message: str, translation: str) -> Pattern:
    parts = re.split(r"\{\d+\}", message)
    # Only this much is escaped, so that JavaScript reads the expression in the same way.
    escaped = (re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", part) for part in parts)
    return Pattern("(.*?)".join(escaped), max(parts, key=len), sum(map(len, parts)), translation)
