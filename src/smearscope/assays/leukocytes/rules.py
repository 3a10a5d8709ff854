"""Work out a differential count from the cells as a person has reclassified them."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from smearscope.analysis.cells.classifier import UNCLASSIFIED
from smearscope.analysis.cells.kinds import SMUDGE, is_blast
from smearscope.assays.rules import INADEQUATE, Assessment, Code, Measure, Outcome, Review, Rules
from smearscope.scans.manifest import Findings, Manifest

OTHER = "other"  # for a reviewer, whatever classes the model has
LEAST_SHARE = 0.8  # of the cells asked for, which leaves room to reject a few


class Differential(Assessment):
    cells: dict[str, int]  # leukocytes, by class
    other_cells: dict[str, int]
    blasts: int = 0  # with promyelocytes; only those that a person has confirmed
    suspected_blasts: int = 0  # that nobody has judged


class LeukocyteRules(Rules[Differential]):
    title = "Blood smear, differential count"
    test = Code("24318-8", "Manual Differential panel - Blood")
    specimen = Code("BLD", "Whole blood")
    department = Code("HM", "Hematology")
    stain = "Romanowsky"
    noun = "cell", "cells"
    crop_um = 30
    caveat = "A differential count is not a diagnosis."
    assessment_type = Differential
    report_section = Path(__file__).with_name("report.html")
    atlas_kind = "cell"

    def assess(self, manifest: Manifest, review: Review) -> Differential:
        settings, items, unfit = manifest.protocol["leukocytes"], review.objects, review.unfit
        labels = [
            each.label or each.kind or OTHER for each in items if each.counts or each.undecided
        ]
        cells, others = differential(labels, settings["not_leukocytes"])
        enough = (
            manifest.status == "complete" and sum(cells.values()) >= LEAST_SHARE * settings["cells"]
        )
        undecided = sum(each.undecided for each in items)
        waiting = f"Classify or reject every suspect or unclassified cell first: {undecided} to go."
        blasts = [each for each in items if is_blast(each.label or each.kind or "")]
        # The machine's word is not enough on an unfit slide.
        suspected = 0 if unfit else sum(e.machine != "rejected" and not e.verdict for e in blasts)
        # A leukaemic smear may have too few cells for a count, and its blasts matter no less.
        must_wait = undecided and not unfit and (enough or suspected)
        return Differential(
            result="differential" if enough and not unfit else INADEQUATE,
            cells=cells,
            other_cells=others,
            confirmed=sum(each.verdict == "accepted" for each in items),
            undecided=undecided,
            obstacle=waiting if must_wait else None,
            blasts=sum(each.verdict == "accepted" for each in blasts),
            suspected_blasts=suspected,
        )

    def worded(self, assessment: Differential, symbol: str, scale: str | None) -> Outcome:
        outcome = super().worded(assessment, symbol, scale)
        if assessment.blasts or assessment.suspected_blasts:
            return outcome.model_copy(update={"interpretation": "abnormal"})
        return outcome

    def wording(self, symbol: str, scale: str | None, assessment: Differential) -> str:
        result = "Inadequate; repeat the smear"
        if self.is_conclusive(assessment):
            result = f"Differential of {sum(assessment.cells.values())} leukocytes"
        if assessment.blasts or assessment.suspected_blasts:
            return ". ".join(["Blasts seen" if assessment.blasts else "Blasts suspected", result])
        return result

    def tally_line(self, assessment: Differential) -> str:
        if not self.is_conclusive(assessment):  # percentages would pass for a result
            return f"Leukocytes seen: {sum(assessment.cells.values())}"
        others = "".join(f"; also {count} {name}" for name, count in assessment.other_cells.items())
        return shares(assessment.cells) + others

    def measures(self, assessment: Differential) -> list[Measure]:
        total = sum(assessment.cells.values())
        return [
            Measure("LEUKOCYTES", "Leukocytes counted", total),
            *(
                Measure(name.upper(), _titled(name), round(100 * n / total, 1), "%", is_blast(name))
                for name, n in assessment.cells.items()
            ),
            *(
                Measure(name.upper(), f"{_titled(name)}, number", n)
                for name, n in assessment.other_cells.items()
            ),
        ]

    def figures(self, findings: Findings) -> dict[str, Any]:
        return {"afb_count": 0}  # which the JSON of every built-in assay has


def differential(
    labels: Iterable[str], not_leukocytes: Collection[str]
) -> tuple[dict[str, int], dict[str, int]]:
    """Count the leukocytes and the other cells by class, commonest first.

    Smudge cells are never among the leukocytes, because nobody can tell what they were.
    """
    counts = Counter(labels).most_common()
    others = {SMUDGE, *(name.casefold() for name in not_leukocytes)}
    cells = {name: count for name, count in counts if name.casefold() not in others}
    return cells, {name: count for name, count in counts if name not in cells}


def shares(cells: dict[str, int]) -> str:
    """Return each class's percentage as text, with the unclassified cells last."""
    last = sorted(cells, key=lambda name: name == UNCLASSIFIED)
    return ", ".join(f"{name} {cells[name] / sum(cells.values()):.0%}" for name in last)


def _titled(name: str) -> str:
    return name[:1].upper() + name[1:]
