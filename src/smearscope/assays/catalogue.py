"""The installed assays, by name."""

import logging
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from smearscope.assays.plugin import Assay, ImageAssay
from smearscope.assays.rules import Assessment, Review, Rules
from smearscope.errors import InputError
from smearscope.scans.manifest import Findings, Manifest

DEFAULT_ASSAY = "afb"
BY_EYE = "afb-by-eye"  # the assay of a grade that a person types in


@cache
def installed_assays() -> dict[str, Assay]:
    """Load every assay, the default one first. One that is broken is named and left out."""
    found = {}
    entries = entry_points(group="smearscope.assays")
    for entry in sorted(entries, key=lambda each: (each.name != DEFAULT_ASSAY, each.name)):
        try:
            found[entry.name] = entry.load()()
        except Exception as error:  # a plug-in may raise anything, and must not stop the others
            logging.getLogger(__name__).warning("The assay %s is broken: %s", entry.name, error)
    return found


def scannable_assays() -> dict[str, Assay]:
    """Return the assays for which a microscope can scan a slide."""
    return {name: assay for name, assay in installed_assays().items() if assay.label}


def assay_named(name: str) -> Assay:
    """Return an assay, or raise an error that lists the installed ones."""
    if name not in installed_assays():
        raise InputError(
            f"The assay {name} is not installed. These are: {', '.join(installed_assays())}."
        )
    return installed_assays()[name]


def image_assays() -> dict[str, ImageAssay]:
    return {name: each for name, each in installed_assays().items() if isinstance(each, ImageAssay)}


def image_assay(name: str) -> ImageAssay:
    if not isinstance(assay := assay_named(name), ImageAssay):
        raise InputError(f"The assay {name} cannot be applied to image files.")
    return assay


def rules_of(assay: str) -> Rules:
    """Return an assay's review rules, even if the assay has since been removed."""
    return installed_assays()[assay].rules if assay in installed_assays() else _Uninstalled(assay)


class _Uninstalled(Rules):
    """The rules of an assay that has been removed. Its signed results can still be listed."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(assay_named(self._name).rules, attribute)  # which says what to install

    def assess(self, manifest: Manifest, review: Review) -> Assessment:
        return assay_named(self._name).rules.assess(manifest, review)


def assays_with_quality_control() -> list[str]:
    """Return the names of the assays that have controls, lots and rechecks."""
    return [name for name, assay in installed_assays().items() if assay.rules.has_controls]


def positive_results() -> set[str]:
    """Return every result that any assay takes as positive."""
    return {each for assay in installed_assays().values() for each in assay.rules.positive_results}


def with_figures(assay: str, findings: Findings) -> Findings:
    """Return findings as a manifest stores them, with the assay's own figures added."""
    return findings.model_copy(update=rules_of(assay).figures(findings))
