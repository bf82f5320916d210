import shlex
import time
from pathlib import Path

import click

from slurm_hooks.cli import shared
from slurm_hooks.demo.pipeline import run_demo
from slurm_hooks.render.report.text import first_screen


@click.command("demo")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="gpueff-demo",
    show_default=True,
    help="The folder for its database and report.",
)
def command(output: Path) -> None:
    """Simulate two weeks of a 256-GPU centre, and report on it. It needs no Slurm and no GPU."""
    shared.say("Simulating two weeks of 256 GPUs...")
    demo = run_demo(output, int(time.time()))
    gpueff = f"gpueff --db {shlex.quote(str(demo.database))}"
    commands = [
        *((job_id, what) for what, job_id in demo.examples.items()),
        ("jobs --by user", "whose hours were not kept"),
        ("jobs --running", "who is idling now"),
        ("report", "the whole of last week's report"),
    ]
    lines = [
        first_screen(demo.report),
        "",
        f"All of this is simulated. Open {demo.page} and the mails in {output / 'mail'}, or try:",
    ]
    shared.emit(
        "\n".join([*lines, *(f"  {gpueff} {words:<18} # {why}" for words, why in commands)])
    )
