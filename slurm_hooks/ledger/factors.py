"""The ratios. Each divides sums; none is an average of ratios."""

from slurm_hooks.ledger.hours import Tally

MIN_COVERAGE = 0.5


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def factors(sums: Tally, capacity_us: int | None = None) -> dict[str, float | None]:
    """Without a capacity, the three effective figures are of allocated time."""
    base = sums.allocated if capacity_us is None else capacity_us
    safe = sums.kept + sums.pending
    if sums.allocated == 0:
        effective = 0.0 if capacity_us else None
    elif sums.observed < MIN_COVERAGE * sums.allocated:
        effective = None
    else:
        effective = ratio(sums.allocated * safe, base * sums.observed)
    return {
        "allocation": ratio(sums.allocated, capacity_us),
        "coverage": ratio(sums.observed, sums.allocated),
        "activity": ratio(sums.busy, sums.observed),
        "reliability": ratio(sums.busy - sums.lost, sums.busy),
        "cold_start": ratio(safe, sums.busy - sums.lost),
        "effective": effective,
        "effective_low": ratio(sums.kept, base),
        "effective_high": ratio(safe + sums.unobserved + sums.lost_unconfirmed, base),
        "reliability_by_count": ratio(sums.ended_normally, sums.ended),
        "reliability_by_held": ratio(sums.allocated - sums.lost_held, sums.allocated),
    }
