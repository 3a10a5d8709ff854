"""Guards against bacilli being carried from one slide to the next in the objective's oil."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from smearscope.assays.catalogue import rules_of
from smearscope.assays.rules import PathogenLoad
from smearscope.atomic_files import write_whole
from smearscope.frozen import Frozen
from smearscope.scans.manifest import Manifest
from smearscope.scans.slides import same_id

# It does not name the other slide, whose grade may be hidden from the reader for a recheck.
_FLAG = (
    "This scanty follows a heavy positive on the same microscope. Bacilli may have been carried "
    "over in the oil: check it, or repeat it on a new smear."
)


class _LastSlides(Frozen):
    """The last two different slides that the oil objective met, latest last."""

    slides: tuple[tuple[str, bool], ...] = ()  # the ID, and whether it was 2+ or more


class CarryOver:
    """Records which slides the oil objective has touched. It outlasts a restart."""

    def __init__(self, data: Path) -> None:
        self._file, self._wipe_marker = data / "last-slides.json", data / "wipe-owed"

    @property
    def needs_wipe(self) -> bool:
        """Say whether the objective has touched a positive slide since its last wipe."""
        return self._wipe_marker.exists()

    def wiped(self) -> None:
        """Record that the objective has been wiped."""
        self._wipe_marker.unlink(missing_ok=True)

    def flags(self, manifest: Manifest) -> list[str]:
        """Return a warning if this scan is scanty and follows a heavy positive."""
        follows_heavy = any(heavy for _, heavy in self._slide_before(manifest))
        return [_FLAG] if follows_heavy and _load(manifest) == "scanty" else []

    def remember(self, manifest: Manifest) -> None:
        """Record that the objective has been in this scan's oil."""
        if manifest.findings.fields and manifest.rig["objectives"]["detail"]["immersion"] == "oil":
            if (load := _load(manifest)) != "none":
                write_whole(self._wipe_marker, b"")
            heavy = load == "heavy"
            last = _LastSlides(slides=(*self._slide_before(manifest), (manifest.slide_id, heavy)))
            write_whole(self._file, last.model_dump_json().encode())

    def _slide_before(self, manifest: Manifest) -> list[tuple[str, bool]]:
        """Return the slide before this one, if any. A slide read again does not follow itself."""
        with suppress(FileNotFoundError, ValidationError):  # damage must not stop a scan
            slides = _LastSlides.model_validate_json(self._file.read_bytes()).slides
            return [each for each in slides if not same_id(each[0], manifest.slide_id)][-1:]
        return []


def _load(manifest: Manifest) -> PathogenLoad:
    return rules_of(manifest.assay).pathogen_load(manifest.findings)
