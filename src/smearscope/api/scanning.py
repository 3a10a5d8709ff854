"""Makes a scan, either with a microscope or from files."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from smearscope.acquisition.operator import CancelledError, Operator
from smearscope.analysis.input_warnings import warn
from smearscope.api.console import ConsoleOperator
from smearscope.api.data_folder import data_folder, file_in_archive, open_session
from smearscope.api.stored_scan import StoredScan
from smearscope.errors import InputError
from smearscope.progress import Progress
from smearscope.scans.manifest import MAX_FIELDS
from smearscope.scans.slides import clean_slide_id

if TYPE_CHECKING:
    from smearscope.scope.by_hand.scales import Scale


def scan(
    rig: Path | str,
    slide_id: str,
    *,
    data: Path | str | None = None,
    yes: bool = False,
    assay: str | None = None,
    fields: int | None = None,
    oiled: bool | None = None,
    slot: int | None = None,
    protocol: Path | str | Mapping[str, Any] | None = None,
    sample: Path | str | None = None,
    sample_um_per_px: float | None = None,
    progress: Progress | None = None,
    operator: Operator | None = None,
) -> StoredScan:
    """Read one slide, store the scan and file it for review, as `smearscope scan` does.

    A scan that fails is returned too, with its `status` and `reason`. Prompts go to the keyboard
    and steps to `progress(step, done, total)`, unless an `operator` is given to take both.
    """
    slide_id, folder = clean_slide_id(slide_id), data_folder(data)
    if fields is not None and not 1 <= fields <= MAX_FIELDS:
        raise InputError(f"fields should be from 1 to {MAX_FIELDS}, not {fields}")
    from smearscope.acquisition.handling import check_slot
    from smearscope.scope.instrument import open_instrument
    from smearscope.scope.protocol import load_protocol
    from smearscope.scope.rig_file import load_rig
    from smearscope.scope.simulation import Sample
    from smearscope.scope.slide_job import ScanRequest, ask_for_wipe, read_slide

    rig_file = load_rig(str(rig), folder)
    request = ScanRequest(slide_id, load_protocol(protocol).for_assay(assay), fields, oiled, slot)
    request.protocol.plan_scan(fields)  # a faulty model is refused before anything moves
    on_stage = Sample(str(sample), sample_um_per_px) if sample else None
    console = ConsoleOperator(yes, progress)
    with ExitStack() as stack:
        operator = operator or stack.enter_context(console)
        instrument = stack.enter_context(open_instrument(rig_file, folder))
        instrument.check_sample(on_stage)
        microscope = instrument.microscope(operator)
        check_slot(microscope, slot, "--slot")
        instrument.note_loaded_slide(slide_id, slot, on_stage, request.protocol.assay)
        result = read_slide(microscope, request, folder, operator)
        file_in_archive(folder, result.folder)
        try:
            ask_for_wipe(microscope, folder)
        except CancelledError:
            warn("Wipe the oil objective. The next scan will ask for it.")
    if console.was_stopped:  # or else a script's loop would go on to its next slide
        raise KeyboardInterrupt
    return StoredScan(result.folder, result.manifest)


def import_images(
    source: Path | str,
    slide_id: str,
    *,
    data: Path | str | None = None,
    um_per_px: float | None = None,
    microscope: str | None = None,
    specimen: str | None = None,
    protocol: Path | str | Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> StoredScan:
    """Analyse a folder of fields, a whole-slide file or a video, as `smearscope import` does.

    A video must be one of a stage that was moved by hand. `microscope` names one that was added
    at the station for reading by hand. It gives the scale, and photos from it may overlap.
    """
    from smearscope.analysis.video import is_video
    from smearscope.analysis.workers import open_workers
    from smearscope.scope.by_hand.overlapping_photos import scale_if_overlapping
    from smearscope.scope.by_hand.reading import HandRequest
    from smearscope.scope.by_hand.recordings import import_recording
    from smearscope.scope.imports.importing import assay_for, import_scan
    from smearscope.scope.protocol import load_protocol

    slide_id, folder = clean_slide_id(slide_id), data_folder(data)
    settings, progress = load_protocol(protocol), progress or (lambda step, done, total: None)
    assay, scale = assay_for(specimen or "sputum")[0], None
    if microscope or is_video(Path(source)):
        scale = _hand_scale(Path(source), um_per_px, microscope, folder)
    elif Path(source).is_dir():
        scale = scale_if_overlapping(Path(source), um_per_px, assay, settings, progress)
    if scale:
        request = HandRequest(slide_id, assay, settings)
        result = import_recording(Path(source), request, scale, folder, progress)
        manifest, stored = result.manifest, result.folder
    else:
        with open_workers(scheduler) as workers:
            manifest, stored = import_scan(
                Path(source), slide_id, specimen, um_per_px, settings, folder, workers, progress
            )
    file_in_archive(folder, stored)
    return StoredScan(stored, manifest)


def _hand_scale(source: Path, um_per_px: float | None, name: str | None, data: Path) -> "Scale":
    """Return the scale that is given, or else that of the named microscope."""
    from smearscope.lab import hand_microscopes
    from smearscope.scope.by_hand.scales import Scale

    source.stat()
    if (um_per_px is None) == (not name):
        raise InputError(
            f"{source}: give its scale, either with --um-per-px or with --microscope. The latter "
            "names a microscope from the station's By hand page."
        )
    if not name:
        return Scale(um_per_px)
    with open_session(data) as session, session.transaction() as tx:
        found = hand_microscopes.find(tx.db, name)
    return Scale(found.um_per_px, found.frame_px, found.disc_um)
