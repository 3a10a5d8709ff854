"""The fonts of the PDF report, and which letters each can print."""

import io
from functools import cache
from pathlib import Path

import noto_cjk_sans_jp_regular
import pymupdf_fonts
from fontTools.ttLib import TTFont


@cache
def main_font() -> bytes:
    """Return FiraGO, which has Latin, Cyrillic, Greek, Devanagari, Arabic, Hebrew and Thai."""
    return pymupdf_fonts.myfont("figo")


def fallbacks_for(text: str) -> tuple[list[Path], set[str]]:
    """Return the other fonts that a text needs, and the letters that no font has."""
    missing, needed = set(text) - _letters(None) - set("\u200c\u200d"), []
    # The CJK font comes last, because it is slow to load.
    for file in (*sorted(Path(__file__).parent.glob("*.ttf")), noto_cjk_sans_jp_regular.FONT_PATH):
        if missing and missing & (letters := _letters(file := Path(str(file)))):
            needed.append(file)
            missing -= letters
    return needed, missing


@cache
def _letters(file: Path | None) -> set[str]:
    with TTFont(file or io.BytesIO(main_font()), lazy=True) as font:
        return set(map(chr, font.getBestCmap()))
