import time

import click

from slurm_hooks.cli import shared, when
from slurm_hooks.render.report_text import report_text
from slurm_hooks.store import database
from slurm_hooks.store.queries import Selection
from slurm_hooks.times import zone_named
from slurm_hooks.views import windows
from slurm_hooks.views.report import report_view

_FORMATS = ("text", "json", "html")


@click.command("report")
@click.option("-S", "--since", metavar="TIME", help="The start of the window.")
@click.option("-E", "--until", metavar="TIME", help="Its end, which is not part of it.")
@click.option(
    "--gpus",
    metavar="N",
    type=click.IntRange(1, 10**7),
    help="The size of the fleet. Without it, percentages are of allocated hours.",
)
@click.option("-M", "--cluster", metavar="NAME", multiple=True, help="Only this cluster.")
@shared.format_option(*_FORMATS)
@shared.output_option
@shared.zone_option
def command(
    since: str | None,
    until: str | None,
    gpus: int | None,
    cluster: tuple[str, ...],
    output_format: str | None,
    output: str | None,
    tz: str | None,
) -> None:
    """Report where the GPU-hours of a window went.

    The window is the last full week, Monday to Monday, or all that is stored if nothing ran in
    that week. Times are spelt as for sacct, or in ISO 8601.
    """
    config = shared.settings()
    now, zone = int(time.time()), zone_named(tz)
    ends = when.instant(since, now, zone), when.instant(until, now, zone)
    with database.reading(config.database) as db:
        window = windows.choose(db, *ends, windows.last_full_week(now, zone), now)
        view = report_view(db, window, Selection(cluster=shared.listed(cluster)), gpus, now, zone)
    output_format = shared.chosen_format(output_format, output, *_FORMATS)
    if output_format == "html":
        from slurm_hooks.render.html import page

        shared.emit(page("report.html", view, config.templates), output)
    else:
        shared.emit(shared.as_json(view) if output_format == "json" else report_text(view), output)
