"""A window's hours and capacity, without detail: for trends and comparisons."""

import json
from collections import defaultdict
from typing import Any, NamedTuple

from slurm_hooks import periods
from slurm_hooks.ledger.capacity import Capacity
from slurm_hooks.ledger.fleet import SetAside
from slurm_hooks.ledger.hours import Tally, Window, total
from slurm_hooks.store import queries, week_cache
from slurm_hooks.store.capacity import capacity_in
from slurm_hooks.store.database import Db
from slurm_hooks.store.queries import Selection

TREND_WEEKS = 12
_KEYS = ("cluster", "account", "user", "gpu_model")


class WindowTotals(NamedTuple):
    """Of whole GPUs."""

    by_model: dict[str, Tally]
    job_clusters: set[str]
    capacity: Capacity | None
    capacity_clusters: set[str]


def totals_in(db: Db, window: Window, selection: Selection, set_aside: SetAside) -> WindowTotals:
    """A selection here is of clusters, accounts and users."""
    cached = week_cache.get(db, window, json.dumps(set_aside))
    rows = cached["rows"] if cached else _rows(db, window, selection)
    for place, wanted in enumerate((selection.cluster, selection.account, selection.user)):
        rows = [row for row in rows if row[place] in wanted] if wanted else rows
    parts = defaultdict(list)
    for row in rows:
        parts[row[3] or ""].append(row[len(_KEYS) :])
    by_model = {model: total(own) for model, own in parts.items()}
    capacity, clusters = None, set[str]()
    if selection.account or selection.user:
        pass
    elif cached and not selection.cluster:
        capacity, clusters = (
            cached["capacity"] and Capacity(*cached["capacity"]),
            set(cached["clusters"]),
        )
    else:
        capacity, clusters = capacity_in(db, window, selection.cluster, set_aside)
    return WindowTotals(by_model, {row[0] for row in rows}, capacity, clusters)


def rows_in(db: Db, week: Window, set_aside: SetAside) -> list[tuple[Any, Any, Tally]]:
    """Each account and user with its hours, once for each cluster and model."""
    cached = week_cache.get(db, week, json.dumps(set_aside))
    rows = cached["rows"] if cached else _rows(db, week, Selection())
    return [(row[1], row[2], Tally._make(row[len(_KEYS) :])) for row in rows]


def cache_weeks(db: Db, now: int, set_aside: SetAside) -> None:
    """Work out those of the last weeks that have changed. Their edges are in the local zone."""
    settings = json.dumps(set_aside)
    weeks = periods.weeks_until(min(now, queries.last_end(db) + 7 * 86400), TREND_WEEKS + 1, None)
    week_cache.keep_since(db, weeks[0].since)
    for week in weeks:
        if not week_cache.has(db, week, settings):
            capacity, clusters = capacity_in(db, week, (), set_aside)
            content = {"rows": _rows(db, week, Selection()), "capacity": capacity}
            week_cache.put(db, week, settings, content | {"clusters": sorted(clusters)})


def _rows(db: Db, window: Window, selection: Selection) -> list[Any]:
    query = queries.WindowQuery(db, window, selection._replace(pool=["gpu"]))
    return [(*key, *sums) for key, sums in query.sums(*_KEYS).items() if any(sums)]
