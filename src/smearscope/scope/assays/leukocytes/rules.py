"""A differential count, as a person's reclassifications leave it."""

from collections import Counter
from collections.abc import Collection, Iterable

from smearscope.analysis.cells.classifier import UNCLASSIFIED
from smearscope.scope.assays.review import Code, Measure, Review, Rules, Standing
from smearscope.scope.storage.manifest import Manifest

OTHER = "other"  # for a reviewer, whatever classes the model has
LEAST_SHARE = 0.8  # of the cells asked for, which leaves room to reject a few


class LeukocyteRules(Rules):
    title = "Blood smear, differential count"
    test = Code("24318-8", "Manual Differential panel - Blood")
    specimen = Code("BLD", "Whole blood")
    department = Code("HM", "Hematology")
    stain = "Romanowsky"
    noun = "cell", "cells"
    crop_um = 30
    caveat = "A differential count is not a diagnosis."

    def assess(self, manifest: Manifest, review: Review) -> Standing:
        settings, items, unfit = manifest.protocol["leukocytes"], review.items, review.unfit
        labels = [
            each.label or each.kind or OTHER for each in items if each.counts or each.undecided
        ]
        cells, apart = differential(labels, settings["not_leukocytes"])
        enough = (
            manifest.status == "complete" and sum(cells.values()) >= LEAST_SHARE * settings["cells"]
        )
        undecided = sum(each.undecided for each in items)
        waiting = f"Classify or reject every unclassified cell first: {undecided} to go."
        return Standing(
            result="differential" if enough and not unfit else "inadequate",
            cells=cells,
            other_cells=apart,
            confirmed=sum(each.verdict == "accepted" for each in items),
            undecided=undecided,
            obstacle=waiting if undecided and enough and not unfit else None,
        )

    def wording(self, symbol: str, scale: str | None, standing: Standing) -> str:
        if not standing.conclusive:
            return "Inadequate; repeat the smear"
        return f"Differential of {sum(standing.cells.values())} leukocytes"

    def tally_line(self, standing: Standing) -> str:
        if not standing.conclusive:  # percentages would pass for a result
            return f"Leukocytes seen: {sum(standing.cells.values())}"
        apart = "".join(f"; also {count} {name}" for name, count in standing.other_cells.items())
        return shares(standing.cells) + apart

    def measures(self, standing: Standing) -> list[Measure]:
        total = sum(standing.cells.values())
        return [
            Measure("LEUKOCYTES", "Leukocytes counted", total),
            *(
                Measure(name.upper(), _titled(name), round(100 * n / total, 1), "%")
                for name, n in standing.cells.items()
            ),
            *(
                Measure(name.upper(), f"{_titled(name)}, number", n)
                for name, n in standing.other_cells.items()
            ),
        ]


def differential(
    labels: Iterable[str], not_leukocytes: Collection[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Counts of the leukocytes and of other cells, commonest first."""
    counts, apart = Counter(labels).most_common(), {name.casefold() for name in not_leukocytes}
    cells = {name: count for name, count in counts if name.casefold() not in apart}
    return cells, {name: count for name, count in counts if name not in cells}


def shares(cells: dict[str, int]) -> str:
    last = sorted(cells, key=lambda name: name == UNCLASSIFIED)
    return ", ".join(f"{name} {cells[name] / sum(cells.values()):.0%}" for name in last)


def _titled(name: str) -> str:
    return name[:1].upper() + name[1:]
