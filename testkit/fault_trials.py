"""Runs one seeded scan with a fault at a random moment, and checks its outcome."""

import errno
import os
import re
import shutil
import tempfile
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from scipy.spatial.distance import cdist

from smearscope.assays.afb.grading import Tally, indicated_grade
from smearscope.assays.field_log import FieldLog
from smearscope.errors import SmearscopeError
from smearscope.scope.settings_files import merged
from smearscope.simulators import truth
from testkit.rigs import (
    BRIEF,
    SMALL,
    AutomaticOperator,
    counted,
    faults,
    instrument_of,
    read,
    rig_table,
    slide,
    stream,
)

# AFB per 0.02 mm², each well inside a grade, so that a wrong grade is the fault's doing.
LOADS = (0, 0, 0.8, 7, 60)
# For each load, counts of stage moves, focus moves, frames and fields that every scan exceeds.
SPANS = {60: (60, 110, 95, 20), 7: (88, 170, 125, 49)}
LONGEST_SPAN = (135, 270, 175, 99)
VIOLATIONS = (
    "collision",
    "hang",
    "incomplete negative",
    "wrong grade",
    "misplaced frame",
    "not survived",
    "wrong cause",
    "not fired",
    "defect",
)


@dataclass(frozen=True)
class Fault:
    """A fault to inject, and what the scan is expected to do about it."""

    changes: dict  # to the simulated rig
    cause: str | None = None  # a pattern for the stop's reason; None if the scan must go on
    patch: object = None  # for a fault of the computer
    fired: object = lambda microscope, bench: bench.triggered_faults


def from_call(owner, name, first, broken, cause):
    """Return a fault that puts `broken` in the place of a function from one call onward."""
    real, calls, broken_calls = getattr(owner, name), count(), []

    def replacement(*arguments):
        if next(calls) < first:
            return real(*arguments)
        broken_calls.append(name)
        return broken(*arguments)

    return Fault({}, cause, patch.object(owner, name, replacement), lambda *_: broken_calls)


def no_space(*_):
    """Fail as a write to a full disk does."""
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def scripts(rng, span):
    """Return each kind of fault, at a random moment of a scan with this `span`."""
    move, focus_move, frame, field = (int(rng.integers(each)) for each in span)
    moves, focus_moves, frames = (sorted(rng.integers(1, n, 8).tolist()) for n in span[:3])
    moves, focus_moves = ([n for n in each if n - 1 not in each] for each in (moves, focus_moves))
    frames = [n for n in frames if n - 2 not in frames]  # three errors in a row end a scan
    stuck = {"stage_sticks_after_moves": move, "stuck_axes": str(rng.choice(["xy", "x", "y"]))}
    period_ms = float(rng.uniform(15, 200))
    pace = {"period_ms": period_ms, "latency_ms": float(rng.uniform(0.8, 2.5) * period_ms)}
    any_stream = stream(gives=str(rng.choice(["newest", "next", "oldest"])), **pace)

    def lagged(*changes):
        return Fault(merged(*changes), fired=lambda microscope, _: microscope.camera.lag)

    return {
        "stale frames": lagged(faults(stale_frames=int(rng.integers(1, 4)))),
        "free-running camera": lagged(stream(**pace), faults(automatic_exposure=True)),
        "any stream, exposure ignored": lagged(any_stream, faults(ignores_exposure=True)),
        "any stream, failed grabs": lagged(any_stream, faults(repeated_frames=frames)),
        "dropped frames": Fault(faults(dropped_frames=frames)),
        "repeated frames": Fault(faults(repeated_frames=frames)),
        "busy until read": Fault(faults(busy_until_read=True)),
        "lost moves": Fault(faults(lost_moves=moves)),
        "lost replies, relative focus": Fault(
            faults(focus_moves_relatively=True, lost_focus_replies=focus_moves)
        ),
        "stage time-out": Fault(faults(stage_crawls_after_moves=move), "'XY' did not reach"),
        "camera time-out": Fault(faults(camera_dies_after_frames=frame), "no frame arrived"),
        "camera freezes": Fault(faults(camera_freezes_after_frames=frame + 1), "same frame"),
        "unplugged": Fault(faults(unplugged_after_moves=move), "cable is out"),
        "lamp failure": Fault(faults(lamp_dies_after_frames=frame), "no light"),
        "power cut": Fault(faults(power_cut_after_moves=move), "lost its zero"),
        "reversed focus": Fault(
            {"simulator": {"larger_is_nearer": False, "states_focus_direction": True}},
            "larger_is_nearer",
            fired=lambda microscope, _: microscope is None,
        ),
        "stage stall": Fault(faults(**stuck), "'XY' did not reach"),
        "focus stall": Fault(faults(focus_sticks_after_moves=focus_move), "'Z' did not reach"),
        # Only the picture shows these two, so they may pass for a poor smear.
        "stage stall, no encoder": Fault(faults(**stuck, stage_reports_target=True), ""),
        "focus stall, no encoder": Fault(
            faults(focus_sticks_after_moves=focus_move, focus_reports_target=True), ""
        ),
        "disk fills": from_call(
            shutil, "disk_usage", field, lambda _: SimpleNamespace(free=0), "space|free"
        ),
        "writes fail": from_call(Path, "write_bytes", field, no_space, "No space"),
        "analysis exception": from_call(FieldLog, "add", field, lambda *_: 1 / 0, "defect"),
    }


