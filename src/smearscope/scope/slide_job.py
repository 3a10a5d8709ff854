"""Does the whole job for one slide: scans it, stores it and writes its report."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from smearscope.acquisition.early_stop import EarlyStop
from smearscope.acquisition.handling import SlideHandler, go_to_exchange_position, unload
from smearscope.acquisition.operator import Operator
from smearscope.acquisition.pilot import tile_centres
from smearscope.acquisition.scan import Outcome, Scan
from smearscope.acquisition.screening import frame_centres
from smearscope.assays.catalogue import with_figures
from smearscope.atomic_files import write_whole
from smearscope.drivers.manual_steps import ManualStep
from smearscope.drivers.microscope import Microscope
from smearscope.errors import SmearscopeError
from smearscope.scans.folder import IF_INTERRUPTED, ScanFolder
from smearscope.scans.manifest import Manifest, Order
from smearscope.scans.slides import OilRecord, ScanHistory
from smearscope.scans.stain_lot import read_lot
from smearscope.scope import memory
from smearscope.scope.carry_over import CarryOver
from smearscope.scope.protocol import ScanProtocol
from smearscope.scope.report.html import write_report
from smearscope.scope.result import Result
from smearscope.version import VERSION

_INTERRUPTED = "The scan was cut short by a crash or a power cut. Scan the slide again."


@dataclass(frozen=True)
class ScanRequest:
    """What to scan, and how."""

    slide_id: str
    protocol: ScanProtocol
    fields: int | None = None  # read this many standard fields, with no early stop
    oiled: bool | None = None  # overrules what the data folder records for this ID
    slot: int | None = None  # of the holder or the loader
    batch_id: str | None = None
    order: Order | None = None
    lot: str | None = None  # unless the order names one; by default, the data folder's


class SlideJob:
    """One slide's scan and its folder. A failed or cancelled scan is stored like any other."""

    def __init__(
        self,
        microscope: Microscope,
        request: ScanRequest,
        data: Path,
        operator: Operator,
    ) -> None:
        protocol, oil = request.protocol, OilRecord(data, request.slide_id)
        plan = protocol.plan_scan(request.fields)
        tile_centres(microscope, protocol.survey)  # refuses an impossible search area up front
        frame_centres(microscope)
        if request.oiled is not None:
            oil.set(request.oiled)
        handler = SlideHandler(microscope, request.slot)
        self._request, self._data, self._started_at = request, data, datetime.now(UTC)
        self._lot = (request.order and request.order.lot) or request.lot or read_lot(data)
        self._rig, self._frame_px = handler.rig, microscope.frame_px
        self.folder = ScanFolder.create(data, plan.expected_fields)
        reader = plan.start(self._rig, self._frame_px, self.folder)
        self.scan = Scan(
            handler, reader, self.folder, oil, operator, protocol.survey, protocol.autofocus
        )
        nothing = reader.conclude().model_copy(update={"reason": _INTERRUPTED})
        manifest = self._manifest(Outcome(EarlyStop("failed", _INTERRUPTED), nothing, None, 0))
        write_whole(self.folder.path / IF_INTERRUPTED, manifest.model_dump_json().encode())

    def finish(self, flags: Iterable[str] = ()) -> Result:
        """Read the slide, which has been surveyed, and store the scan."""
        try:
            carry_over = CarryOver(self._data)
            manifest = self._manifest(self.scan.read())
            flags = (*flags, *self.scan.flags, *carry_over.flags(manifest))
            manifest = manifest.model_copy(update={"flags": flags})
            try:
                carry_over.remember(manifest)
                ScanHistory(self._data, manifest.slide_id).add(
                    manifest.batch_id or manifest.scan_id
                )
                write_report(manifest, self.folder.path)
            finally:
                self.folder.finish(manifest)
        finally:
            self.folder.release()
            memory.release_free_memory()
        return Result(manifest, self.folder.path.resolve())

    def abandon(self) -> None:
        """Delete a scan that was surveyed and will not be read."""
        self.scan.close()
        self.folder.discard()

    def _manifest(self, outcome: Outcome) -> Manifest:
        request, early_stop, findings = self._request, outcome.early_stop, outcome.findings
        return Manifest(
            scan_id=self.folder.scan_id,
            slide_id=request.slide_id,
            assay=request.protocol.assay,
            status=early_stop.status
            if early_stop
            else "inadequate"
            if findings.reason
            else "complete",
            started_at=self._started_at,
            finished_at=datetime.now(UTC),
            rig_time_s=round(outcome.rig_time_s, 2),
            simulated=self._rig.simulated,
            software=VERSION,
            rig=self._rig.model_dump(mode="json"),
            protocol=request.protocol.model_dump(mode="json") | {"fields": request.fields},
            frame_px=self._frame_px,
            um_per_px=self._rig.objectives.detail.um_per_px,
            map=outcome.map,
            findings=with_figures(request.protocol.assay, findings),
            held=bool(early_stop and early_stop.held),
            batch_id=request.batch_id,
            slot=request.slot,
            order=request.order,
            lot=self._lot,
        )


def read_slide(
    microscope: Microscope, request: ScanRequest, data: Path, operator: Operator
) -> Result:
    """Read one slide. Whatever happens, the microscope ends parked, if it still can be."""
    ask_for_wipe(microscope, data)
    job = SlideJob(microscope, request, data, operator)
    try:
        job.scan.survey()
        result = job.finish()
        if request.slot and result.manifest.status != "failed":
            with suppress(SmearscopeError):  # the next load will meet the same fault, and name it
                unload(microscope)
    finally:
        with suppress(SmearscopeError):  # a drive that cannot retract has failed the scan already
            microscope.park()
    return result


def ask_for_slides(microscope: Microscope, message: str, oiled: bool) -> None:
    """Have a person load slides. For an oiled one, the oil objective is turned in first."""
    microscope.retract()
    if oiled:
        microscope.select(microscope.rig.objectives.detail)
    unload(microscope)
    go_to_exchange_position(microscope)
    microscope.ask(ManualStep("slide", message))


def ask_for_wipe(microscope: Microscope, data: Path) -> None:
    """Have the oil objective wiped if it needs that. It is asked until it is confirmed."""
    if (carry_over := CarryOver(data)).needs_wipe:
        microscope.retract()
        microscope.ask_person(
            ManualStep("wipe", "The last slide was positive. Wipe the oil objective clean.")
        )
        carry_over.wiped()
