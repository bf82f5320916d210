"""The mail database: what waits to be sent, what has been dealt with, and the guard's log."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from slurm_hooks.errors import GpueffError
from slurm_hooks.store.database import explained, lock

VERSION = 1
WAITING, SENT, REFUSED = "waiting", "sent", "refused"
_KEPT_SECONDS = 35 * 86400
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS began (time INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS outbox (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, kind TEXT NOT NULL, user TEXT NOT NULL,
    recipient TEXT NOT NULL, subject TEXT NOT NULL, content BLOB, queued INTEGER NOT NULL,
    state TEXT NOT NULL DEFAULT '{WAITING}', tries INTEGER NOT NULL DEFAULT 0,
    due INTEGER NOT NULL DEFAULT 0, sent INTEGER, error TEXT
);
CREATE INDEX IF NOT EXISTS outbox_by_user ON outbox (user, kind, queued);
CREATE TABLE IF NOT EXISTS asked (
    cluster TEXT, job_id TEXT, user TEXT, recipient TEXT, subject TEXT, time INTEGER,
    PRIMARY KEY (cluster, job_id, user, recipient)
);
CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY, time INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS folded (user TEXT, recipient TEXT, job TEXT, time INTEGER);
CREATE TABLE IF NOT EXISTS advised (user TEXT, week INTEGER, topic TEXT, PRIMARY KEY (user, week));
CREATE TABLE IF NOT EXISTS warnings (
    episode TEXT PRIMARY KEY, mail TEXT NOT NULL, suspended_seconds INTEGER NOT NULL,
    time INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS audit (time INTEGER, action TEXT, job_id TEXT, user TEXT, detail TEXT);
PRAGMA user_version = {VERSION};
"""


class Queued(NamedTuple):
    """`content` is the whole message but its To, as a login's address is found when it is sent."""

    key: str
    kind: str
    user: str
    recipient: str
    subject: str
    content: bytes


