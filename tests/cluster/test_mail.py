"""Real jobs, the real MailProg call, and a real SMTP server."""

import shlex
import shutil
import subprocess
import time
from collections import Counter

import click
import pytest

from tests.cluster.lab import running
from tests.mail.server import body, smtp_server
from tests.support import GPUEFF, ROOT, need_programs, wait_until

GUARD = '[guard]\nidle_seconds = 15\ngrace_seconds = 10\ncancel_partitions = ["gpu"]\n'


def install(folder):
    """Slurm's user may not be able to run our Python, so it gets the system's and a copy."""
    library = folder / "lib"
    for package in (ROOT / "slurm_hooks", click.__path__[0]):
        shutil.copytree(package, library / str(package).rpartition("/")[2])
    (folder / "mailprog.toml").write_text(
        f'spool = "{folder}/admin/spool"\n[mail]\nsender = "a@b"\ndomain = "b"\n'
    )
    scripts = {
        "previous": f'echo "$SLURM_JOB_ID $SLURM_JOB_MAIL_TYPE $3" >>{folder}/work/passed-on',
        "gpueff": f"export PYTHONPATH={library} SLURM_CONF={folder}/etc/slurm.conf\n"
        f'exec /usr/bin/python3 -m slurm_hooks --config {folder}/mailprog.toml "$@"',
    }
    for name, text in scripts.items():
        (library / name).write_text(f"#!/bin/sh\n{text}\n")
        (library / name).chmod(0o755)
    subprocess.run(
        [GPUEFF, "install-files", "--mailprog", folder, "--previous", library / "previous"],
        check=True,
    )
    mailprog = folder / "gpueff-mailprog"
    mailprog.write_text(mailprog.read_text().replace(shlex.quote(GPUEFF), str(library / "gpueff")))
    with (folder / "extra.conf").open("a") as conf:
        conf.write(f"MailProg={mailprog}\n")
    with (folder / "node.toml").open("a") as conf:
        conf.write("ship_seconds = 5\nfooter = true\n")
    (folder / "admin/spool/.mail").mkdir()
    shutil.chown(folder / "admin/spool/.mail", "slurm")


@pytest.fixture(scope="module")
def lab():
    need_programs("/usr/bin/python3")
    with smtp_server() as server, running(nodes=4, before=install) as lab:
        with lab.gpueff.config.open("a") as file:
            file.write(server.settings + GUARD)
        lab.gpueff("reconcile")
        lab.server = server
        gpu = "--gres=gpu:1", "--mail-type=END,FAIL"
        again = '[ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 9; }'
        # The last task has the array's own id, and is the idle one.
        one_idle = '[ "$SLURM_JOB_ID" = "$SLURM_ARRAY_JOB_ID" ] && sleep 600; load 90; sleep 70'
        lab.jobs = {
            "completed": lab.submit("load 80; sleep 8", *gpu, "--mail-type=BEGIN,END"),
            "failed": lab.submit("load 80; sleep 8; exit 1", *gpu, "--mail-user=x@example.net"),
            "requeued": lab.submit(f"load 80; sleep 3; {again}", *gpu),
            "array": lab.submit("load 80; sleep 5", *gpu, "-a", "1-3"),
            "cpu": lab.submit("true", "--mail-type=END"),
            "unasked": lab.submit("load 80; sleep 5", "--gres=gpu:1"),
            "tasks": lab.submit(one_idle, "--gres=gpu:1", "-a", "1-2"),
        }

        def is_over():
            lab.gpueff("reconcile")
            time.sleep(3)
            return not lab.run("squeue", "-h")

        wait_until(is_over, 240)
        time.sleep(12)
        lab.settle()
        yield lab


def test_each_job_gets_the_right_mail_and_no_more(lab):
    jobs = lab.jobs
    starts = Counter(subject.partition(" (")[0] for subject in lab.server.subjects)
    assert starts == {
        **{f"Job {jobs[name]}": 1 for name in ("completed", "failed", "requeued")},
        f"Array {jobs['array']}": 1,
        f"Job {jobs['tasks']}_2 is holding idle GPUs and may be cancelled": 1,
        f"Job {jobs['tasks']}_2 was cancelled for idle GPUs": 1,
    }
    by_job = {message["Subject"].split()[1]: message for message in lab.server.messages}
    assert (by_job[jobs["completed"]]["To"], by_job[jobs["failed"]]["To"]) == (
        "daemon@example.org",
        "x@example.net",
    )
    assert "FAILED" in by_job[jobs["failed"]]["Subject"]
    assert "1 REQUEUED" in body(by_job[jobs["requeued"]])
    assert "3 tasks: 3 COMPLETED" in body(by_job[jobs["array"]])


def test_other_mail_went_to_the_previous_program(lab):
    passed_on = set((lab.work / "passed-on").read_text().splitlines())
    assert passed_on == {f"{lab.jobs['completed']} Began daemon", f"{lab.jobs['cpu']} Ended daemon"}


def test_the_idle_task_is_cancelled_and_its_busy_sibling_is_not(lab):
    states = [lab.gpueff.json(f"{lab.jobs['tasks']}_{task}")["state"] for task in (1, 2)]
    assert states == ["COMPLETED", "CANCELLED"]


def test_the_footer_is_the_users_and_knows_no_final_state(lab):
    output = lab.work / f"slurm-{lab.jobs['failed']}.out"
    assert "were busy: " in output.read_text()
    assert "final state is not known yet" in output.read_text()
    assert output.owner() == "daemon"
    assert (lab.work / f"slurm-{lab.jobs['cpu']}.out").read_text() == ""
