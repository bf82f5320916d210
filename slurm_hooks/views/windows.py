"""The window that a query covers when the user gives only part of one, or none."""

from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.hours import Window
from slurm_hooks.store import queries
from slurm_hooks.store.database import Db


def choose(db: Db, since: int | None, until: int | None, usual: Window, now: int) -> Window:
    """With neither end given: the usual window, or all that is stored if nothing ran in it."""
    if since is None and until is None:
        if queries.any_in(db, usual):
            return usual
        return queries.extent(db) or usual
    if until is None:
        until = max(now, queries.last_end(db))
    if since is None:
        since = min((queries.extent(db) or usual).since, until - 1)
    if since >= until:
        raise GpueffError("the window ends before it starts; check --since and --until")
    return Window(since, until)
