"""A sample of the benchmarks that docs/reliability.md reports."""

import sys

import pytest

from benchmarks import faults, kills


@pytest.mark.parametrize("seed", range(15))
def test_a_fault_of_each_kind_does_no_harm(seed):
    assert faults.trial(seed)["outcome"] not in faults.VIOLATIONS


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_batch_loses_and_doubles_nothing(tmp_path):
    assert kills.survive(tmp_path, seed=1, most_kills=2) > 0
