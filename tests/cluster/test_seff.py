"""`gpueff seff` beside the real seff, on Slurm 24.11."""

import pytest

from tests.cluster.lab import running

WORK = "perl -e '$x = q(x) x 20_000_000; $t = time; 1 while time < $t + 3'"
JOBS = {
    "one core": (WORK, "--gres=gpu:1"),
    "no GPU": (WORK, "-c2", "--mem=1G"),
    "memory by the CPU": (WORK, "-c3", "--mem-per-cpu=300M", "--gres=gpu:1"),
    "two nodes": (f"srun {WORK}; srun sleep 2", "-N2", "-n4", "--mem=2500M", "--gres=gpu:1"),
    "failed": ("sleep 1; exit 7", "--gres=gpu:1"),
    "signalled": ("sleep 1; kill -9 $$",),
    "array": ("sleep 2", "-a", "3-4"),
    "pending": ("true", "--begin=now+1hour", "-c2"),
    "pending array": ("true", "--begin=now+1hour", "-a", "1-3"),
    "cancelled before it ran": ("true", "--begin=now+1hour"),
    "running": ("sleep 600", "--gres=gpu:1"),
}

# One job's clock runs on. For the other, which was given no memory, seff prints "of 16.00 B".
UNLIKE = {"running": "time", "cancelled before it ran": "Memory Efficiency"}


@pytest.fixture(scope="module")
def lab():
    with running(newer=True) as lab:
        lab.jobs = {name: lab.submit(*job) for name, job in JOBS.items()}
        lab.run("scancel", lab.jobs["cancelled before it ran"])
        lab.wait_for(lab.jobs["two nodes"], "COMPLETED")
        lab.wait_for(lab.jobs["running"], "RUNNING")
        lab.wait_for(lab.jobs["array"], "COMPLETED", "COMPLETED")
        lab.run("sleep", 2)
        yield lab


def assert_same(lab, *arguments, but=None):
    theirs = lab.control("exec", "seff", *arguments, check=False)
    ours = lab.gpueff("seff", *arguments, status=None)
    lines = [theirs.stdout.splitlines(), ours.stdout.splitlines()]
    lines[1] = [line for line in lines[1] if not line.startswith("GPU")]
    if but:
        lines = [[line for line in own if but not in line] for own in lines]
    assert (ours.exit_code, lines[1]) == (theirs.returncode, lines[0])
    return ours.stdout


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.parametrize("stored", [False, True])
def test_the_lines_and_the_status_are_seffs(lab, stored, name):
    if stored:
        lab.gpueff("reconcile")
    printed = assert_same(lab, lab.jobs[name], but=UNLIKE.get(name))
    assert ("\nGPUs: " in printed) == ("--gres=gpu:1" in JOBS[name])


def test_one_task_and_the_raw_values(lab):
    assert "Array Job ID" in assert_same(lab, f"{lab.jobs['array']}_3")
    for name in ("two nodes", "array", "memory by the CPU"):
        assert_same(lab, "-d", lab.jobs[name])


@pytest.mark.parametrize("arguments", [[], ["-h"], ["-v"], ["1", "2"], ["99999"]], ids=str)
def test_usage_and_an_unknown_job(lab, arguments):
    assert_same(lab, *arguments)
