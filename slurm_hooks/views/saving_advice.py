"""Advice on work that was lost, and on how often to save."""

from collections.abc import Iterator

from slurm_hooks.ledger.evidence import CANNOT_TELL, NONE_SAVED
from slurm_hooks.ledger.readings import HOUR
from slurm_hooks.views.common import View
from slurm_hooks.words import duration

# A topic, the hours that it would save, what happened, and what to change.
Finding = tuple[str, float, str, str]

_AT_RANDOM = ("NODE_FAIL", "PREEMPTED")


def saving_findings(attempt: View) -> Iterator[Finding]:
    lost, state, progress = attempt["hours"]["lost"], attempt["state"], attempt["progress"]
    if progress and progress["stalled_hours"]:
        silent = duration(progress["stalled_seconds"])
        text = f"It likely hung: its GPUs stayed busy for {silent} after its last progress."
        change = "Give collectives a timeout, or `scancel` it once progress stops."
        yield "stall", progress["stalled_hours"], text, change
        lost = max(0, lost - progress["stalled_hours"])
    if attempt["checkpoint_interval"] and state in (*_AT_RANDOM, "COMPLETED"):
        yield from _interval(attempt, lost)
    elif lost and state == "TIMEOUT":
        yield (
            "time_limit",
            lost,
            _what_happened(attempt),
            _before_the_limit(attempt) + _hint(attempt),
        )
    elif lost:
        often = "more often" if attempt["checkpoints"] else "checkpoints"
        change = f"Save {often}, and resume from them under --requeue.{_hint(attempt)}"
        yield "checkpoint", lost, _what_happened(attempt), change


def _interval(attempt: View, lost: float) -> Iterator[Finding]:
    interval, save, gpus = attempt["checkpoint_interval"], attempt["save_seconds"], attempt["gpus"]
    best = interval["best_seconds"]
    # An interruption comes half an interval after the last save, on average.
    still_lost = min(1, best / 2 / attempt["seconds_at_risk"]) * lost if lost else 0
    more_saving = (attempt["seconds"] // best - attempt["checkpoints"]) * save * gpus / HOUR
    saving = lost - still_lost - more_saving
    if saving > 0:
        between = duration(interval["seconds_between_interruptions"])
        text = f"A save takes {duration(save)}, and such a job is interrupted every {between} here."
        yield "checkpoint", saving, text, f"Save every {duration(max(best, 60))}."


def _what_happened(attempt: View) -> str:
    if attempt["saved_source"] == CANNOT_TELL:
        return f"It ended {attempt['state']}, and whether it had saved cannot be told."
    if attempt["saved_source"] == NONE_SAVED:
        return f"It ended {attempt['state']} and had saved nothing."
    return (
        f"It ended {attempt['state']} {duration(attempt['seconds_at_risk'])} after its last save."
    )


def _before_the_limit(attempt: View) -> str:
    # Slurm may send the signal up to a minute early, and never promises to the second.
    warning = 120 + 60 * int(2 * (attempt["save_seconds"] or 90) // 60)
    return f"Save on --signal=B:USR1@{warning}, then `scontrol requeue`; or raise --time."


def _hint(attempt: View) -> str:
    unseen = attempt["saved_source"] == CANNOT_TELL
    return " If it does save, print `gpueff: checkpoint` each time." if unseen else ""
