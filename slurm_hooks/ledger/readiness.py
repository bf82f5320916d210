"""Readiness without a mark: the start of the first sustained activity."""

from collections.abc import Iterable, Sequence

from slurm_hooks.ledger.facts import Meter
from slurm_hooks.ledger.readings import ACTIVE_PERCENT, MICROS, Stretch

SUSTAINED_SECONDS = 60
# A loop that waits for its input drops to 0% for a sample or two, and is working all the same.
PAUSE_SECONDS = 15


def infer_ready(meters: Sequence[Meter], start: int, end: int) -> int | None:
    earliest = end
    trusted = None
    for meter in meters:
        horizon = min(end, earliest + PAUSE_SECONDS + 2 * SUSTAINED_SECONDS)
        began = first_sustained(meter.activity(start, horizon))
        if began is None:
            continue
        earliest = min(earliest, began)
        if (trusted is None or began < trusted) and _watched_until(meter, start, began):
            trusted = began
    # A GPU that was at work when its readings began may have been so for long.
    return trusted if trusted is not None and trusted - earliest <= PAUSE_SECONDS else None


def first_sustained(activity: Iterable[Stretch]) -> int | None:
    began = last_active = None
    for start, end, util in activity:
        if util < ACTIVE_PERCENT:
            continue
        if began is None or last_active is None or start - last_active > PAUSE_SECONDS:
            began = start
        last_active = end
        if end - began >= SUSTAINED_SECONDS:
            return int(began)
    return None


def _watched_until(meter: Meter, start: int, instant: int) -> bool:
    """Whether the gaps before an instant are too short to hide earlier sustained activity."""

    def gap_since(since: int) -> float:
        observed_us = meter.until(instant).observed_us - meter.until(since).observed_us
        return instant - since - observed_us / MICROS

    lately = max(start, instant - PAUSE_SECONDS - 1)
    return gap_since(start) < SUSTAINED_SECONDS and gap_since(lately) <= PAUSE_SECONDS
