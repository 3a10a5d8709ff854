"""Retrain the last layer on signed cells, and compare it with the one in use."""

import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from smearscope.analysis.cells.classifier import CellModel, classify, shipped_classifier
from smearscope.analysis.cells.kinds import BLASTS, KINDS, NORMAL
from smearscope.analysis.cells.segmentation import central_cell
from smearscope.analysis.images import decode
from smearscope.errors import InputError, RefusedError
from smearscope.lab.cell_model import adoption
from smearscope.lab.cell_model.adoption import Comparison, Retraining, Summary
from smearscope.lab.cell_model.signed_cells import SignedCell, signed_cells
from smearscope.lab.review import pictures
from smearscope.lab.session import UserSession

LEAST_PATIENTS, _FOLDS = 3, 5


def propose(session: UserSession) -> Summary:
    """Retrain the last layer, and store it for an administrator to decide on. No scan changes."""
    from smearscope.analysis.training.cells.retraining import retrain  # slow to import

    with session.transaction() as tx:
        cells, in_use = signed_cells(tx), adoption.load(tx.db, "adopted")
    measured = [(cell, row) for cell in cells if (row := _features(cell)) is not None]
    patients, owners = np.unique([cell.patient for cell, _ in measured], return_inverse=True)
    if len(patients) < LEAST_PATIENTS:
        raise RefusedError(
            f"Retraining needs signed blood smears of {LEAST_PATIENTS} patients, and there are "
            f"{len(patients)}."
        )
    rows = np.array([row for _, row in measured])
    truth = np.array([cell.name for cell, _ in measured])
    before = _names(in_use.layer.model() if in_use else shipped_classifier().model, rows)
    after = before.copy()
    for fold in range(min(_FOLDS, len(patients))):
        held_back = owners % _FOLDS == fold
        layer = retrain(rows[~held_back], truth[~held_back].tolist())
        after[held_back] = _names(layer.model(), rows[held_back])

    def compared(name: str, classes: Sequence[str], called: Sequence[str] = ()) -> Comparison:
        """Count the cells of these classes that get a name in `called`, or else their own."""
        among = np.isin(truth, classes)
        was, now = (
            int(np.sum(among & (np.isin(said, called) if called else said == truth)))
            for said in (before, after)
        )
        return Comparison(name=name, cells=int(among.sum()), before=was, after=now)

    layer = retrain(rows, truth.tolist())
    summary = Summary(
        id=uuid.uuid4().hex[:12],
        made_at=datetime.now(UTC),
        made_by=session.user.full_name,
        patients=len(patients),
        simulated=cells[0].case.manifest.simulated,
        checks_blasts=layer.blast_check is not None,
        named_rightly=[
            compared("All cells", KINDS),
            *(compared(name, [name]) for name in KINDS if name in truth),
        ],
        blasts_called_normal=compared("Blasts given a normal name", BLASTS, NORMAL),
        normal_called_blast=compared("Normal cells called blast", NORMAL, BLASTS),
    )
    with session.transaction(writing=True) as tx:
        adoption.store(tx.db, "proposed", Retraining(summary=summary, layer=layer))
        tx.audit("cell model retrained", id=summary.id, cells=len(rows))
    return summary


def _features(signed: SignedCell) -> np.ndarray | None:
    """Return a cell's features, or None if its picture is lost or shows no cell."""
    try:
        pixels = decode(pictures.crop(signed.case, signed.number))
    except InputError:
        return None
    cell = central_cell(pixels, signed.case.manifest.um_per_px)
    return shipped_classifier().features(cell) if cell else None


def _names(model: CellModel, rows: np.ndarray) -> np.ndarray:
    return np.array([classify(model, row[None]).label for row in rows], object)
