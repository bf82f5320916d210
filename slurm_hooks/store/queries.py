"""Reading the ledger: one job, or sums over a window."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from slurm_hooks import hostlist
from slurm_hooks.ledger.entries import Entry
from slurm_hooks.ledger.hours import Tally, Window, tally, total
from slurm_hooks.ledger.load import FULL_MEMORY
from slurm_hooks.store import gpu_groups
from slurm_hooks.store.database import Db, chunks, slots
from slurm_hooks.store.ledger import entries_where

GROUPS = {
    "user": "a.user",
    "account": "a.account",
    "partition": 'a."partition"',
    "qos": "a.qos",
    "name": "a.name",
    "cluster": "a.cluster",
    "gpu_model": "a.gpu_model",
    "state": "l.state",
    "kind": "l.kind",
    "pool": "l.pool",
    "job": "l.job",
    "attempt": "l.id",
    "estimated": "l.estimated",
    "fills_memory": f"coalesce(l.memory_fill >= {FULL_MEMORY}, 0)",
}
_JOINED = "ledger l JOIN allocations a USING (id)"


class Selection(NamedTuple):
    """Which attempts to count. An empty list allows any value."""

    cluster: Sequence[str] = ()
    user: Sequence[str] = ()
    account: Sequence[str] = ()
    partition: Sequence[str] = ()
    state: Sequence[str] = ()
    kind: Sequence[str] = ()
    pool: Sequence[str] = ()
    gpu_model: Sequence[str] = ()
    node: Sequence[str] = ()


def of_job(db: Db, job_id: str, with_tasks: bool = True) -> list[Entry]:
    """The attempts of a job id, and of the tasks or components under it, oldest first."""
    ids = """SELECT id FROM allocations WHERE raw_id = ?1
        UNION SELECT id FROM allocations WHERE job_id != raw_id AND job_id = ?1"""
    for separator, next_character in ("_`", "+,") if with_tasks else ():
        between = f"> ?1 || '{separator}' AND {{0}} < ?1 || '{next_character}'"
        ids += f""" UNION SELECT id FROM allocations WHERE raw_id {between.format("raw_id")}
            UNION SELECT id FROM allocations
            WHERE job_id != raw_id AND job_id {between.format("job_id")}"""
    entries = entries_where(db, f"l.id IN ({ids})", [job_id])
    return sorted(entries, key=lambda entry: (entry.attempt.start, entry.attempt.end))


def with_ids(db: Db, ids: Sequence[int]) -> Iterator[Entry]:
    for chunk in chunks(ids):
        yield from entries_where(db, f"l.id IN ({slots(chunk)})", chunk)


def names_of(db: Db, ids: Sequence[int]) -> dict[int, tuple[Any, ...]]:
    """Each attempt's job id, user, name and state."""
    query = f"SELECT l.id, a.job_id, a.user, a.name, l.state FROM {_JOINED} WHERE l.id IN"
    return {r[0]: r[1:] for c in chunks(ids) for r in db.execute(f"{query} ({slots(c)})", c)}


def ended_since(db: Db, cluster: str, since: int) -> dict[str, int]:
    """The last end of each job, array or het job in which an attempt has ended since then."""
    query = f"""SELECT CAST(a.job_id AS INTEGER), max(l."end") FROM {_JOINED}
        WHERE l."end" >= ? AND l.ended AND a.cluster = ? GROUP BY +CAST(a.job_id AS INTEGER)"""
    return {str(job): end for job, end in db.execute(query, (since, cluster))}


def running(db: Db, cluster: str, raw_id: str, start: int | None) -> Entry | None:
    condition = "a.raw_id = ? AND a.cluster = ? AND l.start = ? AND l.state = 'RUNNING'"
    return next(entries_where(db, condition, (raw_id, cluster, start)), None)


def extent(db: Db) -> Window | None:
    """From the first start to the last end, and past an attempt that has no length there."""
    query = 'SELECT min(start), max(max("end"), max(start) + 1) FROM ledger'
    first, last = db.execute(query).fetchone()
    return None if first is None else Window(first, last)


