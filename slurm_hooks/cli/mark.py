import os
import time

import click

from slurm_hooks.ledger.facts import MARKS
from slurm_hooks.node.paths import mark_file


@click.command("mark", context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="|".join(MARKS), nargs=-1, shell_complete=lambda *_: list(MARKS))
def command(words: tuple[str, ...]) -> None:
    """From inside a job: say that it is ready, has saved a checkpoint, or is a service.

    It always exits 0, so that it cannot fail a job. Outside Slurm, and in a job without GPUs, it
    does nothing.
    """
    job_id = os.environ.get("SLURM_JOB_ID", "")
    if len(words) != 1 or words[0].lower() not in MARKS:
        click.echo(f"gpueff mark takes one of {', '.join(MARKS)}; nothing was marked", err=True)
    elif job_id.isdigit():
        try:
            descriptor = os.open(mark_file(job_id), os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK)
            with open(descriptor, "w") as file:
                file.write(f"{words[0].lower()} {int(time.time())}\n")
        except OSError as error:
            if os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS"):
                cause = f"{mark_file(job_id)}: {error.strerror}"
                click.echo(f"gpueff mark: {cause}; nothing was marked", err=True)
