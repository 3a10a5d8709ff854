"""What was wrong with a smear, and how to make a better one, in a technician's words."""

from collections import Counter

_WORTH_SAYING = 0.2  # share of the fields visited
_FAULTS = {
    "empty": (
        "held too little smear",
        "Make a new smear from the thick, purulent part of the sputum, about 2 by 1 cm.",
    ),
    "too thick": (
        "were too thick or too dark",
        "Make a thinner smear, through which print can be read, and counterstain for no more "
        "than a minute. If every slide is dark, check the lamp and the exposure.",
    ),
    "wrong colour": (
        "had a red or purple background",
        "The smear is under-decolourised, or is not Ziehl-Neelsen stained. Stain a new smear, "
        "and decolourise it until no more red runs off.",
    ),
    "saturated": ("were over-exposed", "Shorten the exposure in the rig file, or dim the lamp."),
    "out of focus": (
        "could not be focused",
        "Check that the slide lies flat, and that the oil covers the smear with no bubbles.",
    ),
    "repeated": ("repeated the field before", "Check that the stage moves freely."),
}


def describe(faults: Counter[str], visits: int) -> list[str]:
    return [f"{n} of {visits} fields {_FAULTS[fault][0]}." for fault, n in _common(faults, visits)]


def advise(faults: Counter[str], visits: int) -> tuple[str, ...]:
    return tuple(_FAULTS[fault][1] for fault, _ in _common(faults, visits))


def _common(faults: Counter[str], visits: int) -> list[tuple[str, int]]:
    return [(fault, n) for fault, n in faults.most_common() if n > _WORTH_SAYING * visits]
