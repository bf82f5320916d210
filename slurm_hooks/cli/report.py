import os
import time
from datetime import tzinfo
from typing import Any

import click

from slurm_hooks import archive, periods
from slurm_hooks.cli import shared, when
from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.capacity import BASES
from slurm_hooks.ledger.hours import Window
from slurm_hooks.render.report import data, text
from slurm_hooks.store.database import Db
from slurm_hooks.times import zone_named
from slurm_hooks.viewer import Viewer
from slurm_hooks.views import windows
from slurm_hooks.views.common import View
from slurm_hooks.views.report import Request, report_view

_SUFFIXES = {
    "text": "txt",
    "html": "html",
    "markdown": "md",
    "json": "json",
    "csv": "csv",
    "prometheus": "prom",
}


@click.command("report")
@click.option("-S", "--since", metavar="TIME", help="The start of the window.")
@click.option("-E", "--until", metavar="TIME", help="Its end, which is not part of it.")
@click.option(
    "--period",
    type=click.Choice(periods.PERIODS),
    help="The last full one, or the one that --since is in.",
)
@click.option(
    "--base",
    type=click.Choice(BASES),
    default="schedulable",
    show_default=True,
    help="The capacity that percentages are of.",
)
@click.option(
    "--gpus",
    metavar="N",
    type=click.IntRange(1, 10**7),
    help="The size of the fleet, in place of Slurm's record.",
)
@click.option("-M", "--cluster", metavar="NAME", multiple=True, help="Only this cluster.")
@click.option("-A", "--account", metavar="NAME", help="Only this account and those under it.")
@click.option("-u", "--user", metavar="NAME", help="Only this user.")
@click.option("--anonymize", is_flag=True, help="Replace the names of people, jobs and nodes.")
@shared.format_option(*_SUFFIXES)
@shared.output_option
@shared.zone_option
def command(**given: Any) -> None:
    """Report how much of the fleet produced work that was kept, and where the rest went.

    The window is the last full week, Monday to Monday, or all that is stored if nothing ran in
    that week. Times are spelt as for sacct, or in ISO 8601. A whole centre's report of a finished
    window is also archived when it is written to a file as text, HTML or Markdown.
    """
    config = shared.settings()
    view = shared.answer(config, query, given)
    by_suffix = {suffix: name for name, suffix in _SUFFIXES.items()}
    suffix = _SUFFIXES.get(given["output_format"]) or shared.chosen_format(
        None, given["output"], *by_suffix
    )
    rendered = _rendered(view, suffix, config)
    shared.emit(rendered, given["output"])
    for_people = suffix in ("txt", "html", "md") and given["output"] not in (None, "-")
    is_whole = not (view["account"] or view["user"])
    if for_people and is_whole and view["is_over"] and os.access(config.database, os.R_OK):
        try:
            archive.issue(
                config, shared.listed(given["cluster"]), view, click.unstyle(rendered), suffix
            )
        except OSError as error:
            shared.say(f"It was not archived in {archive.folder(config)}: {error.strerror}.")


def query(db: Db, config: Config, given: dict[str, Any], viewer: Viewer | None) -> View:
    now, zone = int(time.time()), zone_named(given["tz"])
    account, user = given["account"], given["user"]
    if viewer and account not in viewer.accounts:
        if user not in (None, viewer.user):
            raise GpueffError("you may see your own report, and those of accounts you coordinate")
        user = viewer.user
    is_whole = not (account or user)
    if given["gpus"] and not is_whole:
        raise click.UsageError("an account or a user has no capacity; leave out --gpus")
    request = Request(
        _window(db, given, now, zone),
        *(now, zone, shared.listed(given["cluster"]), account, user),
        *(given["base"], given["gpus"], given["anonymize"]),
    )
    return report_view(db, config, request, archive.stated(config, request) if is_whole else ())


def _window(db: Db, given: dict[str, Any], now: int, zone: tzinfo | None) -> Window:
    since, until = (when.instant(given[end], now, zone) for end in ("since", "until"))
    if period := given["period"]:
        if until is not None:
            raise click.UsageError("give --period or --until, not both")
        return (
            periods.last_full(now, period, zone)
            if since is None
            else periods.containing(since, period, zone)
        )
    return windows.choose(db, since, until, periods.last_full(now, "week", zone), now)


def _rendered(view: View, suffix: str, config: Config) -> str:
    if suffix == "html":
        from slurm_hooks.render.report.page import as_html

        return as_html(view, config)
    renderers = {
        "txt": text.as_text,
        "md": text.as_markdown,
        "csv": data.as_csv,
        "prom": data.as_prometheus,
    }
    return renderers.get(suffix, shared.as_json)(view)
