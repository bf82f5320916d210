import time
from contextlib import ExitStack, suppress

import click

from slurm_hooks.cli import shared, when
from slurm_hooks.render.job_text import job_text
from slurm_hooks.store import database
from slurm_hooks.times import zone_named
from slurm_hooks.views import lookup
from slurm_hooks.views.job import Detail, job_view

_DETAIL = {
    "text": Detail(attempts=1, gpus=8, slices=30),
    "json": Detail(attempts=1, gpus=8, slices=30),
    "html": Detail(attempts=12, gpus=16, slices=120),
}


@click.command("job")
@shared.job_id_argument
@shared.format_option(*_DETAIL)
@shared.output_option
@click.option("--explain", is_flag=True, help="Also show where each number came from.")
@click.option("-M", "--cluster", metavar="NAME", help="The cluster, where several have this id.")
@click.option("--at", metavar="TIME", help="For a reused id, the job nearest this time.")
@shared.zone_option
def command(
    job_id: str,
    output_format: str | None,
    output: str | None,
    explain: bool,
    cluster: str | None,
    at: str | None,
    tz: str | None,
) -> None:
    """Show where one job's GPU-hours went, and what to change.

    JOBID is a job, a whole array or het job, or one task or component (123_4, 123+1). A reused id
    means the newest job. For a job that the database lacks, sacct is asked.
    """
    config = shared.settings()
    zone = zone_named(tz)
    moment = when.instant(at, int(time.time()), zone)
    output_format = shared.chosen_format(output_format, output, *_DETAIL)
    with ExitStack() as stack:
        db = found = None
        with suppress(database.NoDatabase):
            db = stack.enter_context(database.reading(config.database))
            found = lookup.in_database(db, job_id, cluster, moment)
        found = found or lookup.in_sacct(config, job_id, cluster, moment)
        view = job_view(db, job_id, found, zone, _DETAIL[output_format], config)
    if output_format == "json":
        text = shared.as_json(view)
    elif output_format == "html":
        from slurm_hooks.render.html import page

        text = page("job.html", view, config.templates)
    else:
        text = job_text(view)
        if explain:
            from slurm_hooks.render.explain import explanation

            text += "\n" + explanation(view)
    shared.emit(text, output)
