"""Capacity over a window, from the stored fleet and the jobs on its unavailable nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from slurm_hooks import hostlist
from slurm_hooks.ledger.capacity import LEAD_SECONDS, Capacity, Node, Plan
from slurm_hooks.ledger.fleet import SetAside, Use
from slurm_hooks.ledger.hours import Window
from slurm_hooks.store import fleet
from slurm_hooks.store.database import Db

_nodes = lru_cache(65536)(hostlist.expand)


def capacity_in(
    db: Db, window: Window, clusters: Sequence[str], set_aside: SetAside
) -> tuple[Capacity | None, set[str]]:
    """And the clusters that it is of."""
    plan = Plan(fleet.load(db, window, clusters), window, set_aside)
    if not plan.clusters:
        return None, set()
    # A file may name no cluster, which is no doubt where there is only one.
    only = min(plan.clusters) if len(plan.clusters) == 1 else None
    uses: dict[Node, list[Use]] = defaultdict(list)
    hulls = {
        node: (min(spell.start for spell in spells), max(spell.end for spell in spells))
        for node, spells in plan.spells.items()
    }
    if hulls:
        since = max(window.since, min(start for start, _ in hulls.values()))
        until = min(window.until + LEAD_SECONDS, max(end for _, end in hulls.values()))
        for cluster, name, use in _whole_gpus(db, since, until, {name for _, name in hulls}):
            node = only if only is not None and "" in (only, cluster) else cluster, name
            if node in hulls and use.start < hulls[node][1] and use.end > hulls[node][0]:
                uses[node].append(use)
    for cluster, name, use in _shared_slots(db, window):
        node = only if only is not None and "" in (only, cluster) else cluster, name
        if node[0] in plan.clusters:
            uses[node].append(use)
    return plan.capacity(uses), plan.clusters


def _whole_gpus(db: Db, since: int, until: int, wanted: set[str]) -> Iterator[tuple[str, str, Use]]:
    """Slurm records a job's GPUs in total, so they are taken to be spread evenly over its nodes."""
    query = """SELECT a.cluster, a.nodelist, a.start, a."end", l."end", coalesce(a.gpus, l.gpus)
        FROM ledger l JOIN allocations a USING (id)
        WHERE l."end" > ?1 AND l.start < ?2 AND l.pool = 'gpu' AND l.pieces IS NULL
        UNION ALL
        SELECT r.cluster, r.nodelist, r.start, r."end", r."end", coalesce(r.gpus, l.gpus)
        FROM ledger l INDEXED BY ledger_unusual JOIN allocations a USING (id)
        JOIN allocations r ON r.raw_id = a.raw_id AND r.cluster = a.cluster
            AND r.start BETWEEN l.start AND a.start
        WHERE (l.pool != 'gpu' OR l.pieces IS NOT NULL)
            AND l."end" > ?1 AND l.start < ?2 AND l.pool = 'gpu'"""
    for cluster, nodelist, start, _, end, gpus in db.execute(query, (since, until)):
        names = _nodes(nodelist or "")
        if not wanted.isdisjoint(names):
            use = Use(start, end, gpus / len(names))
            yield from ((cluster, name, use) for name in wanted.intersection(names))


def _shared_slots(db: Db, window: Window) -> Iterator[tuple[str, str, Use]]:
    """Where no hook saw which GPU a job's slots were on, a node's slots count as one GPU."""
    query = """SELECT a.cluster, a.nodelist, l.start, l."end", h.node, h.position
        FROM ledger l INDEXED BY ledger_unusual JOIN allocations a USING (id)
        LEFT JOIN holds h ON h.raw_id = a.raw_id AND h.cluster = a.cluster
            AND h."begin" BETWEEN l.start - 5 AND l."end"
        WHERE (l.pool != 'gpu' OR l.pieces IS NOT NULL)
            AND l."end" > ? AND l.start < ? AND l.pool NOT IN ('gpu', 'mig')"""
    for cluster, nodelist, start, end, node, position in db.execute(query, window):
        for name in [node] if node else _nodes(nodelist or ""):
            yield cluster, name, Use(start, end, 0, position or 0)
