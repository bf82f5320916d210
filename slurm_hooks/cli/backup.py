from pathlib import Path

import click

from slurm_hooks.cli import shared
from slurm_hooks.store import backup


@click.command("backup")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--restore", is_flag=True, help="Put the copy in FOLDER back.")
def command(folder: Path, restore: bool) -> None:
    """Copy the database and the outbox into a folder, while gpueff runs.

    A restore first renames the present database, and deletes nothing. The next reconcile fetches
    Slurm's records since the copy; readings since then are only in the renamed file.
    """
    path = shared.settings().database
    if restore:
        backup.restore(path, folder)
    else:
        backup.back_up(path, folder)
    shared.say(f"Restored {path} from {folder}." if restore else f"Copied {path} to {folder}.")
