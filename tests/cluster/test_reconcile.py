"""The reconciler against a real slurmdbd that is down, loses records, or tracks no GPUs."""

import sqlite3
from contextlib import closing

import pytest

from tests.cluster.lab import running
from tests.support import wait_until


@pytest.fixture(scope="module")
def lab():
    with running(nodes=1) as lab:
        yield lab


def sql(lab, statement):
    socket = lab.folder / "run/mysql.sock"
    lab.control("host", "mariadb", "--no-defaults", "-S", socket, "slurm_acct_db", "-e", statement)


def test_while_slurmdbd_is_down_the_spool_is_read_and_the_rest_waits(lab):
    lab.run("sh", "-c", f"kill $(cat {lab.folder}/run/slurmdbd.pid)")
    job = lab.submit("load 100; sleep 8", "--gres=gpu:2")
    wait_until(lambda: list(lab.gpueff.spool.glob("n1/*.gz")) and not lab.run("squeue", "-h"))
    assert "wait for the next run" in lab.gpueff("reconcile", status=3).stderr
    assert not list(lab.gpueff.spool.glob("n1/*.gz"))
    lab.run("slurmdbd")
    wait_until(lambda: lab.control("exec", "sacct", check=False).returncode == 0)
    lab.settle()
    assert lab.gpueff.json(job)["hours"]["kept"] * 3600 == pytest.approx(16, abs=4)


def test_the_waiting_queue_is_recorded(lab):
    job = lab.submit("true", "--gres=gpu:3", "--begin=now+1hour", "--array=1-5")
    lab.wait_for(job, "PENDING")
    # There is at most one snapshot a second.
    lab.run("sleep", 1)
    lab.gpueff("reconcile")
    assert "has not started" in lab.gpueff(job).stdout
    lab.run("scancel", job)
    with closing(sqlite3.connect(lab.gpueff.db)) as db:
        waiting = db.execute('SELECT "partition", reason, gpus_each, jobs FROM waiting').fetchall()
    assert waiting == [("gpu", "BeginTime", 3, 5)]
    lab.settle()
    assert lab.gpueff.json(job)["hours"]["allocated"] == 0


def test_back_filling_finds_old_jobs_a_reused_id_and_a_runaway(lab):
    done, runaway = (lab.submit("sleep 2", "--gres=gpu:1") for _ in range(2))
    lab.wait_for(runaway, "COMPLETED")
    lab.wait_for(done, "COMPLETED")
    # Slurm 22.05 can send a short job's start up to 5 s late, which would add its row anew.
    lab.run("sleep", 8)
    # Slurm's own rows, moved 40 and 3 days back under ids that the controller never knew.
    shift = ", ".join(f"time_{t} = time_{t} - {{0}}" for t in ("submit", "start", "end"))
    shift += ", time_eligible = time_submit"
    table = "UPDATE lab_job_table SET"
    sql(lab, f"{table} {shift.format(40 * 86400)}, id_job = 9001 WHERE id_job = {done}")
    sql(lab, f"{table} {shift.format(3 * 86400)}, id_job = 9001 WHERE id_job = {runaway}")
    sql(lab, f"{table} time_end = 0, state = 1 WHERE id_job = 9001 ORDER BY time_end DESC LIMIT 1")
    lab.gpueff("reconcile", "--since", "now-45days")
    view = lab.gpueff.json("9001")
    assert (view["state"], view["hours"]["allocated"]) == ("RUNAWAY", 0)
    (other,) = view["other_jobs"]
    assert lab.gpueff.json("9001", "--at", other["start"])["state"] == "COMPLETED"


def test_where_gpus_are_not_tracked_the_hooks_count_them():
    with running(nodes=2, TRES="cpu") as lab:
        # Without PrologFlags=Alloc, no prolog runs on the second node.
        job = lab.submit("load 100; sleep 8", "-N2", "--gres=gpu:3")
        assert "AccountingStorageTRES" in lab.settle().stderr
        view = lab.gpueff.json(job)
        assert (view["attempts"][0]["gpus"], view["attempts"][0]["gpus_source"]) == (6, "hooks")
        assert view["factors"]["coverage"] == pytest.approx(0.45, abs=0.08)
