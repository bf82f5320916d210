"""Real programs under the test cluster, each cut short, beside what gpueff found of them."""

import os
import random
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.support import need, need_programs, wait_until

PYTHON = Path(os.environ.get("GPUEFF_TEST_PROGRAMS", "/var/tmp/gpueff-test-programs"), "bin/python")
COMMANDS = {
    "torch.save": f"{PYTHON} ../train.py pytorch",
    "PyTorch distributed checkpoint": f"{PYTHON} ../train.py distributed",
    "Lightning": f"{PYTHON} ../train.py lightning",
    "Hugging Face Trainer": f"{PYTHON} ../train.py trainer",
    "Orbax": f"{PYTHON} ../train.py orbax",
    "GROMACS": "sh ../gromacs.sh",
    "LAMMPS": "env OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_btl=self lmp -in ../lammps.in",
    "decoys": f"{PYTHON} ../train.py decoys",
}
ENDINGS = {"time limit": "TIMEOUT", "cancellation": "CANCELLED", "crash": "FAILED"}
TWO_INTERVALS = 10


class Run(NamedTuple):
    program: str
    ending: str
    attempt: dict
    # When the program says that it saved, and when gpueff does.
    truth: list[float]
    found: list[int]

    @property
    def error_seconds(self):
        """How far gpueff's last checkpoint is from the program's. None if it found none."""
        end = datetime.fromisoformat(self.attempt["end"]).timestamp()
        if self.truth and self.attempt["checkpoint"] == "seen":
            return abs(end - self.attempt["seconds_at_risk"] - min(self.truth[-1], end))
        return None

    @property
    def is_right(self):
        if not self.truth:
            return self.attempt["checkpoint"] == "cannot tell"
        return self.error_seconds is not None and self.error_seconds <= TWO_INTERVALS

    @property
    def false_ones(self):
        return [t for t in self.found if all(abs(t - true) > 5 for true in self.truth)]


def prepare(lab):
    need_programs("gmx", "lmp")
    need((PYTHON.parent.parent / "complete").exists(), "run tests/install-system-packages.sh")
    shutil.copytree(Path(__file__).with_name("programs"), lab.work, dirs_exist_ok=True)
    lab.work.chmod(0o1777)
    lab.run(PYTHON, "train.py", "base")


def one_round(lab, number):
    """Every program at once, two to a node. The decoys' job shares a node and a folder."""
    rng = random.Random(number)
    jobs = []
    for place, (program, command) in enumerate(COMMANDS.items()):
        neighbour = number % 7 if program == "decoys" else place
        folder = lab.work / f"round{number}-{neighbour}"
        folder.mkdir(exist_ok=True)
        shutil.chown(folder, "daemon")
        ending = "cancellation" if program == "decoys" else list(ENDINGS)[(number + place) % 3]
        script = f"export HOME=$PWD TZ=UTC; load 90; echo $$ >pid-$SLURM_JOB_ID; exec {command}"
        options = "-D", folder, "-w", f"n{neighbour // 2 + 1}", "--gres=gpu:1", "--mem=3G", "-t20"
        jobs.append((program, ending, folder, lab.submit(script, *options, "--no-requeue")))
    # Each runs on for a while after its second save, however slow the machine.
    for program, _, folder, job in jobs:
        wait_until(partial(_is_far_enough, lab, program, folder, job), 600)
    for _, ending, folder, job in rng.sample(jobs, len(jobs)):
        time.sleep(rng.uniform(0, 3))
        _end(lab, ending, folder, job)
    lab.settle()
    return [_result(lab, *job) for job in jobs]


def _is_far_enough(lab, program, folder, job):
    assert lab.run("squeue", "-hj", job), _output(folder, job)
    if program == "decoys":
        return "all decoys made" in _output(folder, job)
    return len(_truth(program, folder, job)) >= 2


def _end(lab, ending, folder, job):
    if ending == "time limit":
        lab.run("scontrol", "update", f"job={job}", "TimeLimit=1")
    elif ending == "cancellation":
        lab.run("scancel", job)
    else:
        node = lab.run("squeue", "-hj", job, "-o", "%N").strip()
        lab.control("on", node, "kill", "-KILL", (folder / f"pid-{job}").read_text().strip())


def _output(folder, job):
    path = folder / f"slurm-{job}.out"
    return path.read_text(errors="replace") if path.exists() else ""


def _truth(program, folder, job):
    if program == "LAMMPS":
        # It can be killed between a save and the next command, so its files are its record.
        files = [path.stat() for path in folder.glob("melt.*")]
        whole = max((file.st_size for file in files), default=0)
        return sorted(file.st_mtime for file in files if file.st_size == whole)
    if program != "GROMACS":
        return [float(text) for text in re.findall(r"saved@([\d.]+)", _output(folder, job))]
    log = (folder / "md.log").read_text() if (folder / "md.log").exists() else ""
    return [
        datetime.strptime(text, "%a %b %d %H:%M:%S %Y").replace(tzinfo=UTC).timestamp()
        for text in re.findall(r"Writing checkpoint, step \d+ at (.*\d)\n", log)
    ]


def _result(lab, program, ending, folder, job):
    (attempt,) = lab.gpueff.json(job)["attempts"]
    assert attempt["state"] == ENDINGS[ending], (program, _output(folder, job))
    with closing(sqlite3.connect(lab.gpueff.db)) as db:
        query = "SELECT time FROM marks WHERE raw_id = ? AND mark = 'checkpoint' ORDER BY time"
        found = [time for (time,) in db.execute(query, (job,))]
    return Run(program, ending, attempt, _truth(program, folder, job), found)
