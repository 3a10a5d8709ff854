"""A section gets a count, and no grade. One bacillus makes it positive."""

from smearscope.scope.assays.afb.rules import obstacle, ungraded
from smearscope.scope.assays.review import Code, Measure, Result, Review, Rules, Standing
from smearscope.scope.storage.manifest import Manifest


class TissueRules(Rules):
    title = "Tissue section for acid-fast bacilli"
    test = Code("11479-3", "Microscopic observation [Identifier] in Tissue by Acid fast stain")
    specimen = Code("TISS", "Tissue")

    def assess(self, manifest: Manifest, review: Review) -> Standing:
        findings, counted = manifest.findings, review.counted_items()
        afb = sum(each.bacilli for each in counted)
        result: Result = "AFB in tissue" if afb else "no AFB in tissue"
        if review.unfit or manifest.status != "complete":
            result = ungraded(afb)
        confirmed = sum(each.bacilli for each in counted if each.verdict)
        undecided = sum(each.undecided for each in review.items)
        return Standing(
            result=result,
            afb_count=afb,
            area_mm2=round(findings.standard_fields * findings.standard_field_mm2, 2),
            confirmed=confirmed,
            undecided=undecided,
            obstacle=obstacle(undecided * (result == "no AFB in tissue"), afb, confirmed),
        )

    def wording(self, symbol: str, scale: str | None, standing: Standing) -> str:
        if standing.conclusive:
            return count_words(standing.afb_count, standing.area_mm2 or 0)
        if standing.afb_count:
            return "AFB seen; the section was not read in full"
        return "Inadequate; scan or stain the section again"

    def tally_line(self, standing: Standing) -> str:
        return f"{standing.afb_count} AFB, {standing.confirmed} confirmed"

    def measures(self, standing: Standing) -> list[Measure]:
        return [
            Measure("AFB-COUNT", "AFB counted", standing.afb_count),
            Measure("TISSUE-AREA", "Tissue read", standing.area_mm2 or 0, "mm2"),
        ]


def count_words(afb: int, area_mm2: float) -> str:
    return f"{afb or 'No'} AFB in {area_mm2:.2f} mm² of tissue"
