"""Simulated input for the benchmarks."""

import random

HEADER = (
    "JobID|JobIDRaw|Cluster|User|Group|Account|Partition|QOS|State|Submit|Eligible|Start|End|"
    "Elapsed|Timelimit|TotalCPU|MaxRSS|NTasks|ExitCode|NodeList|AllocTRES|JobName\n"
)
YEAR = 365 * 86400
FIRST_ID = 1_000_000
_STATES = ["COMPLETED"] * 6 + ["FAILED", "FAILED", "CANCELLED by 1000", "TIMEOUT"]


def sacct_lines(jobs, now, span=YEAR, steps=()):
    """Jobs spread evenly over a span that ends a day ago. Half are one user's."""
    rng = random.Random(jobs)
    yield HEADER
    for number in range(jobs):
        job, start = FIRST_ID + number, now - 86400 - span + span * number // jobs
        seconds, gpus = min(86000, int(rng.lognormvariate(6, 1.8))), rng.choice((1, 1, 1, 2, 4, 8))
        user = rng.randrange(1000) if number % 2 else 0
        elapsed = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
        submit = start - rng.randrange(9000)
        times = f"{rng.choice(_STATES)}|{submit}|{submit}|{start}|{start + seconds}|{elapsed}"
        place = f"0:0|gpu{rng.randrange(2048):04}|cpu={8 * gpus},gres/gpu={gpus},mem=64G,node=1"
        owner = f"simulated|user{user}|users|account{user % 60}|gpu|normal"
        yield f"{job}|{job}|{owner}|{times}|1-00:00:00|{elapsed}|||{place}|run{number % 97}\n"
        usage = f"{elapsed}|9000K|1|{place}"
        for step in steps:
            yield f"{job}.{step}|{job}.{step}|simulated||||||{times}||{usage}|{step}\n"


def long_job(job, now, gpus, hours):
    """A sacct file and a readings file for one job with a reading a minute."""
    rng = random.Random(job)
    start = now - 20 * 86400
    rows = "JobID|Cluster|User|State|Start|End|AllocTRES\n"
    rows += f"{job}|simulated|user1|FAILED|{start}|{start + hours * 3600}|gres/gpu={gpus}\n"
    readings = "time,seconds,job_id,node,gpu,gpu_util\n" + "".join(
        f"{start + 60 * minute},60,{job},gpu{gpu // 8},{gpu % 8},{rng.randrange(60, 100)}\n"
        for gpu in range(gpus)
        for minute in range(1, hours * 60 + 1)
    )
    return rows, readings
