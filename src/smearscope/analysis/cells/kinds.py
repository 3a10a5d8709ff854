"""Names the kinds of cell that the shipped network knows, in their order in review."""

BLASTS = "blast", "promyelocyte"  # a promyelocyte counts as a blast in acute leukaemia
SUSPECT = *BLASTS, "variant-lymphocyte", "plasma-cell"  # a person must judge each of these
NORMAL = "neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil"
SMUDGE = "smudge"  # a cell that broke when the smear was spread
KINDS = *SUSPECT, *NORMAL, "ig", "erythroblast", "platelet", SMUDGE


def is_blast(name: str) -> bool:
    """Say whether a class is a blast or counts as one, however a laboratory capitalises it."""
    return name.casefold() in BLASTS


def review_rank(name: str) -> int:
    """Return a class's place in review. Classes of a laboratory's own come last."""
    return KINDS.index(name.casefold()) if name.casefold() in KINDS else len(KINDS)
