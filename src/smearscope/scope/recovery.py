"""Finishing the scan folders that a crash or a power cut left unfinished."""

from contextlib import suppress
from pathlib import Path

from smearscope.analysis.images import read_rgb
from smearscope.errors import InputError
from smearscope.scope.assays.afb.carry_over import CarryOver
from smearscope.scope.assays.catalogue import rules_of
from smearscope.scope.assays.review import Review, machine_items
from smearscope.scope.reports.html import write_report
from smearscope.scope.storage.folder import IF_INTERRUPTED, MANIFEST, ScanFolder, read_manifest
from smearscope.scope.storage.manifest import Manifest


def recover(data: Path) -> None:
    """Store each interrupted scan as failed, with the fields and the objects that it had found."""
    for folder in ScanFolder.orphans(data):
        with suppress(InputError, OSError):  # it stays out of use, for another try
            if (folder.path / MANIFEST).exists():
                folder.finish(read_manifest(folder.path))
            elif folder.is_recoverable and _is_worth_keeping(manifest := _as_far_as_read(folder)):
                CarryOver(data).remember(manifest)
                write_report(manifest, folder.path)
                folder.finish(manifest)
            else:
                folder.discard()
        folder.release()


def _as_far_as_read(folder: ScanFolder) -> Manifest:
    manifest, logged = read_manifest(folder.path, IF_INTERRUPTED), list(folder.logged_fields())
    # A power cut can leave the last images empty or cut off.
    for file in (*folder.path.glob("fields/*"), *folder.path.glob("crops/*")):
        try:
            read_rgb(file)
        except InputError:
            file.unlink()
    objects = tuple(
        each if (folder.path / str(each.crop)).exists() else each.model_copy(update={"crop": None})
        for line in logged
        for each in line.objects
    )
    fields = tuple(line.field for line in logged)
    findings = manifest.findings.model_copy(update={"fields": fields, "objects": objects})
    manifest = manifest.model_copy(update={"findings": findings})
    standing = rules_of(manifest.assay).assess(manifest, Review(machine_items(manifest)))
    counts = {
        "afb_count": standing.afb_count,
        "standard_fields": round(sum(field.standard_fields for field in fields), 2),
    }
    return manifest.model_copy(update={"findings": findings.model_copy(update=counts)})


def _is_worth_keeping(manifest: Manifest) -> bool:
    """A batch without a station reads the slide again, so only a scan that saw AFB is kept."""
    return bool(manifest.batch_id is None or manifest.order or manifest.findings.afb_count)
