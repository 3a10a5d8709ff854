"""Decides whether a worklist continues an earlier batch or starts a new one."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path, PureWindowsPath
from typing import Literal

from smearscope.errors import InputError, QuestionError
from smearscope.scope.batch.journal import Journal
from smearscope.scope.batch.worklist import Entry
from smearscope.text import identifier_key

Repeat = Literal["resume", "rescan"]
# Long enough for a night, and too short for a laboratory that numbers each day's slides from 1.
_RESUMED_WITHIN = timedelta(hours=16)
_SHOWN_FOR = timedelta(days=4)


def repeat_choice(resume: bool, rescan: bool) -> Repeat | None:
    """Return the choice that the two options make, or None if neither is given."""
    if resume and rescan:
        raise InputError("Choose either to resume or to rescan, and not both.")
    return "resume" if resume else "rescan" if rescan else None


def journal_for(
    data: Path, name: str, assay: str, entries: Sequence[Entry], repeat: Repeat | None
) -> Journal:
    """Return the batch that this worklist belongs to, or ask if that is in doubt.

    A worklist is known by its slide IDs, whatever its file is called. Only a batch that stopped
    part-way a short while ago is resumed unasked, because IDs are used again for other patients.
    """
    keys = {identifier_key(entry.slide_id) for entry in entries}
    similar = (
        each
        for each in Journal.stored(data)
        if each.record.assay == assay
        and 2 * len(keys & each.record.slides.keys()) > len(each.record.slides)
    )
    earlier = None if repeat == "rescan" else next(similar, None)
    if earlier is None:
        return Journal.new(data, name, assay)
    results = filter(None, (earlier.result_of(entry.slide_id) for entry in entries))
    times = [result.manifest.finished_at for result in results]
    since_last = datetime.now(UTC) - max(times, default=earlier.record.started_at)
    is_recent = timedelta(0) <= since_last < _RESUMED_WITHIN
    if repeat == "resume" or (is_recent and not earlier.record.finished):
        return earlier
    if not times:
        return Journal.new(data, name, assay)
    raise QuestionError(
        f"Of the {len(entries)} slide IDs in this worklist, {len(times)} were read in an earlier "
        f"batch, on {max(times).astimezone():%Y-%m-%d at %H:%M}. If these are the same slides, "
        "resume to keep those results and read only the rest. If they are other slides with the "
        "same IDs, rescan to read them all.",
        "worklist",
    )


def unfinished_batch(data: Path) -> str | None:
    """Describe the latest batch if it has stopped part-way in the last few days."""
    journal = next(Journal.stored(data), None)
    if not journal or journal.record.finished:
        return None
    record = journal.record
    if datetime.now(UTC) - record.started_at > _SHOWN_FOR:
        return None
    done = sum(journal.result_of(key) is not None for key in record.slides)
    if done == len(record.slides):
        return None
    return (
        f"The worklist {PureWindowsPath(record.name).name} of "
        f"{record.started_at.astimezone():%Y-%m-%d} is unfinished, with {done} of "
        f"{len(record.slides)} slides read. Upload it again to go on."
    )
