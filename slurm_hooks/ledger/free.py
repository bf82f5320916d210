"""At one moment: how many of the free GPUs could jobs of each size have used?"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

JOB_SIZES = (1, 2, 4, 8, 32, 64)
# The least that a job needs beside each GPU is one CPU and this much memory.
_MEMORY_MIB = 1024


class FreeNode(NamedTuple):
    gpus: int
    free_gpus: int
    free_cpus: int
    free_memory_mib: int


def free_gpus(nodes: Iterable[FreeNode]) -> tuple[int, ...]:
    """Those that are free, those stranded, and for each size of job those that it could use."""
    free = stranded = 0
    alike: Counter[tuple[int, int]] = Counter()
    for node in nodes:
        usable = max(0, min(node.free_gpus, node.free_cpus, node.free_memory_mib // _MEMORY_MIB))
        free += node.free_gpus
        stranded += node.free_gpus - usable
        alike[node.gpus, usable] += 1
    return free, stranded, *(_usable(alike, size) for size in JOB_SIZES)


def _usable(alike: Counter[tuple[int, int]], size: int) -> int:
    """A job takes part of one node if it fits there, and otherwise whole nodes of one size."""
    jobs = 0
    for (gpus, usable), nodes in alike.items():
        if size <= gpus:
            jobs += usable // size * nodes
        elif usable == gpus:
            jobs += nodes // -(-size // gpus)
    return jobs * size
