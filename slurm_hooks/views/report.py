"""The view of a cluster over a window."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.allocations import RUNAWAY
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, Tally, Window, hours, total
from slurm_hooks.ledger.readings import MICROS
from slurm_hooks.store import clusters, queries
from slurm_hooks.store.database import Db
from slurm_hooks.views.common import View, figures, iso, shares
from slurm_hooks.words import POOL_UNITS, amount, counted, percent

UNKNOWN = "(unknown)"
_BREAKDOWNS = ("state", "user", "account", "kind", "cluster")
_LARGEST_LOSSES = 10


def report_view(
    db: Db,
    window: Window,
    selection: queries.Selection,
    fleet_gpus: int | None,
    now: int,
    zone: tzinfo | None,
) -> View:
    query = queries.WindowQuery(db, window, selection)
    sums = query.sums("pool", "estimated", *_BREAKDOWNS)
    whole = {key: part for key, part in sums.items() if key[0] == "gpu"}
    everything = total(whole.values())
    capacity = None
    if fleet_gpus is not None:
        capacity = _capacity(fleet_gpus, window, max(now, queries.last_end(db)), everything)
    view = {
        "since": iso(window.since, zone),
        "until": iso(window.until, zone),
        "base": "allocated" if capacity is None else "capacity",
        "fleet_gpus": fleet_gpus,
        "capacity_hours": None if capacity is None else capacity / MICROS_PER_HOUR,
        "unallocated_hours": capacity and (capacity - everything.allocated) / MICROS_PER_HOUR,
        "attempts": everything.attempts,
        "estimated_hours": sum(p.allocated for k, p in whole.items() if k[1]) / MICROS_PER_HOUR,
        **figures(everything, capacity),
        "shares": shares(everything),
        **{f"by_{name}": _by(whole, place) for place, name in enumerate(_BREAKDOWNS, 2)},
        "other_pools": {pool: part for pool, part in _by(sums, 0).items() if pool != "gpu"},
        "largest_losses": _largest_losses(db, query),
    }
    view["headline"] = _headline(view)
    view["notes"] = list(_notes(view, clusters.untracked(db)))
    return view


def _capacity(gpus: int, window: Window, present: int, used: Tally) -> int:
    # Hours that are still to come were not there to be used.
    capacity = gpus * max(0, min(window.until, present) - window.since) * MICROS
    if used.allocated > capacity:
        raise GpueffError(
            f"jobs held {amount(used.allocated / MICROS_PER_HOUR)} GPU-hours, more than "
            f"{counted(gpus, 'GPU')} can give in this window; check --gpus and --cluster"
        )
    return capacity


def _by(sums: dict[tuple[Any, ...], Tally], place: int) -> dict[str, View]:
    parts = defaultdict(list)
    for key, part in sums.items():
        parts[key[place] or UNKNOWN].append(part)
    totals = {name: total(own) for name, own in parts.items()}
    ranked = sorted(totals.items(), key=lambda item: (-item[1].allocated, item[0]))
    return {name: {"attempts": own.attempts, **figures(own)} for name, own in ranked}


def _largest_losses(db: Db, query: queries.WindowQuery) -> list[View]:
    tallies = query.largest_losses(_LARGEST_LOSSES)
    ranked = sorted(
        (entry.attempt for entry in queries.with_ids(db, list(tallies))),
        key=lambda a: (-tallies[a.row.id].lost_held, a.start, a.row.raw_id),
    )
    return [
        {
            "job_id": attempt.row.job_id,
            "user": attempt.row.user,
            "name": attempt.row.name,
            "state": attempt.state,
            "gpus": attempt.gpus,
            "hours": hours(tallies[attempt.row.id]),
        }
        for attempt in ranked[:_LARGEST_LOSSES]
    ]


def _headline(view: View) -> str:
    spent, ratios = view["hours"], view["factors"]
    if not spent["allocated"]:
        return "No job held a whole GPU in this window."
    if ratios["effective"] is None:
        held = f"Jobs held {amount(spent['allocated'])} GPU-hours"
        if view["capacity_hours"]:
            held += f", {percent(ratios['allocation'], 1)} of capacity"
        if not spent["lost_held"]:
            return f"{held}. None is known to have been lost."
        up_to = "up to " if spent["lost_held_unconfirmed"] else ""
        share = percent(1 - ratios["reliability_by_held"], 1)
        return (
            f"{held}. The work of {up_to}{amount(spent['lost_held'])} of them ({share}) was lost."
        )
    if view["capacity_hours"]:
        fleet = counted(view["fleet_gpus"], "GPU")
        base = f"the {amount(view['capacity_hours'])} GPU-hours of {fleet}"
    else:
        base = f"the {amount(spent['allocated'])} allocated GPU-hours"
    share = percent(ratios["effective"], 2)
    share = f"At least {share}" if spent["lost_unconfirmed"] else share
    outcome = "was kept or is still running" if spent["pending"] else "was kept"
    return f"{share} of {base} produced work that {outcome}."


def _notes(view: View, untracked: list[str]) -> Iterator[str]:
    spent, ratios = view["hours"], view["factors"]
    if spent["allocated"] and not ratios["coverage"]:
        yield (
            "These figures are from sacct alone. With the hooks installed, the report also shows "
            "idle and unused GPUs, cold start, and the work that was kept."
        )
    elif spent["allocated"] and ratios["effective"] is None:
        yield (
            f"Only {percent(ratios['coverage'], 1)} of the allocated hours were observed, "
            "too little for an effective utilisation."
        )
    if spent["lost_held_unconfirmed"]:
        yield (
            '"Up to" marks loss where it cannot be told whether the job had saved its work. '
            "Many such jobs had."
        )
    if view["estimated_hours"]:
        yield (
            f"{amount(view['estimated_hours'])} GPU-hours have only a mean for the whole run, "
            "so figures cut from them are estimates."
        )
    if runaway := view["by_state"].get(RUNAWAY):
        yield (
            f"Slurm never recorded the end of {counted(runaway['attempts'], 'attempt')} (RUNAWAY); "
            "each stops at its last sign of life."
        )
    for pool, part in view["other_pools"].items():
        yield f"Not counted above: {amount(part['hours']['allocated'])} {POOL_UNITS[pool]}."
    for cluster in untracked:
        yield (
            f"Cluster {cluster} does not track gres/gpu, so its counts of GPUs are the hooks', "
            "and jobs that no hook saw are missing."
        )
