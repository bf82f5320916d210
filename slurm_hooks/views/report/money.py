"""Cost, weighted hours, energy and carbon: only with the site's own figures."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from slurm_hooks.ledger.factors import MIN_COVERAGE, ratio
from slurm_hooks.ledger.hours import MICROS_PER_HOUR, Tally, total
from slurm_hooks.views.common import View
from slurm_hooks.views.gpus import MICROJOULES_PER_KWH
from slurm_hooks.views.report.scope import Scope


def weighted(by_model: Mapping[str, Tally], weights: Mapping[str, float]) -> View | None:
    """None unless every model that was used has a figure."""
    sums = dict.fromkeys(("allocated", "observed", "kept"), 0.0)
    for model, part in by_model.items():
        weight = next((w for glob, w in weights.items() if fnmatchcase(model, glob.lower())), None)
        if weight is None and part.allocated:
            return None
        for key in sums:
            sums[key] += (weight or 0) * getattr(part, key) / MICROS_PER_HOUR
    return {**sums, "kept": sums["kept"] if sums["observed"] else None} if weights else None


def money_view(scope: Scope, loads: list[tuple[float, ...]]) -> View:
    config = scope.config
    by_model = scope.by(lambda key: key.gpu_model or "")
    sums, cost = total(by_model.values()), weighted(by_model, config.rates)
    energy_uj, powered_us = (sum(row[place] for row in loads) for place in (3, 4))
    energy = energy_uj / MICROJOULES_PER_KWH if powered_us else None
    carbon = config.report.kg_co2_per_kwh
    enough = sums.observed >= MIN_COVERAGE * sums.allocated
    return {
        "currency": config.report.currency,
        "cost": cost and cost["allocated"],
        "cost_per_kept_hour": ratio(cost["observed"], sums.kept / MICROS_PER_HOUR)
        if cost and enough
        else None,
        "weighted_hours": weighted(by_model, config.weights),
        "energy_kwh": energy,
        "energy_coverage": ratio(min(powered_us, sums.allocated), sums.allocated),
        "carbon_kg": energy * carbon if energy is not None and carbon else None,
    }
