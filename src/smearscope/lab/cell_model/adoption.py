"""Keep the retrained last layers, and put one in use or go back to the shipped one."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection

from smearscope.analysis.cells.retrained import ADOPTED_FILE, RetrainedLayer
from smearscope.atomic_files import write_whole
from smearscope.errors import RefusedError
from smearscope.frozen import Frozen
from smearscope.lab import settings
from smearscope.lab.session import Transaction

Stage = Literal["proposed", "adopted"]


class Comparison(Frozen):
    """How many of some held-back cells got a certain name, before and after retraining."""

    name: str
    cells: int
    before: int
    after: int


class Summary(Frozen):
    """What one retraining learned from, and how it did on the patients that it held back."""

    id: str
    made_at: datetime
    made_by: str
    patients: int
    simulated: bool
    checks_blasts: bool  # it saw too few blasts, so the shipped last layer still looks for them
    named_rightly: list[Comparison]  # all cells, and then each class
    blasts_called_normal: Comparison
    normal_called_blast: Comparison


class Retraining(Frozen):
    """A retrained last layer, with its summary."""

    summary: Summary
    layer: RetrainedLayer


def load(db: Connection, stage: Stage) -> Retraining | None:
    """Return the proposed or the adopted retraining, unless it is for another release's network."""
    if not (record := settings.read_value(db, f"{stage}_cell_layer")):
        return None
    return found if (found := Retraining.model_validate(record)).layer.fits else None


def store(db: Connection, stage: Stage, retraining: Retraining | None) -> None:
    """Replace the proposed or the adopted retraining."""
    record = retraining.model_dump(mode="json") if retraining else {}
    settings.write_value(db, f"{stage}_cell_layer", record)


def decide(tx: Transaction, retraining_id: str, adopted: bool) -> None:
    """Adopt or discard the proposed retraining, which must be the one that the person saw."""
    tx.user.require("administrator")
    if not (proposed := load(tx.db, "proposed")) or proposed.summary.id != retraining_id:
        raise RefusedError("This result has been replaced or decided on. Reload the page.")
    store(tx.db, "proposed", None)
    tx.audit("cell model adopted" if adopted else "cell model discarded", id=retraining_id)
    if adopted:
        store(tx.db, "adopted", proposed)
        write_adopted_file(tx.db, tx.data)


def use_shipped(tx: Transaction) -> None:
    """Go back to the last layer that comes with Smearscope."""
    tx.user.require("administrator")
    store(tx.db, "adopted", None)
    tx.audit("cell model reset")
    write_adopted_file(tx.db, tx.data)


def write_adopted_file(db: Connection, data: Path) -> None:
    """Copy the adopted layer from the archive to the file in which a scan looks for it."""
    if adopted := load(db, "adopted"):
        write_whole(data / ADOPTED_FILE, adopted.layer.model_dump_json().encode())
    else:
        (data / ADOPTED_FILE).unlink(missing_ok=True)
