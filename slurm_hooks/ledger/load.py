"""What an attempt's GPUs did, beyond being busy."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_hooks.ledger.attribution import Gpu

# A job that needs this much of a GPU's memory needs the GPU, however little it computes.
FULL_MEMORY = 0.8
_FEWEST_GPUS = 4
_LAG_SHARE, _LAG_POINTS = 0.75, 0.15


class Load(NamedTuple):
    energy_uj: float = 0
    powered_us: int = 0
    # Of the fullest GPU, at its peak.
    memory_fill: float | None = None
    one_gpu_lags: bool = False


def load_of(gpus: Sequence[Gpu]) -> Load:
    fills = [
        gpu.peak_memory_mib / gpu.meter.memory_total_mib
        for gpu in gpus
        if gpu.peak_memory_mib is not None and gpu.meter.memory_total_mib
    ]
    return Load(
        float(sum(gpu.totals.energy_uj for gpu in gpus)),
        sum(gpu.totals.power_observed_us for gpu in gpus),
        max(fills, default=None),
        _one_lags(gpus),
    )


def _one_lags(gpus: Sequence[Gpu]) -> bool:
    """One GPU that worked, but far less than every other."""
    longest = max((gpu.totals.observed_us for gpu in gpus), default=0)
    seen = [gpu.totals for gpu in gpus if gpu.totals.observed_us > 0.8 * longest]
    if len(seen) < _FEWEST_GPUS:
        return False
    least, next_least, *_ = sorted(totals.busy_us / totals.observed_us for totals in seen)
    return 0.01 <= least < min(_LAG_SHARE * next_least, next_least - _LAG_POINTS)
