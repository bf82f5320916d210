"""How often this site interrupts a job, and how often a job has failed before."""

from collections.abc import Iterable
from typing import NamedTuple

from slurm_hooks.ledger.allocations import Allocation
from slurm_hooks.ledger.attempts import DAY
from slurm_hooks.store.database import Db

RATE_DAYS = 90
REPEAT_DAYS = 7


class Rate(NamedTuple):
    events: int
    per_second: float


def recount(db: Db, days: Iterable[int]) -> None:
    """Totals by the day on which attempts ended, so that no query reads months of them."""
    for day in days:
        db.execute("DELETE FROM interruptions WHERE day = ?", (day,))
        db.execute(
            f"""INSERT INTO interruptions
            SELECT ?1, a.cluster, coalesce(a."partition", ''), sum(l."end" - l.start),
                sum((l."end" - l.start) * coalesce(a.nodes, 1)),
                sum(l.state = 'NODE_FAIL'), sum(l.state = 'PREEMPTED')
            FROM ledger l JOIN allocations a USING (id)
            WHERE l."end" >= ?1 * {DAY} AND l."end" < (?1 + 1) * {DAY} GROUP BY 2, 3""",
            (day,),
        )


def rate_for(db: Db, row: Allocation) -> Rate:
    """Failures by the node across its cluster, and preemptions by the job in its partition."""
    query = """SELECT total(node_failures), total(node_seconds),
            total(preemptions * ("partition" = ?1)), total(seconds * ("partition" = ?1))
        FROM interruptions WHERE day > ?2 - ?3 AND day <= ?2 AND cluster = ?4"""
    values = row.partition or "", row.end // DAY, RATE_DAYS, row.cluster
    failures, node_seconds, preemptions, seconds = db.execute(query, values).fetchone()
    per_second = failures * (row.nodes or 1) / (node_seconds or 1) + preemptions / (seconds or 1)
    return Rate(int(failures + preemptions), per_second)


def same_failures(db: Db, row: Allocation) -> int:
    """How many of a user's jobs of one name lately ended as this one did. An array is one."""
    query = """SELECT count(DISTINCT CAST(job_id AS INTEGER)) FROM allocations
        WHERE state IN ('FAILED', 'OUT_OF_MEMORY') AND user = ? AND name = ?
        AND "end" BETWEEN ? AND ? AND state = ? AND exit_code IS ? AND cluster = ?"""
    span = row.end - REPEAT_DAYS * DAY, row.end
    values = row.user, row.name, *span, row.state, row.exit_code, row.cluster
    return int(db.execute(query, values).fetchone()[0])
