"""One pass over the window's attempts, for what sums cannot give."""

import json
from collections import defaultdict
from itertools import accumulate
from typing import NamedTuple

from slurm_hooks.ledger.hours import Window
from slurm_hooks.ledger.readings import HOUR
from slurm_hooks.views.report.scope import Scope

_MAX_HOURS = 24 * 366 * 30


class Waited(NamedTuple):
    """The waits of attempts that are alike in these."""

    gpus: int
    kind: str
    partition: str | None
    gpu_model: str | None


class Spans(NamedTuple):
    # The mean of GPUs held, and of GPUs waited for by jobs that did start, in each hour.
    held: list[float]
    wanted: list[float]
    waits: dict[Waited, list[int]]
    on_limits: list[int]
    start_ups: dict[str, list[int]]
    without_reason: int


class _Hourly:
    def __init__(self, window: Window) -> None:
        self._since = window.since
        self._length = min(window.until - window.since, _MAX_HOURS * HOUR)
        self._steps = [0] * (self._length // HOUR + 2)
        self._parts = [0] * len(self._steps)

    def change(self, instant: int, gpus: int) -> None:
        """From an instant on, there are this many more GPUs."""
        offset = instant - self._since
        if offset <= 0:
            self._steps[0] += gpus
        elif offset < self._length:
            self._steps[offset // HOUR] += gpus
            self._parts[offset // HOUR] += gpus * (offset % HOUR)

    def means(self) -> list[float]:
        lengths = (min(HOUR, self._length - start) for start in range(0, self._length, HOUR))
        levels = zip(accumulate(self._steps), self._parts, lengths, strict=False)
        return [level - part / length for level, part, length in levels]


def spans_of(scope: Scope) -> Spans:
    held, wanted = _Hourly(scope.elapsed), _Hourly(scope.elapsed)
    waits: dict[tuple[object, ...], list[int]] = defaultdict(list)
    start_ups = defaultdict(list)
    on_limits = []
    without_reason = 0
    since = scope.elapsed.since
    for row in scope.query.spans():
        gpus, kind, _, _, start, end, pieces, eligible, on_limit, ready = row
        for piece_start, piece_end, count in (
            json.loads(pieces) if pieces else ((start, end, gpus),)
        ):
            held.change(piece_start, count)
            held.change(piece_end, -count)
        if start < since:
            continue
        if ready is not None:
            start_ups[kind].append(ready - start)
        # A resize resets Eligible.
        if eligible is None or eligible > start or pieces:
            continue
        if on_limit:
            on_limits.append(start - eligible)
        else:
            without_reason += on_limit is None
            waits[row[:4]].append(start - eligible)
            wanted.change(eligible, gpus)
            wanted.change(start, -gpus)
    alike = {Waited._make(key): own for key, own in waits.items()}
    return Spans(held.means(), wanted.means(), alike, on_limits, start_ups, without_reason)
