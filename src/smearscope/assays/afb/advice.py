"""What was wrong with a smear, and how to make a better one, in a technician's words."""

from collections import Counter

_COMMON_SHARE = 0.2  # share of the fields visited
_FAULTS = {
    "empty": (
        "had too little smear",
        "Make a new smear from the thick, purulent part of the sputum, about 2 by 1 cm.",
    ),
    "too thick": (
        "were too thick or too dark",
        "Make a thinner smear, through which print can be read, and counterstain for no more "
        "than a minute. If every slide is dark, check the lamp and the exposure.",
    ),
    "wrong colour": (
        "did not have the blue or green background of a Ziehl-Neelsen smear",
        "The smear is under-decolourised, or is not Ziehl-Neelsen stained. Stain a new smear, "
        "and decolourise it until no more red runs off.",
    ),
    "dark field": (
        "were dark, as in fluorescence or dark-field pictures",
        "This assay needs a Ziehl-Neelsen smear in ordinary, bright-field light. If it is one, "
        "check the lamp and the exposure, or make a thinner smear.",
    ),
    "saturated": ("were over-exposed", "Shorten the exposure in the rig file, or dim the lamp."),
    "out of focus": (
        "could not be focused",
        "Check that the slide lies flat, and that the oil covers the smear with no bubbles.",
    ),
    "repeated": ("repeated the field before", "Check that the stage moves freely."),
}


def fault_sentence(fault: str, count: int, visits: int) -> str:
    """Say in a sentence how many fields had a fault."""
    return f"{count} of {visits} fields {_FAULTS[fault][0]}."


def describe(faults: Counter[str], visits: int) -> list[str]:
    """Return a sentence for each fault that is common enough to matter."""
    return [fault_sentence(fault, count, visits) for fault, count in _common(faults, visits)]


def advise(faults: Counter[str], visits: int) -> tuple[str, ...]:
    """Return the remedy for each fault that is common enough to matter."""
    return tuple(_FAULTS[fault][1] for fault, _ in _common(faults, visits))


def _common(faults: Counter[str], visits: int) -> list[tuple[str, int]]:
    return [(fault, n) for fault, n in faults.most_common() if n > _COMMON_SHARE * visits]
