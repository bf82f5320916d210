import os
import pwd
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.node.bare_node import Node
from tests.records import job, sacct
from tests.support import ROOT, Gpueff, need, need_programs, wait_until

USER = pwd.getpwnam("daemon")
# What the jobs' scripts can call. `save` writes a file as torch.save lays one out.
HELPERS = r"""
import io, os, shutil, subprocess, sys, time, zipfile
from time import sleep

def weights(key="layer.weightq", size=300_000):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", key)
        archive.writestr("archive/data/0", bytes(size))
    return buffer.getvalue()

def write(path, content, pause=0):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content[:1000])
        file.flush()
        sleep(pause)
        file.write(content[1000:])

def save(path, pause=0):
    write(path, weights(), pause)
"""


class WatchedNode(Node):
    """Runs Python scripts as an ordinary user's jobs, on a network of their own."""

    def __init__(self, folder, library, network):
        super().__init__(folder, library)
        self.prefix = ["nsenter", "-n", "-t", str(network)]
        self.work = folder / "work"
        self.work.mkdir()
        shutil.chown(self.work, USER.pw_name)
        shutil.copy(ROOT / "gpueff.py", folder)
        self.gpueff = Gpueff(folder / "admin")
        self.gpueff.spool.rmdir()
        self.gpueff.spool.symlink_to(self.spool)
        self.processes = []

    def spawn(self, script, job_id=None, log="other.log", user=USER):
        environment = {"GPUEFF_RUN_DIR": str(self.run), "PYTHONPATH": str(self.folder)}
        environment |= {"SLURM_JOB_ID": str(job_id)} if job_id else {}
        become = f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"
        with (self.work / log).open("ab") as output:
            shutil.chown(self.work / log, USER.pw_name)
            python = "/usr/bin/python3", "-uBc", HELPERS + script
            command = [*self.prefix, "setpriv", *become, *python]
            options = {"stdout": output, "stderr": output, "stdin": subprocess.DEVNULL}
            self.processes.append(
                subprocess.Popen(command, cwd=self.work, env=environment, **options)
            )
        return self.processes[-1]

    def job(self, script, util=90, meanwhile=lambda: None, **variables):
        """Run a job that works for a moment first and then fails, and return its view."""
        if not self.sampler:
            self.start()
        self.load(0, util)
        start = int(time.time())
        ids = {"SLURM_JOB_UID": str(USER.pw_uid), "SLURM_JOB_GID": str(USER.pw_gid)}
        self.hook("begin", 1, **ids, **variables)
        time.sleep(0.1)
        process = self.spawn(f"sleep(1.3)\n{script}\nsleep(1.2)", 1, "slurm-1.out")
        meanwhile()
        assert process.wait(60) == 0, (self.work / "slurm-1.out").read_text()
        end = int(time.time())
        self.finish(1)
        self.stop()
        row = job(state="FAILED", Start=start, End=end, ElapsedRaw="", Cluster="lab")
        self.gpueff.load(sacct(row))
        self.gpueff("reconcile", status=3)
        view = self.gpueff.json("1")
        return view["attempts"][0] | {"notes": view["notes"], "mail": view["mail"]}


@pytest.fixture
def node(stand_in):
    need(os.geteuid() == 0, "running a job as another user needs root")
    need_programs("/usr/bin/python3", "ip", "setpriv")
    holder = [
        "unshare",
        "-n",
        "sh",
        "-c",
        "PATH=$PATH:/usr/sbin; ip link set lo up; exec sleep 999",
    ]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, subprocess.Popen(holder) as network:
        os.chmod(folder, 0o755)
        wait_until(lambda: Path(f"/proc/{network.pid}/comm").read_text() == "sleep\n")
        node = WatchedNode(Path(folder), stand_in, network.pid)
        try:
            yield node
        finally:
            node.stop()
            for process in (*node.processes, network):
                process.kill()
                process.wait()
