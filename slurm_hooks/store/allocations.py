"""Slurm's rows in the database."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from slurm_hooks.ledger.allocations import Allocation, Step, Usage, merge, same_row
from slurm_hooks.store.database import Db, chunks, note_changed, slots

_FLAT = Allocation._fields[:-2]
_FIELDS = (*_FLAT, *Usage._fields, "id")
COLUMNS = ",".join(f'a."{field}"' for field in _FIELDS)
WIDTH = len(_FIELDS)
_USAGE_AT = len(_FLAT)
_SAVE = (
    f"INSERT OR REPLACE INTO allocations ({COLUMNS.replace('a.', '')}) VALUES ({slots(_FIELDS)})"
)


def from_columns(values: Sequence[Any]) -> Allocation:
    usage = Usage._make(values[_USAGE_AT : WIDTH - 1])
    return Allocation._make((*values[:_USAGE_AT], usage, values[WIDTH - 1]))


def with_raw_ids(db: Db, raw_ids: Sequence[str]) -> list[Allocation]:
    query = f"SELECT {COLUMNS} FROM allocations a WHERE raw_id IN ({slots(raw_ids)})"
    return [from_columns(values) for values in db.execute(query, raw_ids)]


def save(db: Db, rows: Iterable[Allocation]) -> None:
    """Add rows, merging each with any earlier sighting of it."""
    next_id = db.execute("SELECT coalesce(max(id), 0) + 1 FROM allocations").fetchone()[0]
    for chunk in chunks(rows):
        known = _Sightings(_candidates(db, chunk))
        changed: dict[int, Allocation] = {}
        for row in chunk:
            old = known.find(row)
            if old is None:
                new = Allocation._make((*row[:-1], next_id))
                next_id += 1
            elif row[:-1] == old[:-1] or (new := merge(old, row)) == old:
                continue
            elif new.raw_id != old.raw_id:
                rename = "UPDATE OR IGNORE series SET raw_id = ? WHERE raw_id = ?"
                db.execute(rename, (new.raw_id, old.raw_id))
            known.put(new)
            changed[new.id] = new
        _write(db, changed.values())


def hold_back_steps(db: Db, steps: Iterable[Step]) -> None:
    """Keep steps until `attach_steps`, by when their allocation rows have been read."""
    db.execute("CREATE TEMP TABLE IF NOT EXISTS steps (cluster, job_id, start, usage)")
    values = ((*step[:3], json.dumps(step.usage)) for step in steps)
    db.executemany("INSERT INTO steps VALUES (?,?,?,?)", values)


def attach_steps(db: Db) -> None:
    hold_back_steps(db, ())
    for cluster, job_id, start, usage in db.execute("SELECT * FROM steps"):
        during = [
            row
            for row in _with_ids(db, [job_id])
            if row.job_id == job_id and cluster in ("", row.cluster)
            if row.start <= start <= row.end
        ]
        if during:
            row = max(during, key=lambda row: row.start)
            _write(db, [row._replace(usage=row.usage.plus(Usage(*json.loads(usage))))])
    db.execute("DELETE FROM steps")


def live(db: Db, cluster: str) -> list[Allocation]:
    query = f"""SELECT {COLUMNS} FROM allocations a
        WHERE cluster = ? AND state IN ('RUNNING', 'SUSPENDED')"""
    return [from_columns(values) for values in db.execute(query, (cluster,))]


def _write(db: Db, rows: Iterable[Allocation]) -> None:
    rows = list(rows)
    db.executemany(_SAVE, ((*row[:_USAGE_AT], *row.usage, row.id) for row in rows))
    note_changed(db, (row.raw_id for row in rows))


def _candidates(db: Db, rows: Sequence[Allocation]) -> list[Allocation]:
    ids = {row.raw_id for row in rows} | {row.job_id for row in rows}
    return [row for chunk in chunks(ids) for row in _with_ids(db, chunk)]


def _with_ids(db: Db, ids: Sequence[str]) -> list[Allocation]:
    """Rows that have one of these as their JobIDRaw or their JobID."""
    rows = with_raw_ids(db, ids)
    if tasks := [job_id for job_id in ids if not job_id.isdigit()]:
        query = f"""SELECT {COLUMNS} FROM allocations a
            WHERE job_id != raw_id AND job_id IN ({slots(tasks)})"""
        rows += map(from_columns, db.execute(query, tasks))
    return rows


class _Sightings:
    """Rows by either of their ids, as a file may have only one."""

    def __init__(self, rows: Iterable[Allocation]) -> None:
        self._rows: dict[str, dict[int, Allocation]] = defaultdict(dict)
        for row in rows:
            self.put(row)

    def put(self, row: Allocation) -> None:
        self._rows[row.raw_id][row.id] = self._rows[row.job_id][row.id] = row

    def find(self, row: Allocation) -> Allocation | None:
        for key in (row.raw_id, row.job_id):
            for other in self._rows[key].values():
                if same_row(other, row):
                    return other
        return None
