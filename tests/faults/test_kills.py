"""SIGKILL at random moments. GPUEFF_TEST_KILLS sets how many for each command."""

import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

from slurm_hooks import spool
from slurm_hooks.ledger.facts import Mark, Readings, Series
from slurm_hooks.ledger.readings import Reading
from tests.records import at, job, sacct
from tests.support import GPUEFF, Gpueff

KILLS = int(os.environ.get("GPUEFF_TEST_KILLS", "12"))
JOBS = range(1, 150)
ROWS = sacct(*(job(n, ("FAILED", "COMPLETED")[n % 2], Cluster="lab") for n in JOBS))


def ledger(gpueff):
    with closing(sqlite3.connect(gpueff.db)) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return db.execute("SELECT * FROM attempt_hours ORDER BY attempt").fetchall()


def assert_kills_change_nothing(tmp_path, prepare, *words):
    """Each time from a fresh start, the command is killed and then run to its end."""
    start = Gpueff(tmp_path / "start")
    prepare(start)

    def fresh():
        shutil.rmtree(tmp_path / "run", ignore_errors=True)
        shutil.copytree(start.folder, tmp_path / "run")
        gpueff = Gpueff(tmp_path / "run")
        return gpueff, [GPUEFF, "--config", gpueff.config, *words]

    gpueff, command = fresh()
    began = time.monotonic()
    subprocess.run(command, stderr=subprocess.DEVNULL)
    seconds, undisturbed = time.monotonic() - began, ledger(gpueff)
    assert len(undisturbed) == len(JOBS)
    rng, killed = random.Random(1), 0
    while killed < KILLS:
        gpueff, command = fresh()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            time.sleep(rng.uniform(0.2, 1) * seconds)
            process.kill()
        killed += process.returncode == -9
        gpueff(*words, status=None)
        assert ledger(gpueff) == undisturbed
        assert not list(gpueff.spool.glob("*/*"))


def test_import(tmp_path):
    (tmp_path / "rows").write_text(ROWS)
    assert_kills_change_nothing(tmp_path, lambda gpueff: None, "import", tmp_path / "rows")


def test_reconcile(tmp_path):
    def prepare(gpueff):
        gpueff.load(ROWS)
        (gpueff.spool / "n1").mkdir()
        for n in JOBS:
            readings = [Reading(at(m), at(m + 1), (n * m) % 100) for m in range(60)]
            facts = (
                Readings(Series("lab", str(n), "n1", "0"), readings),
                Mark("lab", str(n), at(30), "checkpoint"),
            )
            (gpueff.spool / f"n1/{n}.json.gz").write_bytes(spool.pack(facts))

    assert_kills_change_nothing(tmp_path, prepare, "reconcile")
