"""Dropping old detail. The ledger's totals stay, even if they are worked out again."""

from collections import defaultdict

from slurm_hooks.ledger.attempts import DAY
from slurm_hooks.ledger.readings import ACTIVE_PERCENT, HOUR
from slurm_hooks.store.database import Db
from slurm_hooks.store.timelines import KEPT_FOR_GOOD

_HOURS_A_RUN = 20_000
# What is read around an instant to find readiness or teardown.
_MARGIN_SECONDS = 300


def thin(db: Db, now: int, days: int) -> None:
    """Keep an old timeline only for the hours in which a phase begins or ends."""
    query = "SELECT series_id, hour FROM timelines WHERE stored_day < ? LIMIT ?"
    old = defaultdict(list)
    for series, hour in db.execute(query, (now // DAY - days, _HOURS_A_RUN)).fetchall():
        old[series].append(hour)
    for series, hours in old.items():
        needed = _needed(db, series)
        if needed is None:
            later = "UPDATE timelines SET stored_day = ? WHERE series_id = ? AND hour = ?"
            db.executemany(later, ((now // DAY, series, hour) for hour in hours))
            continue
        keep = f"UPDATE timelines SET stored_day = {KEPT_FOR_GOOD} WHERE series_id = ? AND hour = ?"
        db.executemany(keep, ((series, hour) for hour in hours if hour in needed))
        drop = "DELETE FROM timelines WHERE series_id = ? AND hour = ?"
        db.executemany(drop, ((series, hour) for hour in hours if hour not in needed))
    db.execute("DELETE FROM node_states WHERE until < ?", (now - days * DAY,))


def _needed(db: Db, series: int) -> set[int] | None:
    """None while its job runs or is not known, when its phases are still to be found."""
    query = """SELECT l.ended OR l.start = l."end", l.start, l."end", l.ready, l.saved, a.start
        FROM series s JOIN allocations a ON a.raw_id = s.raw_id LEFT JOIN ledger l ON l.id = a.id
        WHERE s.id = ?"""
    rows = db.execute(query, (series,)).fetchall()
    if not rows or any(row[0] == 0 for row in rows):
        return None
    instants = {instant for row in rows for instant in row[1:] if instant is not None}
    hours = {
        (at + shift) // HOUR for at in instants for shift in (-_MARGIN_SECONDS, 0, _MARGIN_SECONDS)
    }
    active = """SELECT min(hour), max(hour) FROM series_hours
        WHERE series_id = ? AND hour BETWEEN ? AND ? AND peak_util >= ?"""
    for _, start, end, *_ in rows:
        if start is not None:
            hours.update(
                db.execute(active, (series, start // HOUR, end // HOUR, ACTIVE_PERCENT)).fetchone()
            )
    return hours
