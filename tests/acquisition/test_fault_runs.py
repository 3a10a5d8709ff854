"""A sample of the benchmarks that docs/evidence/reliability.md reports."""

import sys

import numpy as np
import pytest

from testkit.fault_trials import KINDS, SPANS, scripts, trial
from testkit.killed_batches import run_with_kills

ANY_SPAN = SPANS[60]


@pytest.mark.parametrize("seed", range(len(KINDS)), ids=KINDS)
def test_a_fault_of_each_kind_fires_and_is_survived_or_named(seed):
    row = trial(seed, load=60)
    survivable = scripts(np.random.default_rng(0), ANY_SPAN)[row["fault"]].cause is None
    allowed = ["right grade"] if survivable else ["failed", "inadequate", "refused"]
    assert row["outcome"] in allowed, row


def test_a_fault_that_never_fires_is_reported(monkeypatch):
    monkeypatch.setitem(SPANS, 60, (10**6,) * 4)
    assert trial(KINDS.index("lost moves"), load=60)["outcome"] == "not fired"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_batch_loses_and_doubles_nothing(tmp_path):
    assert run_with_kills(tmp_path, seed=1, most_kills=2, slides=3) > 0