class Outbox:
    def __init__(self, db: sqlite3.Connection, now: int) -> None:
        self.db = db
        self.now = now

    def began(self) -> int:
        """When mail was first run. Nothing that is older is mailed."""
        with self.db:
            self.db.execute(
                "INSERT INTO began SELECT ? WHERE NOT EXISTS (SELECT 1 FROM began)", (self.now,)
            )
        return int(self._one("SELECT time FROM began"))

    def add(self, mail: Queued) -> None:
        columns = ",".join(Queued._fields)
        query = f"INSERT OR IGNORE INTO outbox ({columns}, queued) VALUES (?,?,?,?,?,?,?)"
        self.db.execute(query, (*mail, self.now))

    def count(self, user: str, kind: str, seconds: int) -> int:
        query = "SELECT count(*) FROM outbox WHERE user = ? AND kind = ? AND queued > ?"
        return int(self._one(query, user, kind, self.now - seconds))

    def due(self, limit: int) -> list[tuple[int, str, int]]:
        """Each one's number, recipient and tries. What is urgent goes first."""
        query = f"""SELECT id, recipient, tries FROM outbox WHERE state = '{WAITING}' AND due <= ?
            ORDER BY kind != 'warning', kind IN ('digest', 'account'), id LIMIT ?"""
        return self.db.execute(query, (self.now, limit)).fetchall()

    def content(self, number: int) -> bytes:
        return bytes(self._one("SELECT content FROM outbox WHERE id = ?", number))

    def mark_sent(self, number: int) -> None:
        query = (
            f"UPDATE outbox SET state = '{SENT}', sent = ?, content = NULL, error = NULL "
            "WHERE id = ?"
        )
        with self.db:
            self.db.execute(query, (int(time.time()), number))

    def mark_failed(self, number: int, error: str, retry_seconds: int | None) -> None:
        query = "UPDATE outbox SET state = ?, tries = tries + 1, due = ?, error = ? WHERE id = ?"
        state = REFUSED if retry_seconds is None else WAITING
        with self.db:
            self.db.execute(query, (state, self.now + (retry_seconds or 0), error[:300], number))

    def retry_all(self) -> None:
        with self.db:
            self.db.execute(
                f"UPDATE outbox SET state = '{WAITING}', due = 0 WHERE state != '{SENT}'"
            )

    def listing(self, sent_too: bool) -> list[Any]:
        query = f"""SELECT queued, state, kind, recipient, subject, error FROM outbox
            WHERE ? OR state != '{SENT}' ORDER BY id"""
        return self.db.execute(query, (sent_too,)).fetchall()

    def ask(self, rows: Iterable[Sequence[object]]) -> None:
        with self.db:
            self.db.executemany("INSERT OR REPLACE INTO asked VALUES (?,?,?,?,?,?)", rows)

    def asked(self, cluster: str) -> list[Any]:
        return self.db.execute("SELECT * FROM asked WHERE cluster = ?", (cluster,)).fetchall()

    def answered(self, cluster: str, job_id: str) -> None:
        self.db.execute("DELETE FROM asked WHERE cluster = ? AND job_id = ?", (cluster, job_id))

    def is_done(self, key: str) -> bool:
        return self._one("SELECT 1 FROM done WHERE key = ?", key) is not None

    def claim(self, key: str) -> bool:
        """True the first time."""
        query = "INSERT OR IGNORE INTO done VALUES (?,?)"
        return self.db.execute(query, (key, self.now)).rowcount > 0

    def fold(self, user: str, recipient: str, job: object) -> None:
        self.db.execute(
            "INSERT INTO folded VALUES (?,?,?,?)", (user, recipient, json.dumps(job), self.now)
        )

    def folded_since(self) -> dict[str, int]:
        return dict(self.db.execute("SELECT user, min(time) FROM folded GROUP BY user"))

    def take_folded(self, user: str) -> list[tuple[str, Any]]:
        query = "SELECT recipient, job FROM folded WHERE user = ? ORDER BY rowid"
        rows = [(to, json.loads(job)) for to, job in self.db.execute(query, (user,))]
        self.db.execute("DELETE FROM folded WHERE user = ?", (user,))
        return rows

    def note_advice(self, user: str, week: int, topic: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO advised VALUES (?,?,?)", (user, week, topic))

    def advised(self, week: int) -> dict[str, str]:
        return dict(self.db.execute("SELECT user, topic FROM advised WHERE week = ?", (week,)))

    def note_warning(self, episode: str, mail_key: str, suspended_seconds: int) -> None:
        row = episode, mail_key, suspended_seconds, self.now
        self.db.execute("INSERT INTO warnings VALUES (?,?,?,?)", row)

    def warning(self, episode: str) -> tuple[int | None, int] | None:
        """When its mail was delivered, and for how long the job had been suspended by then."""
        query = """SELECT o.sent, w.suspended_seconds FROM warnings w
            LEFT JOIN outbox o ON o.key = w.mail WHERE episode = ?"""
        row = self.db.execute(query, (episode,)).fetchone()
        return row and (row[0], row[1])

    def log(self, action: str, job_id: str, user: str, detail: str) -> None:
        row = int(time.time()), action, job_id, user, detail
        self.db.execute("INSERT INTO audit VALUES (?,?,?,?,?)", row)

    def audit(self) -> list[Any]:
        return self.db.execute("SELECT * FROM audit ORDER BY rowid").fetchall()

    def prune(self) -> None:
        """Unsent mail, the advice given and the audit log are kept."""
        old = (self.now - _KEPT_SECONDS,)
        with self.db:
            self.db.execute("DELETE FROM outbox WHERE sent < ?", old)
            self.db.execute("DELETE FROM done WHERE time < ?", old)
            self.db.execute("DELETE FROM warnings WHERE time < ?", old)

    def _one(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row and row[0]


def path_for(database: str) -> str:
    return f"{database}.mail"


@contextmanager
def opened(database: str, now: int) -> Iterator[Outbox]:
    """For one process at a time, so that no mail goes twice."""
    path = path_for(database)
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file, explained(path):
        lock(file.fileno(), path)
        with closing(sqlite3.connect(path)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise GpueffError(f"{path} was written by a newer gpueff; upgrade to use it")
            db.executescript(_SCHEMA)
            yield Outbox(db, now)
