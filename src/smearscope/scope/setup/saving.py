"""Write the rig file and the calibration that a set-up has arrived at."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import tomlkit

from smearscope.atomic_files import write_whole
from smearscope.scope.rig_file import Calibration, basis, load_rig
from smearscope.scope.settings_files import merged
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.steps import StepError

_MEASURED_KEYS = "um_per_px", "exposure_ms"
_MOST_MAGNIFICATION_ERROR = 1.25


def check_magnifications(draft: Draft, calibration: Calibration) -> None:
    """Refuse objectives whose measured pixel sizes do not fit their stated magnifications."""
    pilot, detail, measured = draft.optics.pilot, draft.optics.detail, calibration.settings
    if pilot is None:
        return
    pilot_um, detail_um = (measured["objectives"][key]["um_per_px"] for key in ("pilot", "detail"))
    ratio, stated = pilot_um / detail_um, detail.magnification / pilot.magnification
    if max(ratio / stated, stated / ratio) > _MOST_MAGNIFICATION_ERROR:
        raise StepError(
            "objectives",
            f"The {detail.label} magnifies {ratio:.1f} times as much as the {pilot.label}, and "
            f"should magnify {stated:.1f} times as much. Check which objectives are fitted.",
        )


def write_rig_file(file: Path, draft: Draft, calibration: Calibration | None) -> None:
    """Write the draft as a rig file, with the calibration beside it if there is one."""
    measured = calibration.settings["objectives"] if calibration else {}
    objectives = {key: {k: each[k] for k in _MEASURED_KEYS} for key, each in measured.items()}
    objectives = objectives or {"detail": {"um_per_px_is_guess": True}}
    text = tomlkit.dumps(merged(draft.rig_tables(), {"objectives": objectives}))
    write_whole(file, f'# Written by "Connect a microscope" on {date.today()}.\n\n{text}'.encode())
    written = load_rig(str(file), file.parent, calibrated=False)
    if calibration:
        stored = calibration.model_copy(update={"based_on": basis(written.stated)})
        write_whole(written.calibration_path, stored.model_dump_json().encode())
    else:
        written.calibration_path.unlink(missing_ok=True)


@contextmanager
def zero_handed_over(draft_file: Path, lasting_file: Path) -> Iterator[None]:
    """Make the set-up's record of the drives' zero the lasting one, unless the block fails.

    The marks were made in the controller's present count, whatever an earlier record says.
    """
    before = lasting_file.read_bytes() if lasting_file.exists() else None
    write_whole(lasting_file, draft_file.read_bytes())
    try:
        yield
    except BaseException:
        lasting_file.unlink(missing_ok=True) if before is None else write_whole(
            lasting_file, before
        )
        raise
