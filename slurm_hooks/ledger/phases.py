"""The two instants that cut an attempt into start-up, productive and at-risk time."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_hooks.ledger.attempts import Attempt
from slurm_hooks.ledger.facts import Correction, Mark, Meter
from slurm_hooks.ledger.kinds import KindRule, kind_of
from slurm_hooks.ledger.readiness import infer_ready

NO_CHECKPOINT = "no checkpoint seen"


class Phases(NamedTuple):
    kind: str
    kind_source: str
    ready: int | None
    ready_source: str | None
    saved: int
    saved_source: str

    def cuts(self, attempt: Attempt) -> tuple[int, int]:
        """Where start-up stops, and where the time at risk starts."""
        if self.ready is None:
            return attempt.start, self.saved
        started_up = min(self.ready, self.saved) if attempt.ended else self.ready
        return started_up, max(started_up, self.saved)


def marks_of(
    attempt: Attempt, marks: Sequence[Mark], grace_end: int, previous_end: int | None
) -> list[Mark]:
    """An attempt's marks. A checkpoint on the edge between two attempts is the earlier one's."""
    return [
        mark._replace(time=min(mark.time, attempt.end))
        for mark in marks
        if (
            attempt.start <= mark.time <= grace_end and mark.time != previous_end
            if mark.mark == "checkpoint"
            else attempt.start <= mark.time <= attempt.end and mark.time != grace_end
        )
    ]


def phases_of(
    attempt: Attempt,
    rules: Sequence[KindRule],
    marks: Sequence[Mark] = (),
    timelines: Sequence[Meter] = (),
    corrections: Sequence[Correction] = (),
) -> Phases:
    kind, kind_source = kind_of(attempt.row, rules, any(m.mark == "service" for m in marks))
    corrected_saved = None
    for correction in corrections:
        if correction.kind is not None:
            kind, kind_source = correction.kind, "correction"
        if correction.saved is not None:
            corrected_saved = min(max(correction.saved, attempt.start), attempt.end)
    checkpoints = [mark.time for mark in marks if mark.mark == "checkpoint"]

    ready = min((mark.time for mark in marks if mark.mark == "ready"), default=None)
    ready_source = "mark"
    if ready is None and timelines and kind != "interactive":
        ready, ready_source = infer_ready(timelines, attempt.start, attempt.end), "inferred"
    if ready is not None and checkpoints and min(checkpoints) < ready:
        ready, ready_source = min(checkpoints), "first checkpoint"

    if corrected_saved is not None:
        saved, saved_source = corrected_saved, "correction"
    elif attempt.state == "COMPLETED":
        saved, saved_source = attempt.end, "completed"
    elif kind != "batch":
        saved, saved_source = attempt.end, "used as it was made"
    elif checkpoints:
        saved, saved_source = max(checkpoints), "checkpoint"
    else:
        saved, saved_source = attempt.start, NO_CHECKPOINT
    return Phases(
        kind, kind_source, ready, None if ready is None else ready_source, saved, saved_source
    )
