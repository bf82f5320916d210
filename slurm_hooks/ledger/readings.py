"""GPU readings, and their integral over time."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

# Time is summed in whole microseconds, so totals do not depend on the order of addition.
MICROS = 1_000_000
HOUR = 3600
ACTIVE_PERCENT = 5
MAX_READING_SECONDS = 400 * 24 * HOUR


class Reading(NamedTuple):
    """Means over [start, end), but the peak of memory used. None is unknown."""

    start: float
    end: float
    util: float | None
    memory_util: float | None = None
    memory_used_mib: float | None = None
    power_w: float | None = None


UTIL, MEMORY_UTIL, MEMORY_USED, POWER = range(2, 6)

# Start, end and value.
Stretch = tuple[float, float, float]


class Totals(NamedTuple):
    """Integrals of one GPU's readings, each beside the time for which it is known."""

    observed_us: int = 0
    busy_us: int = 0
    memory_observed_us: int = 0
    memory_busy_us: int = 0
    power_observed_us: int = 0
    energy_uj: int = 0

    def plus(self, other: "Totals") -> "Totals":
        return Totals._make(map(int.__add__, self, other))

    def minus(self, other: "Totals") -> "Totals":
        return Totals._make(map(int.__sub__, self, other))


def percent_or_unknown(value: float | None) -> float | None:
    return value if value is not None and 0 <= value <= 100 else None


def stretches(readings: Iterable[Reading], metric: int, start: float, end: float) -> list[Stretch]:
    """One metric over [start, end), in order and without overlap: the finer reading wins."""
    known = [
        (reading[0], reading[1], value)
        for reading in readings
        if (value := reading[metric]) is not None and reading[0] < end and reading[1] > start
    ]
    if not known:
        return known
    known.sort()
    if any(earlier[1] > later[0] for earlier, later in pairwise(known)):
        known = [s for s in _finest(known) if s[0] < end and s[1] > start]
    if known[0][0] < start:
        known[0] = (start, *known[0][1:])
    if known[-1][1] > end:
        known[-1] = (known[-1][0], end, known[-1][2])
    return known


def _finest(known: Sequence[Stretch]) -> list[Stretch]:
    edges = sorted({edge for stretch in known for edge in stretch[:2]})
    waiting = list(reversed(known))
    # Ties go to the later reading, then the higher, so that arrival order cannot matter.
    candidates: list[tuple[float, float, float]] = []
    resolved = []
    for left, right in pairwise(edges):
        while waiting and waiting[-1][0] <= left:
            start, end, value = waiting.pop()
            heapq.heappush(candidates, (end - start, -end, -value))
        while candidates and -candidates[0][1] <= left:
            heapq.heappop(candidates)
        if candidates:
            resolved.append((left, right, -candidates[0][2]))
    return resolved


def integrate(readings: Sequence[Reading], start: float, end: float) -> Totals:
    sums: list[int] = []
    for metric, scale in ((UTIL, 10), (MEMORY_UTIL, 10), (POWER, 1000)):
        known_ms = integral = 0
        for left, right, value in stretches(readings, metric, start, end):
            milliseconds = round((right - left) * 1000)
            known_ms += milliseconds
            integral += round(milliseconds * scale * value)
        sums += (known_ms * 1000, integral)
    return Totals._make(sums)


def peak(readings: Iterable[Reading], metric: int, start: float, end: float) -> float | None:
    return max(
        (v for r in readings if (v := r[metric]) is not None and r.start < end and r.end > start),
        default=None,
    )
