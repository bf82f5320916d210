"""How well checkpoints are found, and what watching costs. Writes benchmarks/checkpoints.md."""

import os
import platform
import shutil
import time
from pathlib import Path

from tests.cluster import real_programs
from tests.cluster.lab import running
from tests.support import ROOT, wait_until

ROUNDS = 6
SECONDS = 90
_BUSY = """import os, sys, time
for _ in range(32):
    if not os.fork(): time.sleep(999)
for step in range(10**9):
    print('step', step, 'loss 0.123456', flush=True)
    open(str(step % int(sys.argv[1]))).close()
    for n in range(int(sys.argv[2])): open(f'new-{step}-{n}', 'w').write('x')
    if step % 1400 == 1399: open('state.bin', 'wb').write(bytes(10**7))
    time.sleep(0.01)
"""


def accuracy():
    with running(nodes=4) as lab:
        real_programs.prepare(lab)
        runs = [run for number in range(ROUNDS) for run in real_programs.one_round(lab, number)]
    yield "| program | runs | right | worst error | checkpoints made | found | false |"
    yield "|---|---|---|---|---|---|---|"
    for program in real_programs.COMMANDS:
        own = [run for run in runs if run.program == program]
        errors = [run.error_seconds for run in own if run.error_seconds is not None]
        cells = (
            *(program, len(own), sum(run.is_right for run in own)),
            f"{max(errors):.1f} s" if errors else "",
            sum(len(run.truth) for run in own),
            sum(run.attempt["checkpoints"] for run in own),
            sum(len(run.false_ones) for run in own),
        )
        yield f"| {' | '.join(map(str, cells))} |"


def cost():
    yield "| the job's working directory | watcher's CPU at the start | afterwards, of one core |"
    yield "|---|---|---|"
    with running(nodes=1) as lab:
        cases = (
            ("holds 10 files", 10, 0),
            ("holds a million", 10**6, 0),
            ("gains 500 a second", 10, 5),
        )
        for what, files, new in cases:
            folder = lab.work / what
            folder.mkdir()
            shutil.chown(folder, "daemon")
            for number in range(files):
                os.mknod(f"{folder}/{number}", 0o644)
            (folder / "busy.py").write_text(_BUSY)
            job = lab.submit(f"python3 busy.py {files} {new}", "--gres=gpu:1", "-D", folder)
            watcher = wait_until(lambda: _watcher_of(lab))
            time.sleep(20)
            before = _cpu_seconds(watcher)
            time.sleep(SECONDS)
            share = (_cpu_seconds(watcher) - before) / SECONDS
            assert "step 2000 " in (folder / f"slurm-{job}.out").read_text()
            yield f"| {what} | {before * 1000:.0f} ms in 20 s | {share:.2%} |"
            lab.run("scancel", job)
            lab.settle()


def _watcher_of(lab):
    for process in Path("/proc").glob("[0-9]*"):
        try:
            ours = str(lab.folder).encode() in (process / "cmdline").read_bytes()
            if ours and (process / "comm").read_text() == "gpueff-watcher\n":
                return process
        except OSError:
            continue
    return None


def _cpu_seconds(process):
    return int((process / "schedstat").read_text().split()[0]) / 1e9


def main():
    lines = [
        "# Finding checkpoints",
        "",
        f"Written by `make bench-checkpoints`, on {os.cpu_count()} {platform.machine()} "
        "cores and a "
        "local disk. The programs are real, and run on the CPU under the test cluster, two to a "
        "node, as one user. Each is ended twice by its time limit, twice by `scancel` and twice by "
        "SIGKILL. The truth is the line that it prints after each save, GROMACS's "
        "md.log, or the times of LAMMPS's files. A run "
        "is right if its last checkpoint is found to within 10 s. The job of decoys shares a node "
        "and a folder with a real one; it downloads, copies and half writes weights, "
        "and saves bare "
        'tensors, and is right if the answer is "cannot tell".',
        "",
        *accuracy(),
        "",
        "The watched job has 33 processes, prints 100 lines and opens 100 files a "
        "second, and writes "
        f"10 MB every 14 s. The share is over {SECONDS} s.",
        "",
        *cost(),
    ]
    (ROOT / "benchmarks/checkpoints.md").write_text("\n".join(lines) + "\n")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
