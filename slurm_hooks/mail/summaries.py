"""Which ended jobs get a mail, and which of those mails are folded into one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slurm_hooks.config import Config
from slurm_hooks.ledger.attempts import DAY
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, total
from slurm_hooks.ledger.readings import HOUR
from slurm_hooks.mail import message
from slurm_hooks.mail.addresses import has_opted_out
from slurm_hooks.mail.mailprog import Asked
from slurm_hooks.render import job_letters
from slurm_hooks.slurm.controller import QueuedJob
from slurm_hooks.store import facts, queries
from slurm_hooks.store.database import Db
from slurm_hooks.store.outbox import Outbox
from slurm_hooks.views import lookup
from slurm_hooks.views.common import View
from slurm_hooks.views.job import Detail, job_view

DETAIL = Detail(attempts=1, gpus=8, slices=24)
_RECENT_SECONDS = 6 * HOUR
# Time for a job's last rows to reach slurmdbd, and its last batch the spool; and for a late node.
SETTLE_SECONDS, _LATE_NODE_SECONDS = 10, 300
_FOLDED_SECONDS = 6 * HOUR


class _Mail(NamedTuple):
    key: str
    user: str
    recipient: str
    job_id: str
    found: lookup.Found | None
    # Slurm's own subject, for a job that gpueff turns out to have nothing on.
    subject: str = ""


class Summaries:
    def __init__(self, db: Db, config: Config, outbox: Outbox, cluster: str, complete: int) -> None:
        self._db = db
        self._config = config
        self._outbox = outbox
        self._cluster = cluster
        self._settled = complete - SETTLE_SECONDS

    def queue(self, jobs: Sequence[QueuedJob]) -> None:
        active = [job for job in jobs if not job.has_ended(self._settled)]
        by_user: dict[str, list[_Mail]] = defaultdict(list)
        for mail in self._due({job.whole_id for job in active}):
            if self._outbox.claim(mail.key):
                by_user[mail.user].append(mail)
        folding = self._outbox.folded_since()
        for user, mails in by_user.items():
            room = self._config.mail.daily_cap - self._outbox.count(user, "summary", DAY)
            for mail in mails:
                if len(mails) > room or user in folding:
                    self._outbox.fold(user, mail.recipient, _folded(mail))
                else:
                    self._send(mail)
        self._send_folded({job.user for job in active})

    def _due(self, active: set[str]) -> Iterator[_Mail]:
        outbox, now = self._outbox, self._outbox.now
        asked = defaultdict(list)
        for request in map(Asked._make, outbox.asked(self._cluster)):
            asked[request.job_id].append(request)
        since = max(outbox.began(), now - _RECENT_SECONDS)
        ended = queries.ended_since(self._db, self._cluster, since)
        for job_id in sorted((asked.keys() | ended.keys()) - active):
            requests = asked.get(job_id, [])
            if not requests and outbox.is_done(self._key(job_id, ended[job_id])):
                continue
            found = lookup.in_database(self._db, job_id, self._cluster, None)
            end = max(entry.attempt.end for entry in found.entries) if found else 0
            user = found and found.entries[-1].attempt.row.user
            # With a wrapped id, the stored job may be an earlier one, and someone else's.
            if (
                not found
                or not user
                or any(r.user != user or r.time > end + 30 * DAY for r in requests)
            ):
                if all(request.time < now - HOUR for request in requests):
                    outbox.answered(self._cluster, job_id)
                    yield from (_plain(request) for request in requests)
            elif self._is_final(found, end):
                outbox.answered(self._cluster, job_id)
                key = self._key(job_id, end)
                wish = facts.mail_wish(self._db, found.entries[-1].attempt)
                is_new = outbox.claim(key)
                if wish == "no":
                    yield from (_plain(request) for request in requests)
                    continue
                recipients = [request.recipient for request in requests]
                if is_new and not recipients and self._is_wanted(job_id, found, user, wish):
                    recipients = [user]
                yield from (_Mail(f"{key}/{to}", user, to, job_id, found) for to in recipients)

    def _key(self, job_id: str, end: int) -> str:
        return f"job/{self._cluster}/{job_id}/{end}"

    def _is_final(self, found: lookup.Found, end: int) -> bool:
        # A row that slurmdbd never closes must not hold its mail up for ever.
        if not all(entry.attempt.ended for entry in found.entries):
            return end < self._settled - HOUR
        last = max(found.entries, key=lambda entry: entry.attempt.end)
        is_partial = last.tally.observed > 0 and facts.last_heard(self._db, last.attempt) < end - 2
        return end <= self._settled - _LATE_NODE_SECONDS * is_partial

    def _is_wanted(self, job_id: str, found: lookup.Found, user: str, wish: str | None) -> bool:
        mail = self._config.mail
        if wish == "yes":
            return True
        if mail.summaries == "asked" or has_opted_out(self._config, user):
            return False
        if mail.summaries == "all":
            return True
        sums = total(entry.tally for entry in found.entries)
        if sums.observed - sums.kept < mail.waste_hours * MICROS_PER_HOUR:
            return False
        return wasted_hours(summary_view(self._db, self._config, job_id, found)) >= mail.waste_hours

    def _send(self, mail: _Mail) -> None:
        if mail.found:
            letter = job_letters.summary(
                summary_view(self._db, self._config, mail.job_id, mail.found)
            )
        else:
            letter = job_letters.slurms_own(mail.subject)
        self._outbox.add(message.queued(self._config, letter, *mail[:3], self._outbox.now))

    def _send_folded(self, still_running: set[str]) -> None:
        outbox = self._outbox
        for user, since in outbox.folded_since().items():
            more_to_come = user in still_running and since > outbox.now - _FOLDED_SECONDS
            if more_to_come or outbox.count(user, "folded", HOUR):
                continue
            by_recipient = defaultdict(list)
            for recipient, job in outbox.take_folded(user):
                by_recipient[recipient].append(job)
            for recipient, jobs in by_recipient.items():
                key = f"folded/{user}/{recipient}/{outbox.now}"
                outbox.add(
                    message.queued(
                        self._config, job_letters.folded(jobs), key, user, recipient, outbox.now
                    )
                )


def summary_view(db: Db, config: Config, job_id: str, found: lookup.Found) -> View:
    """Without the other jobs that had its id, which may be other people's."""
    return job_view(db, job_id, found._replace(others=[]), None, DETAIL, config)


