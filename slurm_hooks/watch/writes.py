"""Who wrote a file, and whether they made its content or only fetched it."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto

from slurm_hooks.watch.processes import Flow, Processes, Snapshot

# A shell is credited with the bytes of the commands that it has run.
_MOVERS = re.compile(
    r"(?:ba|da|z|k|t?c)?sh|slurm_script|cp|mv|dd|cat|tee|rsync|scp|sftp|curl|wget|aria2c|rclone|aws"
    r"|gsutil|s5cmd|hf|huggingface-cli|git.*|tar|unzip|gzip|pigz|xz|zstd|sbcast"
)
_AS_MUCH, _FAR_MORE = 0.9, 1.5


class Origin(Enum):
    MADE = auto()
    # As many bytes came in meanwhile, from a file or the network.
    FETCHED = auto()
    # Far more came in, which hides whether this did.
    MASKED = auto()
    MOVED = auto()
    FOREIGN = auto()
    UNKNOWN = auto()


@dataclass
class Write:
    """One writing of a file. It has an origin once the file is closed."""

    since: Snapshot
    began: float | None = None
    # The name under which it was first seen.
    born_as: str = ""
    pid: int | None = None
    program: str = ""
    size: int = 0
    version: tuple[int, int, int] | None = None
    origin: Origin | None = None
    maybe_open: bool = False
    counted: bool = False

    @property
    def is_the_jobs(self) -> bool:
        return self.origin not in (Origin.FOREIGN, Origin.UNKNOWN, None)


def judge(write: Write, owner: int, now: Snapshot, processes: Processes) -> Origin:
    """The job's if it was seen with the file open, or if it alone wrote enough bytes."""
    since, size = write.since, write.size
    flows = {pid: flow.minus(since.by_pid.get(pid, Flow())) for pid, flow in now.by_pid.items()}
    if write.pid is None:
        others = now.others_written - since.others_written
        if owner != os.getuid():
            return Origin.FOREIGN
        if now.job.written - since.job.written < size:
            return Origin.FOREIGN if others >= size else Origin.UNKNOWN
        if not flows or (others >= size and processes.has_others) or others >= max(size, 1):
            return Origin.UNKNOWN
        write.pid = max(flows, key=lambda pid: flows[pid].written)
    if write.pid in processes.job:
        write.program = processes.job[write.pid].program
    # A writer that has gone is in the job's total.
    flow = flows.get(write.pid) or now.job.minus(since.job)
    if _MOVERS.fullmatch(write.program):
        return Origin.MOVED
    came_in = flow.read / max(flow.written, size, 1), (now.received - since.received) / max(size, 1)
    if any(_AS_MUCH <= share <= _FAR_MORE for share in came_in):
        return Origin.FETCHED
    return Origin.MASKED if max(came_in) > _FAR_MORE else Origin.MADE
