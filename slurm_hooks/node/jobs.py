"""The jobs that hold this node's GPUs, and the facts that arise from them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from slurm_hooks.ledger.facts import BY_OPTION, Hold, Mark, MemorySize, Progress, Readings, Series
from slurm_hooks.ledger.readings import ACTIVE_PERCENT, Reading
from slurm_hooks.node import marks, numbering, paths
from slurm_hooks.node.devices import Cursor, Device, Result
from slurm_hooks.node.events import Event
from slurm_hooks.spool import NodeFact
from slurm_hooks.watch import options

_LONG_IDLE_SECONDS = 120


@dataclass
class Job:
    job_id: str
    node: str
    slurm_conf: str
    # One for each GPU. `uuid` is Slurm's word or ours; `gpu` is set once the device is found.
    holds: list[Hold]
    marks_cursor: marks.Cursor
    last_seen: int
    uid: int
    gid: int
    options: options.Options
    # What was wrong with an option.
    problem: str | None
    is_watched: bool = False
    # By position, for the footer: seconds observed and busy.
    activity: dict[str, tuple[float, float]] = field(default_factory=dict)
    active_at: float = 0
    has_ended: bool = False


class Jobs:
    def __init__(self, gpu_order: str, state: Any = None) -> None:
        self._gpu_order = gpu_order
        self.open: list[Job] = []
        self.cursors: dict[str, Cursor] = {}
        # Facts that the journal does not have yet, each with its node's name.
        self.facts: list[tuple[str, NodeFact]] = []
        self._inventory: list[Device] = []
        # A job is at work after a long pause, which the idle guard must hear of at once.
        self.has_woken = False
        if state:
            for job in (Job(*fields) for fields in state["jobs"]):
                job.holds = [Hold(*hold) for hold in job.holds]
                job.marks_cursor = marks.Cursor(*job.marks_cursor)
                job.options, job.is_watched = options.Options(*job.options), False
                self.open.append(job)
            self.cursors = {uuid: Cursor(*cursor) for uuid, cursor in state["cursors"].items()}
            self._inventory = [Device(*device) for device in state["inventory"]]

    def state(self) -> dict[str, Any]:
        jobs = [list(vars(job).values()) for job in self.open]
        return {"jobs": jobs, "cursors": self.cursors, "inventory": self._inventory}

    def begin(self, event: Event) -> None:
        new = _job_of(event)
        if not new.holds:
            return
        gres = numbering.read_gres(event.slurm_conf, event.node)
        for job in [job for job in self.open if job.node == event.node]:
            if job.job_id == event.job_id and job.holds[0].begin == new.last_seen:
                return  # The event is being read again after a crash.
            overlap = any(hold.position in event.positions for hold in job.holds)
            if job.job_id != event.job_id and overlap and (gres is None or gres.shared):
                for sharer in (job, new) if gres else ():
                    sharer.holds = [hold._replace(pool="shared") for hold in sharer.holds]
            elif overlap or job.job_id == event.job_id:
                self.close(job)  # Its epilog never ran.
        self.open.append(new)
        said = (event.cluster, new.job_id, new.last_seen)
        if new.options.kind:
            self.facts.append((new.node, Mark(*said, new.options.kind, BY_OPTION)))
        if new.options.mail:
            self.facts.append((new.node, Mark(*said, "mail", new.options.mail)))
        self._report(new)

    def end(self, event: Event) -> None:
        own = (j for j in self.open if j.job_id == event.job_id and event.node in ("", j.node))
        job = next(own, None)
        if job is None:
            # No step ran here, so there was no prolog. The job held the GPUs all the same.
            self._report(_job_of(event))
        else:
            job.last_seen, job.has_ended = max(job.last_seen, int(event.time)), True
            self._read_marks(job, event.marks, job.last_seen)
            self.close(job)
        with suppress(OSError):
            # The epilog moves the file only if it has content. A later one is the next attempt's.
            if os.stat(path := paths.mark_file(event.job_id)).st_ctime <= event.time:
                os.unlink(path)

    def close(self, job: Job) -> None:
        self.open.remove(job)
        self._report(job)
        held = self.held()
        self.cursors = {uuid: cursor for uuid, cursor in self.cursors.items() if uuid in held}

    def after_reboot(self) -> None:
        """No job outlives its node."""
        for job in list(self.open):
            self.close(job)
        self._inventory = []

    def held(self) -> set[str]:
        return {hold.uuid for job in self.open for hold in job.holds if hold.gpu and hold.uuid}

    def resolve(self, devices: Sequence[Device]) -> None:
        """Find the device of each position that has none yet."""
        # Slurm numbered the GPUs before one was lost, so a shorter list must not renumber them.
        if {d.uuid for d in self._inventory if d.uuid} <= {d.uuid for d in devices}:
            self._inventory = list(devices)
        by_uuid = {device.uuid: device for device in self._inventory}
        for job in self.open:
            if all(hold.gpu or hold.pool == "mig" for hold in job.holds):
                continue
            gres = numbering.read_gres(job.slurm_conf, job.node)
            order = dict(enumerate(numbering.slurm_order(self._inventory, gres, self._gpu_order)))
            for index, hold in enumerate(job.holds):
                if not hold.gpu and hold.pool != "mig":
                    device = by_uuid.get(hold.uuid) if hold.uuid else order.get(hold.position)
                    job.holds[index] = self._placed(hold, device)

    def record(self, uuid: str, result: Result) -> None:
        if result.cursor is None:
            self.cursors.pop(uuid, None)
        else:
            self.cursors[uuid] = result.cursor
        for job in self.open:
            for index, hold in enumerate(job.holds):
                if hold.uuid != uuid:
                    continue
                if result.problem and not hold.problem:
                    job.holds[index] = hold._replace(problem=result.problem)
                if result.reading and result.reading.end > hold.begin:
                    reading = result.reading._replace(start=max(result.reading.start, hold.begin))
                    self.facts.append((job.node, Readings(_series(hold), [reading])))
                    self._count(job, hold, reading)

    def _count(self, job: Job, hold: Hold, reading: Reading) -> None:
        if reading.util is None:
            return
        seconds = reading.end - reading.start
        observed, busy = job.activity.get(str(hold.position), (0, 0))
        job.activity[str(hold.position)] = observed + seconds, busy + seconds * reading.util / 100
        if reading.util >= ACTIVE_PERCENT:
            self.has_woken |= reading.start - max(job.active_at, hold.begin) >= _LONG_IDLE_SECONDS
            job.active_at = reading.end

    def tick(self, now: int, nvml_problem: str | None) -> None:
        for job in self.open:
            job.last_seen = now
            self._read_marks(job, paths.mark_file(job.job_id), now)
            if nvml_problem:
                job.holds = [h._replace(problem=h.problem or nvml_problem) for h in job.holds]

    def report_open(self) -> None:
        for job in self.open:
            self._report(job)

    def _placed(self, hold: Hold, device: Device | None) -> Hold:
        if device is None or device.uuid is None:
            return hold._replace(problem="Slurm's number for it matches no GPU that answers")
        gpu = str(device.number if device.minor is None else device.minor)
        hold = hold._replace(gpu=gpu, uuid=device.uuid, model=device.model, problem=None)
        # The driver's buffer reaches back over the time that NVML took to start.
        self.cursors.setdefault(device.uuid, Cursor(hold.begin))
        if device.memory_total_mib:
            self.facts.append((hold.node, MemorySize(_series(hold), device.memory_total_mib)))
        return hold

    def _report(self, job: Job) -> None:
        self.facts += [(job.node, hold._replace(last_seen=job.last_seen)) for hold in job.holds]

    def _read_marks(self, job: Job, path: str | os.PathLike[str], now: int) -> None:
        first = job.holds[0]
        found, job.marks_cursor = marks.read_new(path, job.marks_cursor, first.begin, now)
        whose = first.cluster, job.job_id
        self.facts += [(job.node, Mark(*whose, *mark)) for mark in found.marks]
        self.facts += [(job.node, Progress._make((*whose, *report))) for report in found.progress]


def _series(hold: Hold) -> Series:
    return Series(hold.cluster, hold.raw_id, hold.node, hold.gpu or "")


def _job_of(event: Event) -> Job:
    time = int(event.time)
    holds = []
    for position, uuid in zip(event.positions, event.uuids, strict=True):
        hold = Hold(event.cluster, event.job_id, event.node, time, position, time, uuid=uuid)
        if uuid and uuid.startswith("MIG-"):
            hold = hold._replace(pool="mig", problem="MIG slices are not sampled")
        holds.append(hold)
    chosen = options.parse(options.Options(*event.options), event.comment)
    place = event.job_id, event.node, event.slurm_conf
    return Job(*place, holds, marks.Cursor(), time, *event.ids, *chosen)