def wasted_hours(view: View) -> float:
    """What advice could save, less loss that is unconfirmed or was not the job's doing."""
    blameless = sum(
        (
            attempt["hours"][
                "lost" if attempt["state"] in ("NODE_FAIL", "PREEMPTED") else "lost_unconfirmed"
            ]
            or 0
        )
        for attempt in view["attempts"]
    )
    by_topic = {item["topic"]: item["saves_up_to_hours"] for item in view["advice"]}
    loss = by_topic.pop("checkpoint", 0) + by_topic.pop("time_limit", 0)
    return float(sum(by_topic.values()) + max(0, loss - blameless))


def folded_job(job_id: str, found: lookup.Found) -> View:
    last = found.entries[-1].attempt
    states = {entry.attempt.job: entry.attempt.state for entry in found.entries}.values()
    return {
        "job_id": job_id,
        "name": last.row.name,
        "state": last.state if len(set(states)) == 1 else "MIXED",
        "is_whole_gpus": last.pool == "gpu",
        "tally": total(entry.tally for entry in found.entries if entry.attempt.pool == "gpu"),
    }


def _plain(request: Asked) -> _Mail:
    key = f"slurm/{request.cluster}/{request.job_id}/{request.time}/{request.recipient}"
    return _Mail(key, request.user, request.recipient, request.job_id, None, request.subject)


def _folded(mail: _Mail) -> View:
    return folded_job(mail.job_id, mail.found) if mail.found else {"subject": mail.subject}
