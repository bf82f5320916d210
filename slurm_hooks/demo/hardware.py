"""What sacctmgr, sinfo and squeue would say of the simulated centre."""

from collections import Counter
from collections.abc import Iterator, Sequence

from slurm_hooks.demo import centre
from slurm_hooks.demo.centre import GPUS_A_NODE, NODES, Run
from slurm_hooks.demo.records import CLUSTER, model_of, node_name
from slurm_hooks.ledger.fleet import DOWN, DRAINED, Outage, Reservation
from slurm_hooks.slurm.controller import Node, Queue

_SNAPSHOT_SECONDS = 1800
_CPUS, _MEMORY_MIB = 64, 512 * 1024
_PARENTS = {"vision": "computing", "language": "computing"}
_PARENTS |= dict.fromkeys(("chemistry", "climate", "physics"), "science")


def associations() -> Iterator[tuple[str, ...]]:
    for number, account in enumerate(centre.ACCOUNTS):
        yield str(number), account, "", _PARENTS.get(account, "root")


def events(runs: Sequence[Run], now: int) -> Iterator[Outage | Reservation]:
    for run in runs:
        if run.state == "NODE_FAIL":
            yield _outage(run.devices[0][0], run.end, run.end + centre.REPAIR_SECONDS, DOWN)
    for closure in centre.CLOSURES:
        span = closure.span(now)
        if closure.what == "drained":
            yield from (_outage(node, *span, DRAINED) for node in closure.nodes)
        else:
            nodes = ",".join(map(node_name, closure.nodes))
            teaching = str(centre.ACCOUNTS.index("teaching"))
            is_maintenance = closure.what == "maintenance"
            yield Reservation(
                CLUSTER, closure.what, *span, is_maintenance, nodes, None, None, teaching
            )


def snapshots(runs: Sequence[Run], now: int) -> Iterator[tuple[int, list[Node], Queue]]:
    for time in range(runs[0].start // 3600 * 3600, now + 1, _SNAPSHOT_SECONDS):
        current = [run for run in runs if run.job.submit <= time <= run.end]
        used = Counter(node for run in current if run.start <= time for node, _ in run.devices)
        # This workload asks for all of its node's CPUs.
        greedy = {
            r.devices[0][0]
            for r in current
            if r.job.workload.name == "preprocess-first" and r.start <= time
        }
        waiting = Counter(
            ("gpu", "Resources" if run.job.gpus > 4 else "Priority", run.job.gpus)
            for run in current
            if run.start > time
        )
        waiting["gpu", "QOSMaxGRESPerUser", 2] = time // 7200 % 4
        nodes = [
            _node(n, used[n], n in greedy, centre.is_closed(n, time, time, now))
            for n in range(NODES)
        ]
        yield time, nodes, Queue({}, +waiting)


def _outage(node: int, start: int, end: int, cause: str) -> Outage:
    return Outage(CLUSTER, node_name(node), start, end, cause, {model_of(node): GPUS_A_NODE})


def _node(node: int, used: int, no_cpus_left: bool, closed: str | None) -> Node:
    gres = f"gpu:{model_of(node)}:{GPUS_A_NODE}", f"gpu:{model_of(node)}:{used}"
    cpus = _CPUS, _CPUS if no_cpus_left else 8 * used
    memory = _MEMORY_MIB, used * _MEMORY_MIB // GPUS_A_NODE
    return Node(node_name(node), closed or "mixed", "gpu", *gres, GPUS_A_NODE, used, *cpus, *memory)
