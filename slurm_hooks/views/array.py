"""How the tasks of an array differ, and which of them failed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from slurm_hooks.ledger.entries import Entry
from slurm_hooks.ledger.factors import factors
from slurm_hooks.ledger.hours import total
from slurm_hooks.views.common import View


def array_view(entries: Sequence[Entry], states: Counter[str]) -> View:
    tasks: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        tasks[entry.attempt.job].append(entry)
    ratios = [factors(total(entry.tally for entry in task)) for task in tasks.values()]
    measured = [task for task in ratios if task["effective"] is not None]
    last = [task[-1] for task in tasks.values()]
    failed = [e.attempt for e in last if e.tally.ended and not e.tally.ended_normally]
    failed.sort(key=lambda attempt: int(attempt.row.job_id.rpartition("_")[2]))
    return {
        "tasks": len(tasks),
        "states": dict(states.most_common()),
        "measured_tasks": len(measured),
        "activity": _spread([task["activity"] or 0 for task in measured]),
        "effective": _spread([task["effective"] or 0 for task in measured]),
        "seconds": _spread(
            [sum(e.attempt.end - e.attempt.start for e in t) for t in tasks.values()]
        ),
        "failed": [
            {"job_id": a.row.job_id, "state": a.state, "exit_code": a.row.exit_code} for a in failed
        ],
    }


def _spread(values: Sequence[float]) -> View | None:
    ranked = sorted(values)
    if not ranked:
        return None
    middle = (ranked[(len(ranked) - 1) // 2] + ranked[len(ranked) // 2]) / 2
    low, high = (ranked[round(share * (len(ranked) - 1))] for share in (0.25, 0.75))
    return {"min": ranked[0], "p25": low, "median": middle, "p75": high, "max": ranked[-1]}
