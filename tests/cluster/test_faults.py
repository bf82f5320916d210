"""Each node has its own fault. No job may fail or wait, and no node may drain."""

import subprocess

import pytest

from tests.cluster.lab import running
from tests.support import GPUEFF, wait_until

FULL = "mkdir -p {0} && mount -t tmpfs -o size=64k none {0} && ! cat /dev/zero >{0}/filler"
FAULTS = {
    "a full /run": FULL.format("/run/gpueff"),
    "a full journal disk": FULL.format("/run/disk"),
    "no spool": "mount -t tmpfs -o ro none $1/admin/spool",
    "NVML hangs": "touch /run/gpus/0.hang",
    "NVML crashes": "touch /run/gpus/0.crash",
    "no driver": "rm /run/gpus/order",
}


@pytest.fixture(scope="module")
def lab():
    with running(nodes=len(FAULTS), conf="PrologFlags=Alloc") as lab:
        lab.jobs = {}
        for number, (fault, script) in enumerate(FAULTS.items(), 1):
            lab.control("on", f"n{number}", "sh", "-c", script, "sh", lab.folder)
            options = "-w", f"n{number}", "--gres=gpu:4"
            lab.jobs[fault] = [lab.submit("load 50; sleep 12", *options) for _ in range(2)]
        wait_until(lambda: not lab.run("squeue", "-h"), 120)
        lab.run("sleep", 3)
        command = GPUEFF, "--config", lab.gpueff.config, "reconcile"
        both = [subprocess.Popen(command) for _ in range(2)]
        assert [process.wait() for process in both] == [0, 0]
        yield lab


@pytest.mark.parametrize("fault", FAULTS)
def test_both_jobs_complete_on_time(lab, fault):
    views = [lab.gpueff.json(job) for job in lab.jobs[fault]]
    assert [view["state"] for view in views] == ["COMPLETED"] * 2
    assert all(view["attempts"][0]["seconds"] <= 12 + 3 for view in views)
    for view in views:
        assert view["factors"]["activity"] in (None, pytest.approx(0.5, abs=0.1))
        assert not fault.startswith("NVML") or 0.5 < view["factors"]["coverage"] <= 0.75


def test_no_node_drained(lab):
    assert set(lab.run("sinfo", "-hN", "-o", "%T").split()) == {"idle"}
