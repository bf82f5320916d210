"""The idle guard: warn, and where the site has chosen so, cancel."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from slurm_hooks.config import Config
from slurm_hooks.ledger.entries import Entry
from slurm_hooks.mail import message
from slurm_hooks.mail.addresses import has_opted_out
from slurm_hooks.problems import Problems
from slurm_hooks.reconcile import batches
from slurm_hooks.render import job_letters
from slurm_hooks.slurm import controller
from slurm_hooks.slurm.commands import Slurm, SlurmError
from slurm_hooks.slurm.controller import QueuedJob
from slurm_hooks.store import database, queries
from slurm_hooks.store.outbox import Outbox
from slurm_hooks.views.common import View
from slurm_hooks.views.idleness import idleness_of
from slurm_hooks.words import duration

_WARNING_PAUSE_SECONDS = 3600
_MOST_CANCELLED_A_RUN = 50
_STALE_SLACK_SECONDS = 60


class Idle(NamedTuple):
    """A job, an array's task or a whole het job, all of whose GPUs are idle."""

    # As scancel must be given it: a task's raw id can mean its whole array.
    job_id: str
    # Changes whenever it starts again or works again.
    episode: str
    user: str
    name: str | None
    gpus: int
    since: int
    until: int
    suspended_seconds: int
    has_worked: bool
    is_cancellable: bool

    @property
    def seconds(self) -> int:
        """Any suspension is taken to have been in this stretch."""
        return self.until - self.since - self.suspended_seconds


class Guard:
    def __init__(self, config: Config, outbox: Outbox, cluster: str, problems: Problems) -> None:
        self._config = config
        self._rules = config.guard
        self._slurm = Slurm(config.slurm)
        self._outbox = outbox
        self._cluster = cluster
        self._problems = problems

    def run(self, jobs: Sequence[QueuedJob]) -> None:
        unwarned, overdue = defaultdict(list), []
        for idle in list(self._idle(jobs)):
            if self._outbox.warning(idle.episode) is None:
                unwarned[idle.user].append(idle)
            elif idle.is_cancellable and self._is_overdue(idle):
                overdue.append(idle)
        with self._outbox.db:
            for user, own in unwarned.items():
                self._warn(user, own)
        cancelled = defaultdict(list)
        for idle in overdue[:_MOST_CANCELLED_A_RUN]:
            if self._cancel(idle):
                cancelled[idle.user].append(self._view(idle))
        with self._outbox.db:
            for user, views in cancelled.items():
                self._mail(job_letters.cancelled(views), user)

    def _idle(self, jobs: Sequence[QueuedJob]) -> Iterator[Idle]:
        units = defaultdict(list)
        for job in jobs:
            units[job.whole_id if job.is_component else job.job_id].append(job)
        fresh_since = int(time.time()) - self._config.sampler.ship_seconds - _STALE_SLACK_SECONDS
        with database.reading(self._config.database) as db:
            for job_id, parts in units.items():
                # A component without GPUs may be busy for all that gpueff knows.
                if not all(part.state == "RUNNING" and part.gpus for part in parts):
                    continue
                entries = [queries.running(db, self._cluster, p.raw_id, p.start) for p in parts]
                known = [e for e in entries if e and not self._is_exempt(e)]
                spells = [spell for e in known if (spell := idleness_of(db, e, fresh_since))]
                if len(spells) < len(parts):
                    continue
                since, until = max(s.since for s in spells), min(s.until for s in spells)
                listed = all(_matches(p.partition, self._rules.cancel_partitions) for p in parts)
                threatens = listed and not self._rules.dry_run
                idle = Idle(
                    job_id,
                    f"{self._cluster}/{job_id}/{parts[0].start}/{since}/{threatens}",
                    *(parts[0].user, known[0].attempt.row.name, sum(e.attempt.gpus for e in known)),
                    *(since, until, max(part.suspended_seconds for part in parts)),
                    *(any(spell.has_worked for spell in spells), listed),
                )
                if idle.seconds >= self._rules.idle_seconds:
                    yield idle

    def _is_exempt(self, entry: Entry) -> bool:
        row, rules, phases = entry.attempt.row, self._rules, entry.phases
        return (
            (phases.kind == "service" and phases.kind_source in ("site rule", "correction"))
            or _matches(row.user, rules.exempt_users)
            or _matches(row.account, rules.exempt_accounts)
            or _matches(row.partition, rules.exempt_partitions)
            or _matches(row.qos, rules.exempt_qos)
        )

    def _is_overdue(self, idle: Idle) -> bool:
        """The grace runs from the warning's delivery, and readings must cover all of it."""
        delivered, suspended_then = self._outbox.warning(idle.episode) or (None, 0)
        since_then = max(0, idle.suspended_seconds - suspended_then)
        return bool(delivered and idle.until - delivered - since_then >= self._rules.grace_seconds)

    def _warn(self, user: str, jobs: list[Idle]) -> None:
        if has_opted_out(self._config, user):
            jobs = [idle for idle in jobs if self._view(idle)["cancel_after_seconds"]]
        if jobs and not self._outbox.count(user, "warning", _WARNING_PAUSE_SECONDS):
            key = self._mail(job_letters.warning([self._view(idle) for idle in jobs]), user)
            for idle in jobs:
                self._outbox.note_warning(idle.episode, key, idle.suspended_seconds)
                self._log("warned", idle)

    def _cancel(self, warned: Idle) -> bool:
        if self._outbox.is_done(warned.episode):
            return False
        # Look again, at the nodes' newest batches and at the controller.
        with database.writing(self._config.database) as db:
            batches.ingest(db, self._config, self._problems)
        try:
            again = self._idle(controller.jobs(self._slurm, warned.job_id))
            idle = next((idle for idle in again if idle.episode == warned.episode), None)
            with self._outbox.db:
                if idle is None or not (idle.is_cancellable and self._is_overdue(idle)):
                    self._log("spared", warned)
                    return False
                self._outbox.claim(idle.episode)
                self._log("would cancel" if self._rules.dry_run else "cancelling", idle)
            if not self._rules.dry_run:
                self._slurm.text("scancel", "--state=RUNNING", idle.job_id)
        except SlurmError as error:
            with self._outbox.db:
                self._outbox.log("failed", warned.job_id, warned.user, str(error))
            self._problems.leave_out(f"job {warned.job_id} was not cancelled: {error}")
            return False
        return not self._rules.dry_run

    def _view(self, idle: Idle) -> View:
        threatens = idle.is_cancellable and not self._rules.dry_run
        grace = self._rules.grace_seconds if threatens else None
        return idle._asdict() | {"seconds": idle.seconds, "cancel_after_seconds": grace}

    def _mail(self, letter: job_letters.Letter, user: str) -> str:
        key = f"{letter.kind}/{self._cluster}/{user}/{self._outbox.now}"
        self._outbox.add(message.queued(self._config, letter, key, user, user, self._outbox.now))
        return key

    def _log(self, action: str, idle: Idle) -> None:
        detail = f"{idle.gpus} idle for {duration(idle.seconds)}"
        self._outbox.log(action, idle.job_id, idle.user, detail)


def _matches(name: str | None, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name or "", glob) for glob in globs)
