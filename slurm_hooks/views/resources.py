"""A job's GPU memory and energy, and how much of its CPUs, memory and time limit it used."""

from collections.abc import Sequence

from slurm_hooks.ledger.allocations import Allocation
from slurm_hooks.ledger.entries import Entry
from slurm_hooks.ledger.factors import ratio
from slurm_hooks.store.ledger import GpuUse
from slurm_hooks.views.common import View
from slurm_hooks.views.gpus import MICROJOULES_PER_KWH


def resources(entries: Sequence[Entry], uses: Sequence[GpuUse]) -> View:
    powered = sum(use.totals.power_observed_us for use in uses)
    energy = sum(use.totals.energy_uj for use in uses) / MICROJOULES_PER_KWH
    sized = [use for use in uses if use.peak_memory_mib is not None]
    fullest = max(sized, key=lambda use: use.peak_memory_mib or 0, default=None)
    # Slurm has a step's CPU time and memory only once the step has ended.
    rows = [entry.attempt.row for entry in entries if entry.attempt.ended]
    timed = [row for row in rows if row.usage.cpu_seconds and row.cpus]
    limited = [entry.attempt.row for entry in entries if entry.attempt.row.limit_seconds]
    memory = (ratio(row.usage.peak_memory_bytes, (row.memory_mib or 0) * 2**20) for row in rows)
    return {
        "peak_gpu_memory_mib": fullest and fullest.peak_memory_mib,
        "gpu_memory_total_mib": fullest and fullest.memory_total_mib,
        "energy_kwh": energy if powered else None,
        "energy_coverage": ratio(powered, sum(entry.tally.allocated for entry in entries)),
        "cpu_efficiency": ratio(
            sum(row.usage.cpu_seconds or 0 for row in timed),
            sum((row.cpus or 0) * elapsed(row) for row in timed),
        ),
        "memory_efficiency": max((m for m in memory if m is not None), default=None),
        "time_limit_efficiency": max(
            (elapsed(row) / (row.limit_seconds or 1) for row in limited), default=None
        ),
    }


def elapsed(row: Allocation) -> int:
    return max(0, row.end - row.start - (row.suspended_seconds or 0))
