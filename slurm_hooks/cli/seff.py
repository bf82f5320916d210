from contextlib import ExitStack, suppress

import click

from slurm_hooks.cli import shared
from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.entries import Rules, settle
from slurm_hooks.ledger.facts import Facts
from slurm_hooks.render.seff_text import debug_text, seff_text
from slurm_hooks.store import clusters, database
from slurm_hooks.views import lookup
from slurm_hooks.views.job import Detail, job_view
from slurm_hooks.views.seff import find_row, seff_view

_USAGE = """Usage: seff [Options] <Jobid>
       Options:
       -h    Help menu
       -v    Version
       -d    Debug mode: display raw Slurm data"""


@click.command("seff", context_settings={"help_option_names": ["--help"]})
@click.argument("job_ids", metavar="JOBID", nargs=-1)
@click.option("-h", "usage", is_flag=True, help="Print seff's usage.")
@click.option("-v", "version", is_flag=True, help="Print the version of seff that this follows.")
@click.option("-d", "debug", is_flag=True, help="First print the raw values.")
@click.option("-f", "ignored", metavar="X", help="Ignored, as by seff.")
def command(
    job_ids: tuple[str, ...], usage: bool, version: bool, debug: bool, ignored: str | None
) -> None:
    """Print what seff prints, then GPU lines.

    The exit status is seff's: 1 for usage and version, 2 for a job that is not found, and 3 for
    an array whose tasks have not started.
    """
    if usage or version or len(job_ids) != 1:
        shared.emit("seff Version 2.1" if version and not usage else _USAGE)
        raise click.exceptions.Exit(1)
    job_id = job_ids[0]
    config = shared.settings()
    with ExitStack() as stack:
        db = found = row = None
        if shared.JOB_ID.fullmatch(job_id):
            # Like seff, this also serves users who may not read the database.
            with suppress(GpueffError, PermissionError):
                db = stack.enter_context(database.reading(config.database))
                found = lookup.one_task(db, job_id, clusters.only_reconciled(db))
            row = find_row(config, job_id, found.entries[-1].attempt.row if found else None)
        if row is None:
            shared.say("Job not found.")
            raise click.exceptions.Exit(2)
        if "[" in row.job_id:
            shared.say(
                f"Badly formatted array jobid {row.job_id.partition('_')[0]} with task_id = -2"
            )
            raise click.exceptions.Exit(3)
        if found is None or not lookup.is_same_job(found, row):
            entries = [entry for entry, _ in settle([row], Facts(), Rules(config.kinds))]
            found = lookup.Found(entries, [], stored=False) if entries and row.start else None
        job = found and job_view(db, row.job_id, found, None, Detail(0, 0, 0), config)
    seff = seff_view(row)
    shared.emit((debug_text(seff) + "\n" if debug else "") + seff_text(seff, job))
