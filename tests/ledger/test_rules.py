"""The definitions of docs/numbers.md, a case at a time."""

import pytest

from tests.records import at, job, marks, minutes, readings, sacct, step

BUSY = readings((0, 60, 100))


def view(gpueff, *files):
    gpueff.load(*files)
    return gpueff.json("1")


def test_nothing_observed_is_unknown_and_not_zero(gpueff):
    found = view(gpueff, sacct(job(state="FAILED", gpus=2)))
    keys = "unobserved", "lost_held", "lost_held_unconfirmed", "kept", "busy", "lost_unconfirmed"
    assert minutes(found, *keys) == (120, 120, 120, None, None, None)
    assert found["factors"]["effective"] is None
    assert "up to 2.0" in found["verdict"]


def test_all_idle_is_zero_and_not_unknown(gpueff):
    found = view(gpueff, sacct(job()), readings((0, 60, 0)))
    assert (minutes(found, "unused", "kept"), found["factors"]["effective"]) == ((60, 0), 0)


@pytest.mark.parametrize(("observed", "effective"), [(29, None), (30, 1)])
def test_effective_needs_half_coverage(gpueff, observed, effective):
    found = view(gpueff, sacct(job()), readings((0, observed, 100)))
    assert found["factors"]["effective"] == effective
    assert found["factors"]["effective_high"] == 1


def test_a_gpu_that_was_hardly_observed_is_idle_and_not_unused(gpueff):
    assert minutes(view(gpueff, sacct(job()), readings((0, 29, 0))), "unused", "idle") == (0, 29)


@pytest.mark.parametrize(
    ("state", "marked", "expected"),
    [
        ("COMPLETED", {"ready": 10}, (10, 50, 0, 0, 0)),
        ("FAILED", {"ready": 10}, (0, 0, 60, 0, 60)),
        ("FAILED", {"ready": 10, "checkpoint": 40}, (10, 30, 20, 0, 0)),
        ("FAILED", {"ready": 50, "checkpoint": 40}, (40, 0, 20, 0, 0)),
        ("TIMEOUT", {"ready": 10, "checkpoint": 60.4}, (10, 50, 0, 0, 0)),
        ("TIMEOUT", {"ready": 10, "checkpoint": 61}, (0, 0, 60, 0, 60)),
        ("TIMEOUT", {"ready": 10, "service": 1}, (10, 50, 0, 0, 0)),
        ("RUNNING", {"ready": 10}, (10, 0, 0, 50, 0)),
        ("RUNNING", {"ready": 10, "checkpoint": 40}, (10, 30, 0, 20, 0)),
    ],
)
def test_phases(gpueff, state, marked, expected):
    found = view(gpueff, sacct(job(state=state)), BUSY, marks(**marked))
    assert minutes(found, "cold_start", "kept", "lost", "pending", "lost_unconfirmed") == expected


@pytest.mark.parametrize(
    ("stretches", "name", "seconds"),
    [
        ([(0, 10, 2), (10, 60, 90)], "train", 600),
        ([(0, 10, 2), (10, 60, 90)], "jupyter", None),
        ([(10, 60, 90)], "train", None),
        ([(0, 60, 4)], "train", None),
    ],
)
def test_inferred_readiness(gpueff, stretches, name, seconds):
    found = view(gpueff, sacct(job(JobName=name)), readings(*stretches))
    assert found["attempts"][0]["seconds_to_ready"] == seconds


def test_a_mean_alone_gives_an_estimate_and_no_readiness(gpueff):
    mean = f"time,seconds,job_id,node,gpu,gpu_util\n{at(60)},3600,1,n1,0,50\n"
    found = view(gpueff, sacct(job()), mean)
    assert (found["estimated"], found["attempts"][0]["seconds_to_ready"]) == (True, None)
    assert minutes(view(gpueff, readings((0, 30, 100))), "kept") == (45,)


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        ([job(JobName="sys/dashboard/sys/bc_desktop")], "interactive"),
        ([job(JobName="bash")], "interactive"),
        ([job(JobName="bash"), step("1.batch")], "batch"),
        ([job(), step("1.interactive")], "interactive"),
        ([job(SubmitLine="srun --gres=gpu:1 --pty zsh")], "interactive"),
        ([job(JobName="python", SubmitLine="srun python train.py")], "batch"),
    ],
)
def test_kinds(gpueff, rows, kind):
    assert view(gpueff, sacct(*rows))["attempts"][0]["kind"] == kind


def test_a_changed_site_rule_reworks_stored_jobs(gpueff):
    assert minutes(view(gpueff, sacct(job(state="TIMEOUT", Partition="serve"))), "lost_held") == (
        60,
    )
    with gpueff.config.open("a") as file:
        file.write('[[kinds]]\nkind = "service"\npartition = "ser*"\n')
    assert minutes(view(gpueff, sacct(job(2))), "lost_held") == (0,)


def test_rows_split_by_a_resize_are_one_attempt(gpueff):
    found = view(gpueff, sacct(job(state="RESIZING", end=20, gpus=4), job(start=20, gpus=2)))
    assert (len(found["attempts"]), minutes(found, "allocated", "lost_held")) == (1, (160, 0))


@pytest.mark.parametrize("with_submit", [True, False])
def test_rows_of_a_resize_may_all_keep_the_first_start(gpueff, with_submit):
    rows = [job(state="RESIZING", end=20, gpus=4), job(state="RESIZING", end=30, gpus=3)]
    rows.append(job(gpus=2))
    if with_submit:
        for row, minute in zip(rows, (0, 20, 30), strict=True):
            row["Submit"] = at(minute)
    view(gpueff, sacct(job(state="RUNNING", end=10, gpus=4)))
    for _ in range(2):
        found = view(gpueff, sacct(*rows))
        assert (len(found["attempts"]), minutes(found, "allocated")) == (1, (170,))


def test_a_running_row_counts_to_start_plus_elapsed_plus_suspended(gpueff):
    found = view(gpueff, sacct(job(state="RUNNING", Suspended="00:30:00")))
    assert minutes(found, "allocated") == (90,)


def test_a_failed_last_step_is_pointed_out(gpueff):
    found = view(gpueff, sacct(job(), step("1.0"), step("1.1", "FAILED", start=30)))
    assert found["notes"] == ["It counts as completed, but its last step failed."]


def test_pools_are_never_added(gpueff):
    shard, mig = "gres/shard=4", "gres/gpu=1,gres/gpu:a100_1g.5gb=1"
    rows = job(1, AllocTRES=shard), job(2, AllocTRES=mig), job(3, gpus=2)
    assert minutes(view(gpueff, sacct(*rows), BUSY), "busy") == (None,)
    report = gpueff.json("report")
    pools = {pool: part["hours"]["allocated"] for pool, part in report["other_pools"].items()}
    assert (report["hours"]["allocated"], pools) == (2, {"shard": 4, "mig": 1})


def test_an_empty_window_of_a_known_fleet_is_zero(example):
    report = example.json("report", "-S", "2026-01-01", "-E", "2026-01-02", "--gpus", 8)
    assert report["factors"]["effective"] == 0


def test_a_fleet_smaller_than_the_jobs_is_refused(example):
    assert "check --gpus" in example("report", "--gpus", 2, status=1).stderr
