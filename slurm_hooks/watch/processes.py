"""Which processes are the job's, what they have open, and how many bytes they move."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

_MAX_FILES_A_PROCESS = 512
# A new process may have yet to change its user or its program.
_SETTLING_SECONDS = 12
_STEP_DAEMON = re.compile(rb"slurmstepd: \[(\d+)(\.batch)?")


class Flow(NamedTuple):
    """Bytes through read and write calls, and bytes of page cache made dirty."""

    read: int = 0
    written: int = 0
    dirtied: int = 0

    def minus(self, other: "Flow") -> "Flow":
        return Flow._make(max(0, a - b) for a, b in zip(self, other, strict=True))

    def plus(self, other: "Flow") -> "Flow":
        return Flow._make(map(int.__add__, self, other))


_NOTHING = Flow()


class Snapshot(NamedTuple):
    """Counters that only grow."""

    time: float
    by_pid: dict[int, Flow]
    job: Flow = Flow()
    # Of the user's processes on this node that are not the job's.
    others_written: int = 0
    # Of the whole node.
    received: int = 0
    sent: int = 0
    dirtied: int = 0


class OpenFile(NamedTuple):
    pid: int
    number: int
    target: str
    writable: bool


@dataclass
class Process:
    parent: int
    program: str
    in_job: bool
    # As the kernel has it, with the children that it has waited for; and without them.
    counted: Flow = _NOTHING
    own: Flow = _NOTHING


class Processes:
    def __init__(self, job_id: str) -> None:
        self._job_id = job_id
        self._first_seen: dict[int, float] = {}
        self._settling: set[int] = set()
        self._users: dict[int, Process] = {}
        self._job, self._others_written = Flow(), 0
        self.job: dict[int, Process] = {}
        # Since these were last cleared: some of the job's bytes could not be read, or were lost
        # with a process whose parent is not the job's.
        self.hidden = self.lost = False

    @property
    def has_others(self) -> bool:
        return len(self._users) > len(self.job)

    def sweep(self) -> Snapshot:
        now = time.time()
        names = os.listdir("/proc")
        pids = set(map(int, filter(str.isdigit, names))) - {os.getpid()}
        for pid in self._first_seen.keys() - pids:
            del self._first_seen[pid]
        for pid in pids - self._first_seen.keys():
            self._first_seen[pid] = now
            self._settling.add(pid)
        self._settling &= pids
        for pid in sorted(self._settling):
            self._classify(pid)
        self._settling = {
            p for p in self._settling if now - self._first_seen[p] < _SETTLING_SECONDS
        }
        self._count(pids)
        self.job = {pid: process for pid, process in self._users.items() if process.in_job}
        by_pid = {pid: process.own for pid, process in self.job.items()}
        return Snapshot(now, by_pid, self._job, self._others_written, *_node_counters())

    def _classify(self, pid: int) -> None:
        with suppress(OSError, ValueError):
            if os.stat(f"/proc/{pid}").st_uid != os.getuid():
                return
            name, _, rest = read(f"/proc/{pid}/stat").partition(b"(")[2].rpartition(b")")
            parent = int(rest.split()[1])
            process = self._users.setdefault(pid, Process(parent, "", False))
            process.parent, process.program = parent, os.fsdecode(name)
            process.in_job = process.in_job or self._is_in_job(pid, parent)

    def _is_in_job(self, pid: int, parent: int) -> bool:
        if parent in self._users and self._users[parent].in_job:
            return True
        with suppress(OSError):
            if step := _STEP_DAEMON.match(read(f"/proc/{parent}/cmdline")):
                return step[1].decode() == self._job_id
        if f"/job_{self._job_id}/".encode() in read(f"/proc/{pid}/cgroup"):
            return True
        return f"\0SLURM_JOB_ID={self._job_id}\0".encode() in b"\0" + read(f"/proc/{pid}/environ")

    def _count(self, pids: set[int]) -> None:
        # The kernel adds a child's bytes to its parent's once that has waited for it.
        gone = {pid: self._users.pop(pid) for pid in self._users.keys() - pids}
        for process in gone.values():
            parent = process.parent
            for _ in gone:
                if parent not in gone:
                    break
                parent = gone[parent].parent
            heir = self._users.get(parent)
            if heir:
                heir.counted = heir.counted.plus(process.counted)
            self.lost |= process.in_job and not (heir and heir.in_job)
        for pid, process in self._users.items():
            try:
                fields = read(f"/proc/{pid}/io").split()
            except OSError as error:
                denied = isinstance(error, PermissionError) and not _has_exited(pid)
                self.hidden |= denied and process.in_job
                continue
            counted = Flow(int(fields[1]), int(fields[3]), int(fields[11]))
            if counted != process.counted:
                new, process.counted = counted.minus(process.counted), counted
                process.own = process.own.plus(new)
                if process.in_job:
                    self._job = self._job.plus(new)
                else:
                    self._others_written += new.written


def open_files(pid: int) -> Iterator[OpenFile]:
    """Only /proc is read here, and never the files' own file systems."""
    try:
        numbers = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return
    half = _MAX_FILES_A_PROCESS // 2
    for number in dict.fromkeys(numbers[:half] + numbers[-half:]):
        link = f"/proc/{pid}/fd/{number}"
        with suppress(OSError):
            target = os.readlink(link)
            writable = target[0] == "/" and bool(os.lstat(link).st_mode & 0o200)
            yield OpenFile(pid, int(number), target, writable)


def is_batch_script(process: Process) -> bool:
    with suppress(OSError):
        step = _STEP_DAEMON.match(read(f"/proc/{process.parent}/cmdline"))
        return bool(step and step[2])
    return False


def reachable(pid: int, path: str) -> str:
    """A process's path as we can use it, should the process be in a container."""
    with suppress(OSError):
        if os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt"):
            inside = f"/proc/{pid}/root{path}"
            if not (os.path.exists(path) and os.path.samefile(path, inside)):
                return inside
    return path


def read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 1 << 17)
    finally:
        os.close(descriptor)


def _has_exited(pid: int) -> bool:
    with suppress(OSError):
        return not read(f"/proc/{pid}/cmdline")
    return True


def _node_counters() -> tuple[int, int, int]:
    with open("/proc/net/dev", "rb") as file:
        devices = [line.partition(b":")[2].split() for line in file.readlines()[2:]]
    pages = read("/proc/vmstat").partition(b"nr_dirtied ")[2].partition(b"\n")[0]
    received, sent = (sum(int(device[place]) for device in devices) for place in (0, 8))
    return received, sent, int(pages or 0) * os.sysconf("SC_PAGE_SIZE")
