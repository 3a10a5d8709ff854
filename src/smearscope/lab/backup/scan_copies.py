"""Keep two copies of a scan folder whole, by repairing one from the other."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from smearscope.analysis.images import read_rgb
from smearscope.atomic_files import replacing_durably, sync_files, sync_folder
from smearscope.errors import InputError
from smearscope.scans.checksums import CHECKSUMS, Checksum, read_checksums, scan_files
from smearscope.scans.folder import MANIFEST, read_manifest

_CLOCK_STEP_S = 2  # FAT keeps a file's time no more finely


class Condition(IntEnum):
    """How far a file can be trusted, from worst to best."""

    MISSING = 0
    BROKEN = 1
    OPENS = 2  # but has no checksum, or does not match it
    VERIFIED = 3


@dataclass
class Comparison:
    """What a comparison of two copies of a scan found, as lists of file names."""

    is_new: bool = False
    repaired: list[str] = field(default_factory=list)  # in the target
    bad_in_source: list[str] = field(default_factory=list)  # and sound in the target
    lost: list[str] = field(default_factory=list)  # sound in neither


def copy_scan(
    source: Path, target: Path, thorough: bool, is_wanted: Callable[[str], bool] | None
) -> Comparison:
    """Make the target as whole as the source allows. A sound file is never overwritten.

    Unless it is `thorough`, two files of the same size and time are taken to be the same.
    `is_wanted` chooses among the files by name, if not all are wanted.
    """
    found = Comparison(is_new=source.exists() and not target.exists())
    if found.is_new:
        _copy_whole(source, target, is_wanted)
    checksums = read_checksums(source) or read_checksums(target)
    names = {MANIFEST, *checksums, *scan_files(source), *scan_files(target)}
    if thorough and not checksums:
        names |= _named_by_manifest(source) or _named_by_manifest(target)
    for name in sorted(filter(is_wanted, names)):
        ours, theirs, checksum = source / name, target / name, checksums.get(name)
        if not (thorough or found.is_new) and _same_size_and_time(ours, theirs):
            continue
        if not checksum and name != MANIFEST and _are_same(ours, theirs):
            continue
        in_source, in_target = _condition(ours, checksum), _condition(theirs, checksum)
        if max(in_source, in_target) < Condition.OPENS:
            found.lost.append(name)
        elif in_source == in_target and _are_same(ours, theirs):
            continue
        # A finished scan never changes, so of two files that both open, the older is the original.
        elif (in_source, -_time_s(ours)) > (in_target, -_time_s(theirs)):
            with replacing_durably(theirs) as draft:
                _copy_file(ours, draft)
            found.repaired.append(name)
        else:
            found.bad_in_source.append(name)
    return found


def _copy_whole(source: Path, target: Path, is_wanted: Callable[[str], bool] | None) -> None:
    draft = target.with_suffix(".copying")
    draft.mkdir(exist_ok=True)
    try:
        for name, file in scan_files(source).items():
            if is_wanted is None or is_wanted(name):
                (draft / name).parent.mkdir(exist_ok=True)
                _copy_file(file, draft / name)
        sync_files(draft)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    sync_folder(target.parent)


def _copy_file(source: Path, target: Path) -> None:
    """Copy a file with its time, but not its permissions, which may forbid writing."""
    shutil.copyfile(source, target)
    os.utime(target, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))


def _condition(file: Path, checksum: Checksum | None) -> Condition:
    if not file.exists():
        return Condition.MISSING
    with suppress(OSError, InputError):
        if checksum and checksum == Checksum.of_file(file):
            return Condition.VERIFIED
        if file.name == MANIFEST:
            read_manifest(file.parent)
        elif checksum or (file.name == CHECKSUMS and not read_checksums(file.parent)):
            return Condition.BROKEN
        elif file.suffix in (".jpg", ".png"):
            read_rgb(file)
        if file.stat().st_size:
            return Condition.OPENS
    return Condition.BROKEN


def _named_by_manifest(folder: Path) -> set[str]:
    """Return the images of a scan that has no checksums. A re-analysis has only its own crops."""
    with suppress(InputError):
        findings = (manifest := read_manifest(folder)).findings
        # A scan that broke off may list a field that it had no time or room to store.
        is_whole = manifest.status in ("complete", "inadequate") and not manifest.reanalysis_of
        fields = [each.image for each in findings.fields if is_whole]
        return {*fields, *(each.crop for each in findings.objects if each.crop)}
    return set()


def _same_size_and_time(first: Path, second: Path) -> bool:
    with suppress(FileNotFoundError):
        one, other = first.stat(), second.stat()
        return one.st_size == other.st_size and abs(one.st_mtime - other.st_mtime) <= _CLOCK_STEP_S
    return False


def _are_same(first: Path, second: Path) -> bool:
    with suppress(OSError):
        return Checksum.of_file(first) == Checksum.of_file(second)
    return False


def _time_s(file: Path) -> float:
    return file.stat().st_mtime if file.exists() else 0
