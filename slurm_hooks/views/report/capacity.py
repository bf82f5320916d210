"""The fleet: where its hours went, how full it was, and why free GPUs stayed free."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

from slurm_hooks.ledger import capacity as rules
from slurm_hooks.ledger.factors import ratio
from slurm_hooks.ledger.free import JOB_SIZES
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, Tally, hours
from slurm_hooks.ledger.readings import HOUR
from slurm_hooks.store import snapshots
from slurm_hooks.views.common import View
from slurm_hooks.views.report.base import Base
from slurm_hooks.views.report.scope import UNKNOWN, Scope, percentiles

_HEADINGS = (
    *(rules.SHARED, *rules.UNAVAILABLE),
    *(rules.SET_ASIDE, rules.RESERVED, rules.BEFORE_MAINTENANCE),
)


def capacity_view(scope: Scope, base: Base, hourly: Sequence[float]) -> View:
    capacity = base.capacity
    owners = sorted(capacity.by_owner.items(), key=lambda item: -item[1][1]) if capacity else []
    return {
        "hours": capacity and _hours(rules.summed(capacity)),
        "by_model": {
            model or UNKNOWN: _hours(seconds)
            for model, seconds in sorted(capacity.by_model.items() if capacity else ())
        },
        "gpus_held": percentiles(hourly),
        "heat_map": _heat_map(scope, hourly),
        "free": _free(scope) if scope.is_whole_centre else {},
        "reservations": {
            scope.names("owner", owner): {"hours": reserved / HOUR, "idle_hours": idle / HOUR}
            for owner, (reserved, idle) in owners
        },
    }


def waterfall(base: Base, sums: Tally) -> list[View]:
    """Levels, and the steps between them. `offset` and `share` are fractions of the first level."""
    spent = hours(sums)
    level = spent["allocated"] or 0
    rows: list[tuple[str, float, bool]] = []
    if base.micros is not None:
        fleet = _hours(rules.summed(base.capacity)) if base.capacity else {}
        top = fleet.get("installed", base.micros / MICROS_PER_HOUR)
        rows.append(("installed" if fleet else "fleet", top, True))
        for heading in _HEADINGS:
            rows += [(heading, fleet[heading], False)] if fleet.get(heading) else []
            if heading == rules.UNAVAILABLE[-1] and fleet and fleet["schedulable"] != top:
                rows.append(("schedulable", fleet["schedulable"], True))
        steps = sum(amount for _, amount, is_level in rows if not is_level)
        rows.append(("unallocated", max(0, top - steps - level), False))
    rows.append(("allocated", level, True))
    if sums.observed:
        buckets = ("unobserved", "unused", "idle", "cold_start", "lost", "pending")
        rows += [(bucket, spent[bucket] or 0, False) for bucket in buckets if spent[bucket]]
        rows.append(("kept", spent["kept"] or 0, True))
    elif level:
        lost = spent["lost_held"] or 0
        rows += [("lost_held", lost, False), ("not_measured", level - lost, True)]
    top = running = rows[0][1]
    steps_down = []
    for key, amount, is_level in rows:
        running = amount if is_level else max(0, running - amount)
        offset = 0 if is_level else ratio(running, top)
        steps_down.append(
            {"key": key, "hours": amount, "offset": offset, "share": ratio(amount, top)}
        )
    return steps_down if top else []


def _hours(seconds: dict[str, float]) -> dict[str, float]:
    bases = {base: rules.base_seconds(seconds, base) for base in rules.BASES}
    every = seconds | bases | {heading: seconds.get(heading, 0) for heading in _HEADINGS}
    return {key: every[key] / HOUR for key in dict.fromkeys((*bases, *every))}


def _heat_map(scope: Scope, hourly: Sequence[float]) -> View:
    """The mean of GPUs held, for each hour of each weekday from Monday."""
    cells = defaultdict(list)
    for index, gpus in enumerate(hourly):
        moment = datetime.fromtimestamp(scope.elapsed.since + index * HOUR, scope.request.zone)
        cells[moment.weekday(), moment.hour].append(gpus)
    means = {cell: sum(own) / len(own) for cell, own in cells.items()}
    most = max(means.values(), default=0)
    grid = [[means.get((day, hour)) for hour in range(24)] for day in range(7)]
    return {"most": most, "gpus": grid, "shares": [[ratio(g, most) for g in day] for day in grid]}


def _free(scope: Scope) -> View:
    return {
        model or UNKNOWN: {
            "hours": free / HOUR,
            "stranded_hours": stranded / HOUR,
            "stranded": ratio(stranded, free),
            "usable": {
                str(size): ratio(u, free) for size, u in zip(JOB_SIZES, usable, strict=True)
            },
        }
        for model, free, stranded, *usable in snapshots.free(
            scope.db, scope.elapsed, scope.request.clusters
        )
    }
