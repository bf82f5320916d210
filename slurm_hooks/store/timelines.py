"""Readings, packed by GPU and hour.

`series_hours` holds running totals up to the end of each hour. Any integral is therefore two
look-ups and at most two packed hours, however long the job.
"""

import json
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from slurm_hooks.ledger.facts import MemorySize, Series
from slurm_hooks.ledger.readings import (
    ACTIVE_PERCENT,
    HOUR,
    MEMORY_USED,
    UTIL,
    Reading,
    Stretch,
    Totals,
    integrate,
    peak,
    stretches,
)
from slurm_hooks.store.database import Db, note_changed, slots

TOTALS = ",".join(Totals._fields)
KEPT_FOR_GOOD = 2**31
_SHIFT = ",".join(f"{field} = {field} + ?" for field in Totals._fields)
_ACTIVE_HOURS = """SELECT hour FROM series_hours
    WHERE series_id = ? AND hour BETWEEN ? AND ? AND peak_util >= ? ORDER BY hour"""
_HAS_HOUR = "SELECT 1 FROM series_hours WHERE series_id = ? AND hour = ?"
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class StoredMeter:
    """The stored readings of one series. It remembers what it has read."""

    def __init__(
        self, db: Db, series_id: int, series: Series, memory_total_mib: float | None = None
    ) -> None:
        self.id = series_id
        self.series = series
        self._db = db
        self.memory_total_mib = memory_total_mib
        self._totals: dict[int, Totals] = {}
        self._hours: dict[int, list[Reading]] = {}

    def until(self, instant: int) -> Totals:
        totals = self._totals.get(instant)
        if totals is None:
            hour, into_hour = divmod(instant, HOUR)
            totals = _totals_before(self._db, self.id, hour)
            if into_hour and (readings := self._readings(hour)):
                totals = totals.plus(integrate(readings, hour * HOUR, instant))
            elif into_hour:
                # Of an hour whose timeline has been dropped, only the totals are known.
                whole = _totals_before(self._db, self.id, hour + 1).minus(totals)
                totals = totals.plus(Totals._make(part * into_hour // HOUR for part in whole))
            self._totals[instant] = totals
        return totals

    def activity(self, start: int, end: int) -> Iterator[Stretch]:
        for (hour,) in self._db.execute(_ACTIVE_HOURS, (*self._range(start, end), ACTIVE_PERCENT)):
            within = max(start, hour * HOUR), min(end, (hour + 1) * HOUR)
            yield from stretches(self._readings(hour), UTIL, *within)

    def last_active(self, start: int, end: int) -> int | None:
        query = f"{_ACTIVE_HOURS} DESC"
        for (hour,) in self._db.execute(query, (*self._range(start, end), ACTIVE_PERCENT)):
            within = max(start, hour * HOUR), min(end, (hour + 1) * HOUR)
            for _, until, util in reversed(stretches(self._readings(hour), UTIL, *within)):
                if util >= ACTIVE_PERCENT:
                    return int(until)
        return None

    def peak_memory_mib(self, start: int, end: int) -> float | None:
        _, first, last = self._range(start, end)
        query = "SELECT max(peak_memory_mib) FROM series_hours WHERE series_id = ?"
        query += " AND hour > ? AND hour < ?"
        peaks = [
            self._db.execute(query, (self.id, first, last)).fetchone()[0],
            *(peak(self._readings(hour), MEMORY_USED, start, end) for hour in {first, last}),
        ]
        return max((value for value in peaks if value is not None), default=None)

    def finest_seconds(self, start: int, end: int) -> float | None:
        query = "SELECT min(finest_seconds) FROM series_hours"
        query += " WHERE series_id = ? AND hour BETWEEN ? AND ?"
        finest: float | None = self._db.execute(query, self._range(start, end)).fetchone()[0]
        return finest

    def _range(self, start: int, end: int) -> tuple[int, int, int]:
        return self.id, start // HOUR, (end - 1) // HOUR

    def _readings(self, hour: int) -> list[Reading]:
        if hour not in self._hours:
            self._hours[hour] = _load(self._db, self.id, hour)
        return self._hours[hour]


def meters(db: Db, raw_ids: Sequence[str]) -> list[StoredMeter]:
    rows = db.execute(f"SELECT * FROM series WHERE raw_id IN ({slots(raw_ids)})", raw_ids)
    return [StoredMeter(db, row[0], Series(*row[1:5]), row[5]) for row in rows]


def save(db: Db, series: Series, readings: Sequence[Reading]) -> None:
    """Add readings. One that is already stored changes nothing."""
    by_hour = defaultdict(list)
    for reading in readings:
        for hour in range(int(reading.start // HOUR), -int(-reading.end // HOUR)):
            by_hour[hour].append(reading)
    series_id = _series_id(db, series)
    query = "SELECT max(hour) FROM series_hours WHERE series_id = ?"
    latest = db.execute(query, (series_id,)).fetchone()[0]
    today = int(time.time()) // (24 * HOUR)
    changed = False
    for hour in sorted(by_hour):
        is_new = latest is None or hour > latest
        stored = [] if is_new else _load(db, series_id, hour)
        if not (is_new or stored) and db.execute(_HAS_HOUR, (series_id, hour)).fetchone():
            continue  # Its timeline has been dropped, so what is new in these cannot be told.
        merged = list(dict.fromkeys(stored + by_hour[hour]))
        if len(merged) == len(stored):
            continue
        changed = True
        span = hour * HOUR, (hour + 1) * HOUR
        totals = _totals_before(db, series_id, hour).plus(integrate(merged, *span))
        if not is_new and hour < latest:
            shift = totals.minus(_totals_before(db, series_id, hour + 1))
            update = f"UPDATE series_hours SET {_SHIFT} WHERE series_id = ? AND hour > ?"
            db.execute(update, (*shift, series_id, hour))
        finest = min((r.end - r.start for r in merged if r.util is not None), default=None)
        peaks = peak(merged, UTIL, *span), peak(merged, MEMORY_USED, *span)
        row = (series_id, hour, *totals, *peaks, finest)
        db.execute(f"INSERT OR REPLACE INTO series_hours VALUES ({slots(row)})", row)
        packed = (series_id, hour, today, _pack(merged))
        db.execute("INSERT OR REPLACE INTO timelines VALUES (?,?,?,?)", packed)
    if changed:
        note_changed(db, [series.raw_id])


def save_memory_size(db: Db, size: MemorySize) -> None:
    query = (
        "UPDATE series SET memory_total_mib = max(coalesce(memory_total_mib, 0), ?) WHERE id = ?"
    )
    db.execute(query, (size.memory_total_mib, _series_id(db, size.series)))
    note_changed(db, [size.series.raw_id])


def _series_id(db: Db, series: Series) -> int:
    query = "SELECT id FROM series WHERE cluster = ? AND raw_id = ? AND node = ? AND gpu = ?"
    if row := db.execute(query, series).fetchone():
        return int(row[0])
    insert = "INSERT INTO series (cluster, raw_id, node, gpu) VALUES (?,?,?,?)"
    return db.execute(insert, series).lastrowid or 0


def _totals_before(db: Db, series_id: int, hour: int) -> Totals:
    query = f"""SELECT {TOTALS} FROM series_hours
        WHERE series_id = ? AND hour < ? ORDER BY hour DESC LIMIT 1"""
    return Totals(*db.execute(query, (series_id, hour)).fetchone() or ())


def _load(db: Db, series_id: int, hour: int) -> list[Reading]:
    query = "SELECT readings FROM timelines WHERE series_id = ? AND hour = ?"
    row = db.execute(query, (series_id, hour)).fetchone()
    return list(map(Reading, *json.loads(zlib.decompress(row[0])))) if row else []


def _pack(readings: Sequence[Reading]) -> bytes:
    # A small window: setting up zlib's default one costs more than packing an hour.
    packer = zlib.compressobj(level=1, wbits=10, memLevel=4)
    return packer.compress(_encode(list(zip(*readings, strict=True))).encode()) + packer.flush()