def running_extent(db: Db) -> Window | None:
    query = f"""SELECT min(l.start), max(l."end") + 1 FROM {_JOINED}
        WHERE a.state IN ('RUNNING', 'SUSPENDED')"""
    first, last = db.execute(query).fetchone()
    return None if first is None else Window(first, last)


def last_end(db: Db) -> int:
    return db.execute('SELECT max("end") FROM ledger').fetchone()[0] or 0


def first_start(db: Db, far_enough: int) -> int:
    """The first start, or some start before `far_enough`, which is quicker to find."""
    query = 'SELECT start FROM ledger WHERE "end" < ? LIMIT 1'
    early = db.execute(query, (far_enough,)).fetchone()
    return int((early or db.execute("SELECT min(start) FROM ledger").fetchone())[0] or 2**62)


def any_in(db: Db, window: Window) -> bool:
    query = 'SELECT 1 FROM ledger WHERE "end" > ? AND start < ? LIMIT 1'
    return db.execute(query, window).fetchone() is not None


class WindowQuery:
    """Sums of the selected attempts, clipped to a window.

    SQL adds up the attempts that lie inside it. The ledger cuts those that touch an edge.
    """

    def __init__(self, db: Db, window: Window, selection: Selection) -> None:
        self._db = db
        self.window = window
        condition, values = _condition(db, selection)
        self._overlapping = f'l."end" >= ? AND l.start < ? AND {condition}', [*window, *values]
        self._inside = f'l."end" > ? AND l."end" < ? AND l.start >= ? AND {condition}'
        self._values = [window.since, window.until, window.since, *values]
        on_edge = f"""l.id IN (SELECT id FROM ledger WHERE "end" >= ?1 AND start <= ?2
            AND NOT ("end" > ?1 AND "end" < ?2 AND start >= ?1)) AND {condition}"""
        self._cut: dict[int, Tally] = {}
        self._cut_losses: dict[int, Tally] = {}
        entries = list(entries_where(db, on_edge, [*window, *values]))
        gpus = gpu_groups.watched(
            db, [e.attempt.row.id for e in entries if e.tally.observed], window
        )
        for entry in entries:
            part = tally(entry.attempt, entry.phases, gpus.get(entry.attempt.row.id, ()), window)
            if any(part):
                self._cut[entry.attempt.row.id] = part
            if part.lost_held and entry.attempt.pool == "gpu":
                self._cut_losses[entry.attempt.row.id] = part

    def sums(self, *groups: str) -> dict[tuple[Any, ...], Tally]:
        keys = ",".join(GROUPS[group] for group in groups)
        sums = ",".join(f"sum(l.{field})" for field in Tally._fields)
        query = f"SELECT {keys}, {sums} FROM {_JOINED} WHERE {self._inside} GROUP BY {keys}"
        width = len(groups)
        found = {r[:width]: Tally._make(r[width:]) for r in self._db.execute(query, self._values)}
        cut = defaultdict(list)
        for ids in chunks(self._cut):
            query = f"SELECT l.id, {keys} FROM {_JOINED} WHERE l.id IN ({slots(ids)})"
            for row in self._db.execute(query, ids):
                cut[row[1:]].append(self._cut[row[0]])
        for key, parts in cut.items():
            found[key] = total([found.get(key, Tally()), *parts])
        return found

    def spans(self) -> list[Any]:
        return self._select(
            """l.gpus, l.kind, a."partition", a.gpu_model, l.start, l."end", l.pieces, a.eligible,
            a.waited_on_limit, l.ready"""
        )

    def loads(self) -> list[tuple[float, ...]]:
        """By tenths of activity and of memory: observed time, energy, and time with known power.

        An attempt on an edge counts by the share of its length that is inside.
        """
        since, until = self.window
        inside = f'1.0 * (min(l."end", {until:d}) - max(l.start, {since:d})) / (l."end" - l.start)'
        observed = "(l.allocated - l.unobserved)"
        sums = ",".join(f"total({x} * {inside})" for x in (observed, "l.energy_uj", "l.powered_us"))
        activity = f"10.0 * (l.cold_start + l.kept + l.lost + l.pending) / {observed}"
        tenths = f"CAST({activity} AS INTEGER), CAST(10 * l.memory_fill AS INTEGER)"
        return self._select(f"{tenths}, {sums}", "l.gpu_groups IS NOT NULL", "GROUP BY 1, 2")

    def lagging(self) -> list[tuple[str, str | None, str | None, int]]:
        order = "ORDER BY l.allocated DESC, a.raw_id"
        return self._select("a.job_id, a.user, a.name, l.gpus", "l.one_gpu_lags", order)

    def node_failures(self) -> list[tuple[str | None, int, int, int]]:
        columns = 'a.nodelist, l."end", l.lost_held, l.lost_held_unconfirmed'
        return self._select(columns, f"l.state = 'NODE_FAIL' AND {self._ends_inside}")

    def repeated_failures(self, limit: int) -> list[Any]:
        jobs = "count(DISTINCT CAST(a.job_id AS INTEGER))"
        return self._select(
            f"a.user, a.name, l.state, a.exit_code, {jobs}, sum(l.allocated)",
            f"l.state IN ('FAILED', 'OUT_OF_MEMORY') AND a.name != '' AND {self._ends_inside}",
            f"GROUP BY 1, 2, 3, 4 HAVING {jobs} >= 3 ORDER BY 6 DESC, 1, 2, 3, 4 LIMIT {limit:d}",
        )

    def with_progress(self, limit: int) -> list[int]:
        if not self._db.execute("SELECT 1 FROM progress LIMIT 1").fetchone():
            return []
        reports = (
            "l.gpu_groups IS NOT NULL AND EXISTS (SELECT 1 FROM progress WHERE raw_id = a.raw_id)"
        )
        return [
            row[0]
            for row in self._select("l.id", reports, f"ORDER BY l.allocated DESC LIMIT {limit:d}")
        ]

    @property
    def _ends_inside(self) -> str:
        return f'l."end" > {self.window.since:d} AND l."end" <= {self.window.until:d}'

    def _select(self, columns: str, condition: str = "1", rest: str = "") -> list[Any]:
        """Of the whole-GPU attempts that overlap the window. Nothing in them is clipped."""
        overlapping, values = self._overlapping
        query = f"SELECT {columns} FROM {_JOINED} WHERE l.pool = 'gpu' AND {condition}"
        return self._db.execute(f"{query} AND {overlapping} {rest}", values).fetchall()

    def largest_losses(self, limit: int) -> dict[int, Tally]:
        """By their ids, whole-GPU attempts among which are those with the most `lost_held`."""
        columns = ",".join(f"l.{field}" for field in Tally._fields)
        query = f"""SELECT l.id, {columns} FROM {_JOINED}
            WHERE {self._inside} AND l.lost_held > 0 AND l.pool = 'gpu'
            ORDER BY l.lost_held DESC, l.start, a.raw_id LIMIT {limit:d}"""
        inside = {r[0]: Tally._make(r[1:]) for r in self._db.execute(query, self._values)}
        return inside | self._cut_losses


def _condition(db: Db, selection: Selection) -> tuple[str, list[str]]:
    conditions = ["1"]
    values: list[str] = []
    for field, wanted in selection._asdict().items():
        if not wanted:
            continue
        if field == "node":
            nodes = set(wanted)
            on_node = lru_cache(4096)(
                lambda listed, nodes=nodes: not nodes.isdisjoint(hostlist.expand(listed or ""))
            )
            db.create_function("on_wanted_node", 1, on_node)
            conditions.append("on_wanted_node(a.nodelist)")
        elif field == "gpu_model":
            # A job with several models lists them with commas.
            one = "instr(',' || lower(a.gpu_model) || ',', ',' || lower(?) || ',')"
            conditions.append(f"({' OR '.join([one] * len(wanted))})")
            values += wanted
        else:
            conditions.append(f"{GROUPS[field]} IN ({slots(wanted)})")
            values += wanted
    return " AND ".join(conditions), values
