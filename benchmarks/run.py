"""Times gpueff beside its peers on the test cluster, and writes benchmarks/results.md.

python -m benchmarks.run [ATTEMPTS]
"""

import compileall
import json
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import large_week, simulated
from tests.cluster.lab import running
from tests.mail.server import smtp_server
from tests.support import GPUEFF, ROOT

PEERS = ("reportseff==2.10.3",)


def medians(folder, commands, *options, lab=None):
    """Seconds for each command, by hyperfine."""
    results = folder / "times.json"
    command = ["hyperfine", "-N", "--export-json", results, *options]
    command += [shlex.join(map(str, words)) for words in commands]
    if lab:
        lab.run(*command)
    else:
        subprocess.run(command, check=True, capture_output=True)
    return [result["median"] for result in json.loads(results.read_text())["results"]]


def row(work, ours, peer=None, theirs=None):
    ratio = f"{ours / theirs:.2f}" if theirs else ""
    shown = [f"{s:.2f} s" if s >= 1 else f"{s * 1000:.3g} ms" for s in (ours, theirs) if s]
    return f"| {work} | {shown[0]} | {f'{peer}: {shown[1]}' if peer else ''} | {ratio} |"


def hooks(folder):
    """With a sampler running, as on a node. With no driver, there is no release to wait for."""
    run = folder / "run"
    (folder / "node.toml").write_text(f'spool = "{folder}"\nsampler.journal = "{folder}/j.db"\n')
    (folder / "empty.sh").write_text("#!/bin/sh\n")
    (folder / "empty.sh").chmod(0o755)
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_UID": str(os.getuid()), "SLURMD_NODENAME": "n1"}
    os.environ.update(job, GPUEFF_RUN_DIR=str(run))
    with subprocess.Popen([GPUEFF, "--config", folder / "node.toml", "sampler"]) as sampler:
        time.sleep(1)
        for what, gpus in (("with GPUs", "0,1"), ("without", "")):
            os.environ["SLURM_JOB_GPUS"] = gpus
            for hook in sorted(ROOT.glob("*log.d/*"), reverse=True):
                # Slurm runs a prolog once for each job, so no mark file is there yet.
                fresh = "--prepare", f"sh -c 'rm -f {run}/marks/1; sleep 0.01'"
                times = medians(folder, [[hook], [folder / "empty.sh"]], "--runs=200", *fresh)
                yield row(f"{hook.name}, {what}", times[0], "empty sh script", times[1])
        sampler.terminate()
    for name in (*job, "GPUEFF_RUN_DIR", "SLURM_JOB_GPUS"):
        del os.environ[name]


def imported(gpueff, lines, folder):
    """Seconds, and peak megabytes."""
    with (folder / "dump").open("w") as file:
        file.writelines(lines)
    began = time.monotonic()
    command = [*map(str, gpueff), "import", str(folder / "dump")]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ), 0)
    assert status == 0
    return time.monotonic() - began, usage.ru_maxrss / 1024


