"""One round of benchmarks/checkpoints.py."""

import pytest

from tests.cluster import real_programs
from tests.cluster.lab import running


@pytest.fixture(scope="module")
def runs():
    with running(nodes=4) as lab:
        real_programs.prepare(lab)
        return {run.program: run for run in real_programs.one_round(lab, 0)}


@pytest.mark.parametrize("program", real_programs.COMMANDS)
def test_the_last_checkpoint_is_found_and_no_decoy_is(runs, program):
    run = runs[program]
    assert run.is_right, run
    assert run.false_ones == []
    assert run.attempt["checkpoint_source"] == (None if program == "decoys" else program)
