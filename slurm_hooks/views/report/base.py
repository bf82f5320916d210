"""What a window's percentages are of: a capacity where one is known, or else allocated hours."""

from collections.abc import Collection
from typing import NamedTuple

from slurm_hooks.ledger.capacity import Capacity, base_seconds, summed
from slurm_hooks.ledger.hours import Window
from slurm_hooks.ledger.readings import MICROS
from slurm_hooks.store import clusters
from slurm_hooks.views.report.scope import Scope

# Slurm's records of jobs and of nodes can be a few seconds apart.
_SLACK = 1.001


class Base(NamedTuple):
    name: str = "allocated"
    micros: int | None = None
    capacity: Capacity | None = None
    why_unknown: str | None = None


def base_of(
    scope: Scope,
    window: Window,
    allocated_us: int,
    job_clusters: Collection[str],
    capacity: Capacity | None,
    capacity_clusters: set[str],
) -> Base:
    request = scope.request
    if not scope.is_whole_centre:
        return Base()
    if request.fleet_gpus:
        micros = request.fleet_gpus * (window.until - window.since) * MICROS
        return Base("fleet", micros) if allocated_us <= micros else Base()
    sole = len(capacity_clusters) == 1 and len(set(job_clusters) - {""}) <= 1
    unnamed = sole and ("" in capacity_clusters or set(job_clusters) - {""} <= capacity_clusters)
    if capacity is None or not (unnamed or set(job_clusters) <= capacity_clusters):
        return Base(
            why_unknown="Slurm's record of the fleet does not cover this window; give --gpus, "
            "or import `sacctmgr show event`"
        )
    if not clusters.has_jobs_since(scope.db, window.since, capacity_clusters):
        return Base(
            why_unknown="jobs have not been read from sacct for all of this window; "
            "run `gpueff reconcile --since`"
        )
    micros = round(base_seconds(summed(capacity), request.base) * MICROS)
    if allocated_us > micros * _SLACK:
        return Base(why_unknown="jobs held more GPU-hours than Slurm's record of the fleet allows")
    return Base(request.base, max(micros, allocated_us), capacity)
