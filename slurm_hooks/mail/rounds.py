"""One round of mail: queue what is due, and deliver."""

from slurm_hooks import periods
from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.hours import Window
from slurm_hooks.mail import mailprog, weekly
from slurm_hooks.mail.delivery import deliver
from slurm_hooks.mail.guard import Guard
from slurm_hooks.mail.message import sender_of
from slurm_hooks.mail.summaries import Summaries
from slurm_hooks.problems import Problems
from slurm_hooks.slurm import controller, sacctmgr
from slurm_hooks.slurm.commands import Slurm
from slurm_hooks.store import clusters, database
from slurm_hooks.store import outbox as store

# The queue and the ledger must describe about the same moment.
_FRESH_SECONDS = 180


def run(config: Config, now: int, problems: Problems, week: Window | None = None) -> int:
    """Returns the mails sent. With `week`, that week's mail is queued whether or not it is due."""
    sender_of(config)
    is_well, sent = False, 0
    try:
        with store.opened(config.database, now) as outbox:
            for path, asked in mailprog.waiting(config, problems):
                outbox.ask(asked)
                path.unlink()
            try:
                is_fresh = _queue(config, outbox, problems, week)
            except GpueffError as error:
                is_fresh = False
                problems.leave_out(f"no new mail was made: {error}")
            try:
                sent = deliver(config, outbox, problems)
                is_well = is_fresh
            except GpueffError as error:
                problems.leave_out(f"mail waits in the outbox: {error}")
            outbox.prune()
    finally:
        mailprog.set_alive(config, is_well)
    return sent


def _queue(config: Config, outbox: store.Outbox, problems: Problems, week: Window | None) -> bool:
    """Returns whether the ledger was fresh enough."""
    slurm, began = Slurm(config.slurm), outbox.began()
    if week is not None:
        with database.reading(config.database) as db, outbox.db:
            is_live = clusters.last_reconciled(db) is not None
            weekly.queue(db, config, outbox, week, sacctmgr.coordinators(slurm) if is_live else {})
        if not is_live:
            return False
    cluster = controller.settings(slurm).cluster
    jobs = controller.jobs(slurm)
    with database.reading(config.database) as db:
        complete = clusters.complete_until(db, cluster) or 0
        if complete < outbox.now - _FRESH_SECONDS:
            problems.note("the ledger is behind, so no new mail was made; run `gpueff reconcile`")
            return False
        with outbox.db:
            Summaries(db, config, outbox, cluster, complete).queue(jobs)
        last = periods.last_full(complete - weekly.SETTLE_SECONDS, "week", None)
        is_wanted = config.mail.digests or config.mail.report_to
        is_whole = last.until > began and clusters.has_jobs_since(db, last.since, [cluster])
        with outbox.db:
            if is_wanted and is_whole and outbox.claim(f"week/{last.since}"):
                weekly.queue(db, config, outbox, last, sacctmgr.coordinators(slurm))
    if config.guard.idle_seconds:
        Guard(config, outbox, cluster, problems).run(jobs)
    return True
