"""Finishes the scan folders that a crash or a power cut left unfinished."""

from contextlib import suppress
from pathlib import Path

from smearscope.analysis.images import read_rgb
from smearscope.assays.catalogue import rules_of, with_figures
from smearscope.errors import InputError
from smearscope.scans.folder import IF_INTERRUPTED, MANIFEST, ScanFolder, read_manifest
from smearscope.scans.manifest import Manifest
from smearscope.scope.carry_over import CarryOver
from smearscope.scope.report.html import write_report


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
    area = round(sum(field.standard_fields for field in fields), 2)
    read = {"fields": fields, "objects": objects, "standard_fields": area}
    findings = with_figures(manifest.assay, manifest.findings.model_copy(update=read))
    return manifest.model_copy(update={"findings": findings})


def _is_worth_keeping(manifest: Manifest) -> bool:
    """Say whether to keep an interrupted scan.

    A batch without a station reads the slide again, so there only a positive scan is kept.
    """
    load = rules_of(manifest.assay).pathogen_load(manifest.findings)
    return bool(manifest.batch_id is None or manifest.order or load != "none")