KINDS = tuple(scripts(np.random.default_rng(0), LONGEST_SPAN))


def check_grade(result, bench):
    """Compare a scan's grade with the simulator's truth, and return the outcome's name.

    A frame is truly read if it was lit, sharp enough to show a rod, and of new smear.
    """
    findings, frames = result.manifest.findings, counted(result)
    shots = [bench.exposure(number) for number in frames]
    frame_um = np.multiply(result.manifest.frame_px, result.manifest.um_per_px)
    places = np.array([shot.centre_um for shot in shots]) / frame_um
    repeated = np.tril(cdist(places, places, "chebyshev") < 0.95, -1).any(axis=1)
    readable = np.array([abs(s.defocus_um) < 1 and s.brightness > 0.5 for s in shots]) & ~repeated
    unique = np.array(frames)[~repeated].tolist()
    per_frame = frame_um.prod() / 1e6 / findings.standard_field_mm2
    true_grade = indicated_grade(Tally(len(unique) * per_frame, truth.bacilli_in(bench, unique)))
    if findings.grade == "negative" and readable.mean() < 0.97:
        return "incomplete negative"
    if findings.grade != true_grade:
        return "wrong grade"
    filed_um = {field.number: (field.x_um, field.y_um) for field in findings.fields}
    seen_um = places * frame_um - bench.lenses[-1].offset_um[:2]
    misplaced = np.abs(seen_um - [filed_um[number] for number in frames]).max() > 6
    return "misplaced frame" if misplaced and not has_no_encoder(bench) else "right grade"


def has_no_encoder(bench):
    """Tell whether the stage reports its target as its position, even when it has stalled."""
    return bench.settings.faults.stage_reports_target


def check_ungraded(fault, status, reason):
    """Return the outcome's name for a scan that gave no grade."""
    if "defect" in reason and fault.cause != "defect":
        return "defect"
    if fault.cause is None:
        return "not survived"
    return status if re.search(fault.cause, reason) else "wrong cause"


def trial(seed, load=None):
    """Run one scan. The seed picks the kind of fault, in turn, and all else at random."""
    rng = np.random.default_rng([seed, 9])
    load = float(rng.choice(LOADS)) if load is None else load
    kind = KINDS[seed % len(KINDS)]
    fault = scripts(rng, SPANS.get(load, LONGEST_SPAN))[kind]
    on_stage = slide(seed=seed, afb_per_field=load, artefacts_per_field=0)
    table = rig_table(SMALL, on_stage, {"simulator": {"seed": seed}}, fault.changes)
    with tempfile.TemporaryDirectory() as folder, instrument_of(table, Path(folder)) as instrument:
        bench, microscope, reason = instrument.simulation.bench, None, ""
        instrument.note_loaded_slide("S-1", None, None)
        try:
            microscope = instrument.microscope(AutomaticOperator())
            with fault.patch or nullcontext():
                result = read(microscope, Path(folder), protocol=BRIEF)
            reason = result.manifest.findings.reason or ""
            if result.manifest.findings.grade:
                outcome = check_grade(result, bench)
            else:
                outcome = check_ungraded(fault, result.manifest.status, reason)
        except (SmearscopeError, OSError) as error:
            outcome = check_ungraded(fault, "refused", reason := str(error))
        if kind == "power cut":  # the next scan is the dangerous one
            instrument.disconnect()
            with suppress(SmearscopeError):
                read(instrument.microscope(AutomaticOperator()), Path(folder), protocol=BRIEF)
    if outcome not in VIOLATIONS and not fault.fired(microscope, bench):
        outcome = "not fired"
    outcome = "collision" if bench.collisions else outcome
    return {"seed": seed, "fault": kind, "outcome": outcome, "reason": reason}
