"""Oil on the objective can carry a few bacilli from a heavy positive to the next slide."""

from pathlib import Path

from smearscope.frozen import Frozen
from smearscope.scope.storage.durable import write_whole
from smearscope.scope.storage.manifest import Manifest
from smearscope.scope.storage.slides import same_id


class _Touched(Frozen):
    """The last two different slides that the oil objective met, latest last."""

    slides: tuple[tuple[str, bool], ...] = ()  # the ID, and whether it was 2+ or more


class CarryOver:
    def __init__(self, data: Path) -> None:
        self._file = data / "last-slides.json"
        stored = self._file.read_bytes() if self._file.exists() else "{}"
        self._slides = _Touched.model_validate_json(stored).slides

    def flags(self, manifest: Manifest) -> list[str]:
        if manifest.findings.grade != "scanty":
            return []
        return [
            f"This scanty follows a heavy positive, slide {slide_id}. Bacilli may have been "
            "carried over in the oil: check it, or repeat it on a new smear."
            for slide_id, heavy in self._others(manifest)
            if heavy
        ]

    def remember(self, manifest: Manifest) -> None:
        findings = manifest.findings
        if findings.fields and manifest.rig["objectives"]["detail"]["immersion"] == "oil":
            heavy = findings.afb_count >= max(findings.standard_fields, 1)
            touched = _Touched(slides=(*self._others(manifest), (manifest.slide_id, heavy)))
            write_whole(self._file, touched.model_dump_json().encode())

    def _others(self, manifest: Manifest) -> list[tuple[str, bool]]:
        """The slide before this one. A slide that is scanned again does not follow itself."""
        return [each for each in self._slides if not same_id(each[0], manifest.slide_id)][-1:]