def queries(folder, attempts):
    peers = folder / "peers"
    subprocess.run([sys.executable, "-m", "venv", peers], check=True)
    subprocess.run([peers / "bin/pip", "install", "-q", *PEERS], check=True, capture_output=True)
    now = int(time.time())
    small = [GPUEFF, "--db", folder / "small.db"]
    lines = simulated.sacct_lines(100_000, now, 30 * 86400, steps=("batch", "0"))
    seconds, peak = imported(small, lines, folder)
    yield row(f"import 100,000 jobs with two steps each ({peak:.0f} MB of memory)", seconds)
    for words in (["report"], ["report", "--format=html"], ["jobs"], ["jobs", "--by=user"]):
        (seconds,) = medians(folder, [[*small, *words, "-S", "now-32days"]], "--runs=3")
        yield row(f"`{' '.join(words)}` over those jobs", seconds)

    with running(nodes=1) as lab:
        gpueff = [GPUEFF, "--config", lab.gpueff.config]
        seconds, peak = imported(gpueff, simulated.sacct_lines(attempts, now - 14 * 86400), folder)
        yield row(f"import {attempts:,} jobs ({peak:.0f} MB of memory)", seconds)
        job = lab.submit("load 90; sleep 20", "--gres=gpu:4")
        lab.settle()
        lab.gpueff.load(*simulated.long_job(900, now, 8, 48))
        lab.gpueff.load(*simulated.long_job(901, now, 256, 24))
        reportseff = [peers / "bin/reportseff", job]
        assert "COMPLETED" in lab.run(*reportseff)
        assert "Kept" in lab.run(*gpueff, job)
        summaries = {
            "`JOBID`, a job of the test cluster": [job],
            "`JOBID`, 8 GPUs for two days": ["900"],
            "`JOBID`, 256 GPUs for a day": ["901"],
            "`JOBID --format json`": [job, "--format=json"],
            "`JOBID --format html`": [job, "--format=html"],
            "`seff JOBID`": ["seff", job],
        }
        commands = [reportseff, *([*gpueff, *words] for words in summaries.values())]
        theirs, *ours = medians(lab.work, commands, "--warmup=3", "--runs=40", lab=lab)
        for work, seconds in zip(summaries, ours, strict=True):
            yield row(f"{work}, {attempts:,} attempts stored", seconds, "reportseff", theirs)
        (seconds,) = medians(folder, [[*gpueff, "reconcile"]], "--runs=3")
        yield row(f"`reconcile` of the test cluster, {attempts:,} attempts stored", seconds)
        yield from reports(folder, lab.gpueff, now)
    (seconds,) = medians(folder, [[GPUEFF, "demo", "-o", folder / "demo"]], "--runs=2")
    yield row("`demo`", seconds)


def reports(folder, admin, now):
    week = large_week.add(admin.db, now)
    gpueff = [GPUEFF, "--config", admin.config]
    view = admin.json("report")
    assert view["factors"]["coverage"] > 0.99
    yield (
        f"| *Below, the last week also has 16,384 GPUs and {view['attempts']:,} measured "
        "attempts.* | | | |"
    )
    shifted = "-S", week.since - 3600, "-E", week.until - 3600
    commands = {
        **{
            f"`report --format {name}`": ["report", "--format", name]
            for name in ("html", "text", "json")
        },
        "`report --format html` of a window that is not cached": [
            "report",
            "--format=html",
            *shifted,
        ],
        "`report --user`": ["report", "--user=user1"],
        "`jobs`": ["jobs", "-S", week.since],
        "`jobs --by user`": ["jobs", "-S", week.since, "--by=user"],
    }
    times = medians(folder, [[*gpueff, *words] for words in commands.values()], "--runs=5")
    yield from map(row, commands, times)
    with smtp_server() as server:
        settings = folder / "mail.toml"
        settings.write_text(f"{admin.config.read_text()}{server.settings}digests = true\n")
        began = time.monotonic()
        subprocess.run(
            [GPUEFF, "--config", settings, "mail", "send", "--week", str(week.since)], check=True
        )
        yield row(f"build and deliver {len(server.mails):,} digests", time.monotonic() - began)


def main():
    # As pip does when it installs a package.
    compileall.compile_dir(ROOT / "slurm_hooks", quiet=1)
    attempts = int(sys.argv[1]) if sys.argv[1:] else 4_000_000
    lines = [
        "# Benchmark results",
        "",
        f"Written by `make bench`, in one run on {os.cpu_count()} {platform.machine()} cores with "
        f"Python {platform.python_version()}. Times are medians by hyperfine; an import is timed "
        f"once. The stored jobs are simulated. The peer is {', '.join(PEERS)} on the Slurm of the "
        "test cluster, whose accounting holds one job. The ratio is gpueff's time over the peer's.",
        "",
        "| work | gpueff | peer | ratio |",
        "|---|---|---|---|",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory(dir="/dev/shm") as run,
    ):
        for measure in (hooks(Path(run)), queries(Path(folder), attempts)):
            for line in measure:
                print(line, flush=True)
                lines.append(line)
    (ROOT / "benchmarks/results.md").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
