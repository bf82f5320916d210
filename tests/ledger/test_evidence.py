"""What the ledger and the advice make of the nodes' evidence."""

import pytest

from slurm_hooks import spool
from slurm_hooks.ledger.facts import MAYBE_CHECKPOINT, Hold, Mark, Progress, Watch
from slurm_hooks.ledger.intervals import best_interval
from tests.records import at, job, minutes, readings, sacct

WORKING = readings((0, 10, 0), (10, 600, 100))
HOLD = Hold("lab", "1", "n1", at(0), 0, at(600), gpu="0", model="NVIDIA A100-SXM4-80GB")


def view(gpueff, *facts, state="FAILED", activity=WORKING, others=(), **cells):
    gpueff.load(sacct(job(state=state, end=600, Cluster="lab", **cells), *others), activity)
    (gpueff.spool / "n1").mkdir()
    (gpueff.spool / "n1/1.json.gz").write_bytes(spool.pack([HOLD, *facts]))
    gpueff("reconcile", status=3)
    return gpueff.json("1")


def watch(node="n1", until=600, doubt=None):
    return Watch("lab", "1", node, at(0), at(until), doubt and at(doubt))


def found(minute, seconds=60, word="checkpoint"):
    return Mark("lab", "1", at(minute), word, "torch.save", seconds, 10**9)


@pytest.mark.parametrize(
    ("facts", "nodes", "answer"),
    [
        ([watch()], 1, "none saved"),
        ([watch(doubt=5)], 1, "none saved"),
        ([watch(doubt=5), found(5)], 1, "none saved"),
        ([watch(doubt=11)], 1, "cannot tell"),
        ([watch(until=599)], 1, "cannot tell"),
        ([watch()], 2, "cannot tell"),
        ([watch(), watch("n2")], 2, "none saved"),
        ([], 1, "cannot tell"),
        ([watch(doubt=30), found(30)], 1, "seen"),
    ],
)
def test_every_output_tells_the_three_cases_apart(gpueff, facts, nodes, answer):
    whole = view(gpueff, *facts, AllocTRES=f"gres/gpu=1,node={nodes}")
    assert whole["attempts"][0]["checkpoint"] == answer
    expected = {"seen": (0, 0), "none saved": (0, 590), "cannot tell": (590, 0)}[answer]
    assert minutes(gpueff.json("report"), "lost_unconfirmed", "lost_unsaved") == expected
    for command in ("1", "1 --format=html", "jobs", "jobs --format=csv", "seff 1"):
        assert answer in gpueff(*command.split()).stdout, command


def test_a_later_file_that_may_be_one_is_pointed_out(gpueff):
    whole = view(gpueff, found(30), found(500, word=MAYBE_CHECKPOINT))
    assert minutes(whole, "lost") == (570,)
    assert "looked like a checkpoint" in whole["notes"][0]


def test_two_nodes_saving_at_once_are_one_save(gpueff):
    (attempt,) = view(gpueff, found(30), found(30.5), found(90, 30))["attempts"]
    assert (attempt["checkpoints"], attempt["saving_seconds"]) == (2, 120)


def test_idle_teardown_is_a_phase_with_its_own_advice(gpueff):
    whole = view(gpueff, state="COMPLETED", activity=readings((0, 500, 100), (500, 600, 0)))
    assert whole["attempts"][0]["teardown_seconds"] == 6000
    assert [item["topic"] for item in whole["advice"]] == ["teardown"]
    assert "Idle for the last 1h 40m." in gpueff("1").stdout


def test_an_unobserved_end_is_not_teardown(gpueff):
    assert view(gpueff, activity=readings((0, 500, 100)))["attempts"][0]["teardown_seconds"] is None


def test_dalys_interval_is_youngs_less_a_little():
    assert best_interval(60, 86400) == pytest.approx(3220 - 40, abs=1)
    assert best_interval(600, 100) == 100


def history(failures):
    """With the job itself, 240 node-hours for each failure."""
    spans = [(-14400 - 60 * n, -60 * n - (600 if n == 1 else 0)) for n in range(1, failures + 1)]
    return [job(9 + n, "NODE_FAIL", *span, Cluster="lab") for n, span in enumerate(spans)]


def test_the_interval_comes_from_the_sites_failures_and_the_jobs_save_time(gpueff):
    whole = view(gpueff, found(30), state="NODE_FAIL", others=history(5))
    interval = whole["attempts"][0]["checkpoint_interval"]
    assert interval["seconds_between_interruptions"] == pytest.approx(5 * 240 * 3600 / 6)
    best = best_interval(60, 200 * 3600)
    (advice,) = whole["advice"]
    assert advice["change"] == "Save every 2h 34m."
    assert advice["saves_up_to_hours"] * 3600 == pytest.approx(570 * 60 - best / 2 - 2 * 60)


def test_too_few_failures_give_no_interval(gpueff):
    whole = view(gpueff, found(30), state="NODE_FAIL", others=history(2))
    assert whole["attempts"][0]["checkpoint_interval"] is None


def test_saving_too_often_is_advised_against(gpueff):
    whole = view(gpueff, *map(found, range(15, 600, 5)), state="COMPLETED", others=history(6))
    assert whole["advice"][0]["saves_up_to_hours"] == pytest.approx((117 - 3) / 60)


def test_a_time_limit_has_its_own_advice(gpueff):
    (advice,) = view(gpueff, found(30, 200), state="TIMEOUT", others=history(6))["advice"]
    assert "--signal=B:USR1@480, then `scontrol requeue`" in advice["change"]


@pytest.mark.parametrize(("codes", "called_out"), [("1:0 1:0", True), ("1:0 2:0", False)])
def test_the_same_failure_again_and_again_is_called_out(gpueff, codes, called_out):
    earlier = [
        job(n, "FAILED", -n * 99, -n * 90, Cluster="lab", ExitCode=code)
        for n, code in enumerate(codes.split(), 2)
    ]
    notes = view(gpueff, others=earlier, ExitCode="1:0")["notes"]
    assert any("3 jobs of this name" in note for note in notes) == called_out


def steps(until):
    return [Progress("lab", "1", at(m), 5000 + 60 * m, "steps", 156e12) for m in range(20, until)]


def test_throughput_mfu_and_a_stall(gpueff):
    whole = view(gpueff, *steps(301), state="TIMEOUT")
    progress = whole["attempts"][0]["progress"]
    assert (progress["per_second"], progress["mfu"], progress["stalled_hours"]) == (1, 0.5, 5)
    assert whole["advice"][0]["topic"] == "stall"
    assert "1.0 steps a second; 0.28 GPU-hours for 1,000; MFU 50%." in gpueff("1").stdout


@pytest.mark.parametrize(("until", "util"), [(595, 100), (301, 0)])
def test_no_stall_while_it_advances_or_idles(gpueff, until, util):
    activity = readings((0, 300, 100), (300, 600, util))
    progress = view(gpueff, *steps(until), activity=activity)["attempts"][0]["progress"]
    assert progress["stalled_hours"] is None
