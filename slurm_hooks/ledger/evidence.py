"""Whether an attempt saved its work: a checkpoint was seen, none was saved, or nobody can tell."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_hooks.ledger.attempts import CLOCK_SKEW_SECONDS, Attempt
from slurm_hooks.ledger.facts import BY_OPTION, MAYBE_CHECKPOINT, Mark, Meter, Watch
from slurm_hooks.ledger.readings import ACTIVE_PERCENT, MICROS

SEEN, NONE_SAVED, CANNOT_TELL = "seen", "none saved", "cannot tell"
# A stretch that is observed this well has no room for unseen work.
_WELL_OBSERVED = 0.8


class Evidence(NamedTuple):
    checkpoint: str = CANNOT_TELL
    checkpoint_source: str | None = None
    checkpoints: int = 0
    # Of those whose length is known: their sum, and the middle one.
    saving_seconds: float | None = None
    save_seconds: float | None = None
    # After the last checkpoint, the last thing that may have been another.
    maybe_saved: int | None = None
    teardown_seconds: int | None = None


def checkpoints_of(attempt: Attempt, marks: Sequence[Mark], meters: Sequence[Meter]) -> list[Mark]:
    """In order. Files found before any GPU had worked hold none of its work."""
    found = sorted((mark for mark in marks if mark.mark == "checkpoint"), key=lambda m: m[2:5])
    by_rule = [m for m in found if m.size_bytes is not None and m.source != BY_OPTION]
    if not by_rule:
        return found
    began = _idle_until(attempt, meters)
    early = {mark for mark in by_rule if mark.time < began}
    return [mark for mark in found if mark not in early]


def evidence_of(
    attempt: Attempt,
    checkpoints: Sequence[Mark],
    marks: Sequence[Mark],
    watches: Sequence[Watch],
    meters: Sequence[Meter],
) -> Evidence:
    maybe = max((mark.time for mark in marks if mark.mark == MAYBE_CHECKPOINT), default=None)
    teardown = _teardown_seconds(attempt, meters)
    if not checkpoints:
        none = attempt.ended and _saved_nothing(attempt, watches, meters)
        return Evidence(NONE_SAVED if none else CANNOT_TELL, None, 0, None, None, maybe, teardown)
    saves = _saves(checkpoints)
    lengths = sorted(end - start for start, end in saves if end > start)
    last = checkpoints[-1]
    return Evidence(
        SEEN,
        last.source,
        len(saves),
        sum(lengths) if lengths else None,
        lengths[len(lengths) // 2] if lengths else None,
        maybe if maybe and maybe > last.time + CLOCK_SKEW_SECONDS else None,
        teardown,
    )


def _saves(checkpoints: Sequence[Mark]) -> list[tuple[float, float]]:
    """When each save began and ended. Files, nodes and marks that touch in time are one save."""
    saves: list[tuple[float, float]] = []
    for start, end in sorted((m.time - (m.seconds or 0), m.time) for m in checkpoints):
        if saves and start <= saves[-1][1] + (start == end):
            first, last = saves[-1]
            saves[-1] = (start, end) if first == last else (first, max(last, end * (start < end)))
        else:
            saves.append((start, end))
    return saves


def _saved_nothing(attempt: Attempt, watches: Sequence[Watch], meters: Sequence[Meter]) -> bool:
    own = [w for w in watches if attempt.start - CLOCK_SKEW_SECONDS <= w.begin <= attempt.end]
    if len(attempt.pieces) > 1 or len({watch.node for watch in own}) != attempt.row.nodes:
        return False
    if any(watch.until < attempt.end - 1 for watch in own):
        return False
    doubts = [watch.doubted_at for watch in own if watch.doubted_at]
    return not doubts or max(doubts) < _idle_until(attempt, meters)


def _idle_until(attempt: Attempt, meters: Sequence[Meter]) -> int:
    """The instant before which no GPU is known to have worked, and none can have."""
    began = attempt.end
    for meter in meters:
        stretches = meter.activity(attempt.start, began)
        began = next((int(start) for start, _, util in stretches if util >= ACTIVE_PERCENT), began)
    if not _well_observed(attempt, meters, attempt.start, began):
        return attempt.start
    # A GPU that stays under the threshold may still be doing the job's work.
    busy_us = sum(m.until(began).busy_us - m.until(attempt.start).busy_us for m in meters)
    return began if busy_us <= 0.005 * (began - attempt.start) * MICROS + MICROS else attempt.start


def _teardown_seconds(attempt: Attempt, meters: Sequence[Meter]) -> int | None:
    """For how long every GPU was idle at the end, after some had worked."""
    if not attempt.ended:
        return None
    last = None
    for meter in meters:
        last = meter.last_active(last or attempt.start, attempt.end) or last
        if last == attempt.end:
            return 0
    return (
        attempt.end - last if last and _well_observed(attempt, meters, last, attempt.end) else None
    )


def _well_observed(attempt: Attempt, meters: Sequence[Meter], start: int, end: int) -> bool:
    observed_us = sum(m.until(end).observed_us - m.until(start).observed_us for m in meters)
    return observed_us >= _WELL_OBSERVED * attempt.gpus * (end - start) * MICROS
