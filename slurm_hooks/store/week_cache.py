"""Totals of finished weeks, so that a trend does not read months of attempts.

It is only a cache. A week is dropped whenever anything in it changes, and a reader that misses
one works it out from the ledger.
"""

import json
import zlib
from typing import Any, Literal

from slurm_hooks.ledger.hours import Window
from slurm_hooks.store.database import Db


def get(db: Db, week: Window, settings: str, part: Literal["rows", "detail", "capacity"]) -> Any:
    query = f"SELECT {part} FROM week_cache WHERE since = ? AND until = ? AND settings = ?"
    row = db.execute(query, (*week, settings)).fetchone()
    return row and json.loads(zlib.decompress(row[0]))


def has(db: Db, week: Window, settings: str) -> bool:
    query = "SELECT 1 FROM week_cache WHERE since = ? AND until = ? AND settings = ?"
    return db.execute(query, (*week, settings)).fetchone() is not None


def put(db: Db, week: Window, settings: str, *parts: object) -> None:
    packed = (zlib.compress(json.dumps(part).encode(), 1) for part in parts)
    db.execute("INSERT OR REPLACE INTO week_cache VALUES (?,?,?,?,?,?)", (*week, settings, *packed))


def weeks(db: Db) -> list[Window]:
    return [Window(*row) for row in db.execute("SELECT since, until FROM week_cache")]


def forget(db: Db, span: Window) -> None:
    db.execute("DELETE FROM week_cache WHERE until >= ? AND since <= ?", span)


def drop(db: Db, week: Window) -> None:
    db.execute("DELETE FROM week_cache WHERE since = ? AND until = ?", week)


def keep_since(db: Db, since: int) -> None:
    db.execute("DELETE FROM week_cache WHERE since < ?", (since,))
