"""The mail of each finished week: digests, and the centre's report."""

from collections.abc import Mapping, Sequence

from slurm_hooks import archive, periods
from slurm_hooks.config import Config
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, Window
from slurm_hooks.mail import message
from slurm_hooks.mail.addresses import has_opted_out
from slurm_hooks.render import week_letters
from slurm_hooks.render.letters import Letter
from slurm_hooks.render.report.page import as_html
from slurm_hooks.store.database import Db
from slurm_hooks.store.outbox import Outbox
from slurm_hooks.views.digests import Digests
from slurm_hooks.views.report import Request, report_view

# Time for the week's last records to arrive.
SETTLE_SECONDS = 3600


def queue(
    db: Db, config: Config, outbox: Outbox, week: Window, coordinators: Mapping[str, Sequence[str]]
) -> None:
    """Each mail has a key of its week and reader, so queueing a week again adds nothing."""
    digests = Digests(db, config, week)
    advised = outbox.advised(periods.before(week, None).since)

    def add(letter: Letter, about: str, recipient: str) -> None:
        key = f"{letter.kind}/{week.since}/{about}/{recipient}"
        outbox.add(message.queued(config, letter, key, recipient, recipient, outbox.now))

    for user, parts in digests.by_user.items() if config.mail.digests else ():
        held = sum(part.sums.allocated for part in parts)
        if held >= MICROS_PER_HOUR and not has_opted_out(config, user):
            view = digests.view("user", user, advised.get(user))
            add(week_letters.digest(view), user, user)
            if view["change"]:
                outbox.note_advice(user, week.since, view["change"]["topic"])
    for account in digests.by_account if config.mail.digests else ():
        owners = config.mail.owners.get(account, coordinators.get(account, ()))
        if owners := [owner for owner in owners if not has_opted_out(config, owner)]:
            letter = week_letters.digest(digests.view("account", account))
            for owner in owners:
                add(letter, account, owner)
    if config.mail.report_to:
        request = Request(week, outbox.now)
        letter = centre_letter(db, config, request, digests, advised)
        for recipient in config.mail.report_to:
            add(letter, "", recipient)
        archive.issue(config, (), letter.view, letter.attachment, "html")


def centre_letter(
    db: Db, config: Config, request: Request, digests: Digests, advised: Mapping[str, str]
) -> Letter:
    view = report_view(db, config, request, archive.stated(config, request))
    improvement = digests.improvement(advised) if advised else None
    return week_letters.centre(view, improvement)._replace(attachment=as_html(view, config))
