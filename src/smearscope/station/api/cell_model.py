"""The routes that retrain the classifier of blood cells, and put the result in use."""

from typing import get_args

from fastapi import APIRouter

from smearscope.frozen import Frozen
from smearscope.lab.cell_model import adoption, trial
from smearscope.station.context import Administrator, Reviewer
from smearscope.text import Words

router = APIRouter()


class RetrainingDecision(Frozen):
    id: Words
    adopted: bool


@router.get("/cell-model")
def retrainings(session: Reviewer) -> dict[str, adoption.Summary | None]:
    """Return the proposed and the adopted retraining, each with its before-and-after figures."""
    with session.transaction() as tx:
        found = {stage: adoption.load(tx.db, stage) for stage in get_args(adoption.Stage)}
    return {stage: each.summary if each else None for stage, each in found.items()}


@router.post("/cell-model", status_code=201)
def retrain(session: Reviewer) -> adoption.Summary:
    """Retrain the last layer on the signed blood smears. This can take a minute."""
    return trial.propose(session)


@router.put("/cell-model", status_code=204)
def decide_on_retraining(session: Administrator, given: RetrainingDecision) -> None:
    """Adopt or discard the proposed retraining."""
    with session.transaction(writing=True) as tx:
        adoption.decide(tx, given.id, given.adopted)


@router.delete("/cell-model", status_code=204)
def use_shipped_model(session: Administrator) -> None:
    """Go back to the model that comes with Smearscope."""
    with session.transaction(writing=True) as tx:
        adoption.use_shipped(tx)
