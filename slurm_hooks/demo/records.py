"""What sacct would print, and what the nodes would ship, for simulated runs."""

import random
from collections.abc import Iterable, Iterator
from itertools import pairwise

from slurm_hooks.demo.centre import NODES, Run
from slurm_hooks.ledger.facts import Hold, Mark, MemorySize, Progress, Readings, Series, Watch
from slurm_hooks.ledger.readings import HOUR, Reading
from slurm_hooks.spool import NodeFact

CLUSTER = "simulated"
_MEMORY_MIB = 81920
_NVML_NAMES = {"h100": "NVIDIA H100 80GB HBM3", "a100": "NVIDIA A100-SXM4-80GB"}
# Far coarser than a real sampler's minute, so that the demo takes seconds.
_READING_SECONDS = 20 * 60
_NODE_WITHOUT_SAMPLER = NODES - 1


def node_name(node: int) -> str:
    return f"gpu{node + 1:02}"


def sacct_lines(runs: Iterable[Run]) -> Iterator[str]:
    yield (
        "JobID|JobIDRaw|Cluster|User|Account|Partition|State|Submit|Eligible|Start|End|ElapsedRaw|Reason|"
        "TimelimitRaw|TotalCPU|MaxRSS|NodeList|AllocTRES|JobName\n"
    )
    for run in runs:
        job, seconds = run.job, run.end - run.start
        rng = random.Random(run.start + job.raw_id)
        nodes = list(dict.fromkeys(node_name(node) for node, _ in run.devices))
        model = model_of(run.devices[0][0])
        tres = f"cpu={8 * job.gpus},gres/gpu:{model}={job.gpus},gres/gpu={job.gpus}"
        tres += f",mem={64 * job.gpus}G,node={len(nodes)}"
        limit = seconds // 60 if run.state == "TIMEOUT" else int(job.workload.hours[1] * 90)
        cpu_hours = int(8 * job.gpus * seconds * rng.uniform(0.1, 0.8)) // HOUR
        end = "Unknown" if run.state == "RUNNING" else run.end
        times = f"{run.state}|{job.submit}|{job.submit}|{run.start}|{end}|{seconds}|None"
        yield (
            f"{job.job_id}|{job.raw_id}|{CLUSTER}|{job.user}|{job.account}|{model}|{times}|{limit}|"
            f"{cpu_hours}:30:00||{','.join(nodes)}|{tres}|{job.workload.name}\n"
        )
        memory = f"{int(64 * job.gpus * rng.uniform(0.2, 0.9))}G"
        yield f"{job.job_id}.batch|{job.raw_id}.batch|{CLUSTER}||||{times}|||{memory}|||batch\n"


def node_facts(run: Run) -> Iterator[tuple[str, NodeFact]]:
    job, workload = run.job, run.job.workload
    rng = random.Random(run.start + job.raw_id)
    raw_id = str(job.raw_id)
    ready = min(run.start + 60 * rng.randint(*workload.startup_minutes), run.end)
    marks = []
    if workload.name == "vllm-serve":
        marks.append((run.start, "service"))
    # These say when they are ready, and load their model on the GPU first. The rest is inferred.
    if says_ready := workload.name in ("vllm-serve", "pretrain", "finetune"):
        marks.append((ready, "ready"))
    head = node_name(run.devices[0][0])
    yield from ((head, Mark(CLUSTER, raw_id, *mark)) for mark in marks)
    if workload.checkpoint_hours:
        period = int(workload.checkpoint_hours * HOUR)
        rule = "GROMACS" if workload.name == "md-run" else "torch.save"
        for time in range(ready + period, run.end, period):
            yield head, Mark(CLUSTER, raw_id, time, "checkpoint", rule, 5 * job.gpus, 2**30)
    elif workload.name == "train-nosave" and job.raw_id % 3:
        yield head, Watch(CLUSTER, raw_id, head, run.start, run.end)
    if workload.name == "pretrain":
        pace = job.gpus * rng.randint(2600, 3000)
        for time in range(ready, run.end, _READING_SECONDS):
            yield head, Progress(CLUSTER, raw_id, time, pace * (time - ready), "tokens", 4.2e10)

    level = rng.randint(*workload.util)
    step = _READING_SECONDS if run.end - run.start > HOUR else 60
    edges = sorted(
        {run.start, ready, *range(run.start - run.start % step + step, run.end, step), run.end}
    )
    loading = 55 if says_ready else 1
    utils = [min(100, max(1, level + rng.randint(-8, 8))) if e >= ready else loading for e in edges]
    memory = int(workload.memory_fill * _MEMORY_MIB)
    working = [
        Reading(start, end, util, util // 2, memory, 70 + 4 * util)
        for (start, end), util in zip(pairwise(edges), utils, strict=False)
    ]
    resting = [Reading(start, end, 0, 0, 0, 70) for start, end in pairwise(edges)]
    for place, (node, gpu) in enumerate(run.devices):
        if node != _NODE_WITHOUT_SAMPLER:
            name = node_name(node)
            series = Series(CLUSTER, raw_id, name, str(gpu))
            device = str(gpu), f"GPU-simulated-{name}-{gpu}", _NVML_NAMES[model_of(node)]
            yield name, Hold(CLUSTER, raw_id, name, run.start, gpu, run.end, "gpu", *device)
            yield name, MemorySize(series, _MEMORY_MIB)
            own = working if workload.used is None or place < workload.used else resting
            if place == 3 and workload.name == "finetune" and job.raw_id % 9 == 0:
                own = [reading._replace(util=(reading.util or 0) // 2) for reading in own]
            yield name, Readings(series, own)


def model_of(node: int) -> str:
    return "h100" if node < NODES // 2 else "a100"
