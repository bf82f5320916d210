import logging

import click

from slurm_hooks.cli import shared


@click.command("sampler")
@click.option(
    "--transient",
    is_flag=True,
    help="Give way to a running sampler, and end once the node has been idle for ten minutes.",
)
def command(transient: bool) -> None:
    """Sample this node's GPUs for its jobs, and ship the readings to the spool.

    Run it as root, as a service. The hooks start a transient one where none is running.
    """
    from slurm_hooks.node.service import serve

    logging.basicConfig(format="%(asctime)s gpueff sampler: %(message)s")
    serve(shared.settings(), transient)
