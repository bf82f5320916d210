"""Each model of GPU, and whether to buy more of it."""

from slurm_hooks.ledger.capacity import base_seconds
from slurm_hooks.ledger.factors import MIN_COVERAGE
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, Tally, total
from slurm_hooks.ledger.readings import HOUR, MICROS
from slurm_hooks.views.common import View, figures
from slurm_hooks.views.report.attempts import Spans
from slurm_hooks.views.report.base import Base
from slurm_hooks.views.report.demand import waits_by
from slurm_hooks.views.report.scope import UNKNOWN, Scope, percentiles

ALL = "all GPUs"
HIGH_ALLOCATION, HIGH_ACTIVITY, LONG_WAIT_SECONDS = 0.7, 0.6, HOUR
_FEWEST_WAITS = 10


def pools_view(scope: Scope, base: Base, spans: Spans) -> dict[str, View]:
    sums = scope.by(lambda key: key.gpu_model or "")
    waits = waits_by(spans, lambda alike: alike.gpu_model or "")
    sizes: dict[str, int | None] = dict.fromkeys(sums)
    if base.micros is not None:
        by_model = base.capacity.by_model if base.capacity else {}
        sizes = {m: round(base_seconds(s, base.name) * MICROS) for m, s in by_model.items()}
        everything = total(sums.values())
        unplaced = sum(
            p.allocated for m, p in sums.items() if p.allocated > (sizes.get(m) or 0) * 1.001
        )
        # Where jobs and nodes do not name the same models, only the whole can be judged.
        if len(sizes) < 2 or unplaced > 0.01 * everything.allocated:
            name = next(iter(sizes)) if len(sizes) == 1 else ""
            every_wait = percentiles(wait for own in spans.waits.values() for wait in own)
            sums, sizes, waits = (
                {name or ALL: everything},
                {name or ALL: base.micros},
                {name or ALL: every_wait},
            )
    pools: dict[str, View] = {}
    for model, micros in sizes.items():
        part = sums.get(model, Tally())
        pool = {
            "attempts": part.attempts,
            "capacity_hours": None if micros is None else micros / MICROS_PER_HOUR,
            **figures(part, micros),
            "wait_seconds": waits.get(model, percentiles(())),
        }
        verdict = _verdict(pool, scope.elapsed.until - scope.elapsed.since)
        pools[model or (UNKNOWN if len(sizes) > 1 else ALL)] = pool | dict(
            zip(("verdict", "reason"), verdict, strict=True)
        )
    return dict(sorted(pools.items(), key=lambda item: (-item[1]["hours"]["allocated"], item[0])))


def _verdict(pool: View, seconds: int) -> tuple[str, str]:
    ratios, waits = pool["factors"], pool["wait_seconds"]
    too_little = "too little data"
    if ratios["allocation"] is None:
        return too_little, "Its capacity is not known."
    if seconds < 23 * HOUR:
        return too_little, "The window is under a day."
    is_full = ratios["allocation"] >= HIGH_ALLOCATION
    if is_full and (ratios["coverage"] or 0) < MIN_COVERAGE:
        return too_little, "It is full, but what its GPUs did was mostly not measured."
    if is_full and ratios["activity"] < HIGH_ACTIVITY:
        return "fix the jobs before buying", "It is full, but its jobs leave the GPUs idle."
    if waits["count"] < _FEWEST_WAITS:
        return too_little, f"The waits of fewer than {_FEWEST_WAITS} jobs are known."
    if waits["p90"] >= LONG_WAIT_SECONDS:
        if is_full:
            return "expand", "It is full and busy, and jobs wait long."
        return "fragmentation or policy", "Jobs wait long while GPUs are free."
    if is_full:
        return "keep as it is", "It is full and busy, and waits are short."
    return "consolidate", "GPUs are free, and waits are short."
