"""Enter a grade that a person has read at an ordinary microscope.

It is stored as a scan without fields. So it is signed, amended, sent, held, rechecked and backed
up by the same code as any other result.
"""

import uuid
from datetime import UTC, datetime

from smearscope.assays.catalogue import BY_EYE
from smearscope.assays.rules import EyeReading
from smearscope.atomic_files import private_folder
from smearscope.errors import RefusedError
from smearscope.lab.filing import file_scan
from smearscope.lab.quality import lots
from smearscope.lab.session import UserSession
from smearscope.lab.specimens import registration
from smearscope.scans.folder import ScanFolder
from smearscope.scans.manifest import STANDARD_FIELD_MM2, Findings, Manifest, Order
from smearscope.version import VERSION


def enter_reading(
    session: UserSession, specimen_id: str, version: int, reading: EyeReading, instrument: str
) -> str:
    """Record the current person's reading of a specimen's smear, and return its scan ID.

    `instrument` names the site whose stain was used, if it is not the station's.
    """
    with session.transaction(writing=True) as tx:
        specimen, lot = (
            registration.begin_change(tx, specimen_id, version),
            lots.in_use(tx.db, instrument),
        )
        if specimen.rejection:
            raise RefusedError("This specimen was rejected. Take that back before you read it.")
        tx.audit("reading entered", specimen_id=specimen_id, number=specimen.number)
    reading = reading.model_copy(update={"reader": session.user.full_name})
    findings = Findings(
        scale="",
        headline="Read by eye",
        standard_fields=0,
        standard_field_mm2=STANDARD_FIELD_MM2,
        model="none",
        fields=(),
        objects=(),
    )
    manifest = Manifest(
        scan_id=str(uuid.uuid4()),
        slide_id=specimen.number,
        assay=BY_EYE,
        status="complete",
        started_at=(read_at := datetime.now(UTC)),
        finished_at=read_at,
        rig_time_s=0,
        simulated=False,
        software=VERSION,
        rig={"slide": {"search_area_um": [0, 0, 1, 1]}},
        protocol={"reading": reading.model_dump(), "specimen_id": specimen_id},
        frame_px=(1, 1),
        um_per_px=1,
        map=None,
        findings=findings,
        order=Order(started_by=session.user.name, lot=lot),
        lot=lot,
    )
    home = private_folder(session.archive.data / "scans")
    with ScanFolder(home / f"{manifest.scan_id}.partial") as folder:
        folder.path.mkdir()
        file_scan(session.archive, folder.finish(manifest))
    return manifest.scan_id
