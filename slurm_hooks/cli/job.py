import time
from typing import Any

import click

from slurm_hooks.cli import shared, when
from slurm_hooks.config import Config
from slurm_hooks.render.job_text import job_text
from slurm_hooks.store import database
from slurm_hooks.store.database import Db
from slurm_hooks.times import zone_named
from slurm_hooks.viewer import Viewer
from slurm_hooks.views import lookup
from slurm_hooks.views.common import View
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
def command(**given: Any) -> None:
    """Show where one job's GPU-hours went, and what to change.

    JOBID is a job, a whole array or het job, or one task or component (123_4, 123+1). A reused id
    means the newest job. For a job that the database lacks, sacct is asked.
    """
    config = shared.settings()
    try:
        view = shared.answer(config, query, given)
    except database.NoDatabase:
        view = None
    if view is None:
        job_id, zone = given["job_id"], zone_named(given["tz"])
        found = lookup.in_sacct(config, job_id, given["cluster"], _moment(given))
        view = job_view(None, job_id, found, zone, _DETAIL[_format(given)], config)
    output_format = _format(given)
    if output_format == "json":
        text = shared.as_json(view)
    elif output_format == "html":
        from slurm_hooks.render.html import page

        text = page("job.html", view, config.templates)
    else:
        text = job_text(view)
        if given["explain"]:
            from slurm_hooks.render.explain import explanation

            text += "\n" + explanation(view)
    shared.emit(text, given["output"])


def query(db: Db, config: Config, given: dict[str, Any], viewer: Viewer | None) -> View | None:
    found = lookup.in_database(db, given["job_id"], given["cluster"], _moment(given), viewer)
    zone, detail = zone_named(given["tz"]), _DETAIL[_format(given)]
    return job_view(db, given["job_id"], found, zone, detail, config) if found else None


def _format(given: dict[str, Any]) -> str:
    return shared.chosen_format(given["output_format"], given["output"], *_DETAIL)


def _moment(given: dict[str, Any]) -> int | None:
    return when.instant(given["at"], int(time.time()), zone_named(given["tz"]))
