"""What the reconciler remembers of a cluster: its settings, nodes and waiting queue."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from slurm_hooks.store.database import Db, slots

_AWAIT_SECONDS = 7 * 86400


def save_settings(db: Db, cluster: str, tracks_gpus: bool, kill_wait_seconds: int) -> None:
    db.execute(
        """INSERT INTO clusters VALUES (?,?,?,NULL) ON CONFLICT (cluster) DO UPDATE SET
        tracks_gpus = excluded.tracks_gpus, kill_wait_seconds = excluded.kill_wait_seconds""",
        (cluster, tracks_gpus, kill_wait_seconds),
    )


def untracked(db: Db) -> list[str]:
    return [row[0] for row in db.execute("SELECT cluster FROM clusters WHERE NOT tracks_gpus")]


def only_reconciled(db: Db) -> str | None:
    """The cluster that this database is fed from, if it is just one."""
    names = db.execute("SELECT cluster FROM clusters").fetchall()
    return names[0][0] if len(names) == 1 else None


def complete_until(db: Db, cluster: str) -> int | None:
    """The instant up to which sacct's rows are all stored."""
    row = db.execute("SELECT complete_until FROM clusters WHERE cluster = ?", (cluster,)).fetchone()
    return row[0] if row else None


def set_complete_until(db: Db, cluster: str, instant: int) -> None:
    db.execute("UPDATE clusters SET complete_until = ? WHERE cluster = ?", (instant, cluster))


def awaited(db: Db, cluster: str, now: int) -> dict[str, int]:
    """Jobs that the hooks have reported and sacct not yet, with when each began."""
    db.execute("DELETE FROM awaited_jobs WHERE heard_at < ?", (now - _AWAIT_SECONDS,))
    return dict(
        db.execute('SELECT raw_id, "begin" FROM awaited_jobs WHERE cluster = ?', (cluster,))
    )


def stop_awaiting(db: Db, cluster: str, raw_ids: Iterable[str]) -> None:
    query = "DELETE FROM awaited_jobs WHERE cluster = ? AND raw_id = ?"
    db.executemany(query, ((cluster, raw_id) for raw_id in raw_ids))


def has_holds(db: Db, cluster: str, raw_id: str) -> bool:
    query = "SELECT 1 FROM holds WHERE raw_id = ? AND cluster = ?"
    return db.execute(query, (raw_id, cluster)).fetchone() is not None


def save_snapshot(
    db: Db,
    cluster: str,
    now: int,
    nodes: Sequence[tuple[Any, ...]],
    waiting: Mapping[tuple[str, str, int], int],
) -> None:
    """Record the nodes, each only where it has changed, and the waiting queue."""
    db.execute("INSERT OR IGNORE INTO snapshots VALUES (?,?)", (cluster, now))
    query = "SELECT rowid, * FROM node_states WHERE cluster = ? AND until IS NULL"
    current = {row[2:-2]: row[0] for row in db.execute(query, (cluster,))}
    for node in nodes:
        if current.pop(node, None) is None:
            row = (cluster, *node, now, None)
            db.execute(f"INSERT INTO node_states VALUES ({slots(row)})", row)
    close = "UPDATE node_states SET until = ? WHERE rowid = ?"
    db.executemany(close, ((now, rowid) for rowid in current.values()))
    db.execute("DELETE FROM waiting WHERE cluster = ? AND time = ?", (cluster, now))
    groups = ((cluster, now, *group, jobs) for group, jobs in waiting.items())
    db.executemany("INSERT INTO waiting VALUES (?,?,?,?,?,?)", groups)
