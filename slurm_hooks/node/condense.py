"""Folding samples into readings of up to a minute, without blurring a change of activity."""

from collections.abc import Iterable, Iterator, Sequence

from slurm_hooks.ledger.readings import ACTIVE_PERCENT, MEMORY_UTIL, POWER, UTIL, Reading

# Within this spread, cutting a folded minute anywhere is off by under 5 busy seconds.
_STEADY_POINTS = 15


def condense(samples: Iterable[Reading]) -> Iterator[Reading]:
    run: list[Reading] = []
    for sample in samples:
        if run and not _continues(run, sample):
            yield _folded(run)
            run = []
        run.append(sample)
    if run:
        yield _folded(run)


def _continues(run: Sequence[Reading], sample: Reading) -> bool:
    first = run[0]
    if sample.start != run[-1].end or sample.start // 60 != first.start // 60:
        return False
    if any((a is None) != (b is None) for a, b in zip(first, sample, strict=True)):
        return False
    before, now = first.util or 0, sample.util or 0
    same_side = (before >= ACTIVE_PERCENT) == (now >= ACTIVE_PERCENT)
    return same_side and abs(now - before) <= _STEADY_POINTS


def _folded(run: Sequence[Reading]) -> Reading:
    start, end = run[0].start, run[-1].end

    def mean(metric: int) -> float | None:
        if run[0][metric] is None:
            return None
        return round(sum((r[metric] or 0) * (r.end - r.start) for r in run) / (end - start), 1)

    used = max((r.memory_used_mib for r in run if r.memory_used_mib is not None), default=None)
    return Reading(start, end, mean(UTIL), mean(MEMORY_UTIL), used, mean(POWER))
