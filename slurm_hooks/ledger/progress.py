"""What a job's own reports of progress say: its pace, and whether it has stopped."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from slurm_hooks.ledger.facts import Progress

_STALL_SECONDS, _STALL_GAPS = 600, 5


class Pace(NamedTuple):
    """Between its first report and its last advance, as a resumed job does not start from 0."""

    unit: str
    done: float
    since: int
    until: int
    flops_each: float | None
    # It has reported no advance for far longer than it ever had before.
    stopped: bool


def pace_of(reports: Sequence[Progress], end: int) -> Pace | None:
    """Every rank may report the same count, so only a new highest one is an advance."""
    if not reports:
        return None
    unit = Counter(report.unit for report in reports).most_common(1)[0][0]
    first, *later = (report for report in reports if report.unit == unit)
    advances = [first]
    for report in later:
        if report.done > advances[-1].done:
            advances.append(report)
    last = advances[-1]
    if last.time == first.time:
        return None
    gaps = sorted(b.time - a.time for a, b in pairwise(advances))
    patience = max(_STALL_SECONDS, _STALL_GAPS * gaps[len(gaps) // 2], 2 * gaps[-1])
    span = first.time, last.time
    return Pace(unit, last.done - first.done, *span, last.flops_each, end - last.time > patience)
