"""Tells a worklist's slides from the totals and signatures that people type under them."""

import re
from collections import Counter

from smearscope.analysis.tables import Row
from smearscope.errors import InputError

_TOTAL = r"(grand|sub)?[ -]?(totals?|totaux|totale|sum|count|jumla|jumlah|итого|всего|合计|总计)"
_FOOTER = re.compile(
    rf"""{_TOTAL}([ :=]+(\D*\d+\D*|\D*))?
    | \d+\ (slides?|smears?|samples?|specimens?|rows?|records?|lames?)\b.*
    | \w+\ (by|par|por)\b.*
    | (printed|generated|exported|created|updated|signed|signature|checked|notes?|date)([ :].*)?
    | page\ \d+(\ ?(of|/)\ ?\d+)? | n\ ?=\ ?\d+ | \W*end(\ of\ .*)?\W* | [-_=*.`~\ ]{{3,}}""",
    re.IGNORECASE | re.VERBOSE,
)
_CONTROL = re.compile(r"control|contr[oô]le|\b(qc|eqa|pos|neg|positive|negative|blank)\b", re.I)


def split_footers(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Return the rows that are slides, and those that are not.

    A row is never a footer if its ID is built like another row's. Where a last row is
    unlike the others and is no known kind of footer, the worklist is refused.
    """
    patterns = Counter(_pattern(row) for row in rows if not _reads_as_footer(row))
    numbered = Counter(_pattern(row) for row in rows if re.search(r"\d", _id(row)))

    def is_like_another(row: Row) -> bool:
        if _reads_as_footer(row):  # "SUM 12" among "SUM 11" and "SUM 13" is a slide
            return numbered[_pattern(row)] > max(len(rows) / 2, 1)
        return bool(_id(row)) and patterns[_pattern(row)] > 1

    last = max((n for n, row in enumerate(rows) if is_like_another(row)), default=0)
    above = rows[: last + 1]
    slides, footers, ended = list[Row](), list[Row](), False
    for number, row in enumerate(rows):
        # Below a total or a signature, odd rows are more of the same.
        if (_reads_as_footer(row) and not is_like_another(row)) or (
            number > last and _is_remark(row, above, ended)
        ):
            footers.append(row)
            ended = number > last
        else:
            slides.append(row)
    return slides, footers


def _is_remark(row: Row, above: list[Row], ended: bool) -> bool:
    """Judge a row that lies below the last of the slides whose IDs are built alike."""
    typed = _id(row)
    if not typed:  # a spare row that has only its number, or a remark in another column
        filled = [cell for cell in row.cells.values() if cell]
        return ended or all(map(str.isdigit, filled)) or any(":" in each for each in filled[:1])
    if row.cells.get("slot") or _CONTROL.search(typed):
        return False
    words = len(re.findall(r"[^\W\d_]{2,}", typed))
    spaced = " " in typed and not any(" " in _id(each) for each in above)
    if spaced and (ended or words >= 3 or re.search(r"[^\W\d] ?:", typed)):
        return True
    wordy = not re.search(r"\d", typed) and all(re.search(r"\d", _id(each)) for each in above)
    if ended or (wordy and (spaced or row.after_gap or typed.endswith(":"))):
        raise InputError(
            f"{row.place}: is {typed!r} a slide? If it is, move it up among the others, and "
            "otherwise delete the row"
        )
    return False


def _reads_as_footer(row: Row) -> bool:
    first = next(cell for cell in row.cells.values() if cell)
    if _id(row) in ("", first):
        return bool(_FOOTER.fullmatch(first))
    # The word stands in an earlier column, and the count under the IDs.
    beside = _id(row).isdigit() and re.fullmatch(rf"{_TOTAL}( \w+)?:?", first, re.IGNORECASE)
    return bool(beside or _FOOTER.fullmatch(_id(row)))


def _pattern(row: Row) -> str:
    """Return how the ID is built: its letters, where it has digits, or a bare number's length."""
    return str(len(_id(row))) if _id(row).isdigit() else re.sub(r"\d+", "0", _id(row).casefold())


def _id(row: Row) -> str:
    return row.cells.get("slide_id", "")
