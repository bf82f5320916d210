"""Reading a job's mark file. Its user controls every byte of it."""

import os
import re
import stat
import zlib
from typing import NamedTuple

from slurm_hooks.ledger.attempts import CLOCK_SKEW_SECONDS

MAX_BYTES = 65536
_LINE = re.compile(
    rb"^[ \t]*(ready|checkpoint|service)(?:[ \t]+(\d{1,20})(?:\.\d*)?)?[ \t\r]*$",
    re.MULTILINE | re.IGNORECASE,
)


class Cursor(NamedTuple):
    """How much of the file has been read, and what that part was."""

    size: int = 0
    checksum: int = 0
    modified_ns: int = 0


def read_new(
    path: str | os.PathLike[str], cursor: Cursor, begin: int, now: int
) -> tuple[set[tuple[int, str]], Cursor]:
    """The times and words of the marks that are new since a cursor."""
    try:
        # Without O_NONBLOCK, a lease on the file would make the open wait.
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return set(), cursor
    try:
        status = os.fstat(descriptor)
        unchanged = (status.st_size, status.st_mtime_ns) == (cursor.size, cursor.modified_ns)
        if unchanged or not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            return set(), cursor
        content = os.read(descriptor, min(status.st_size, 2 * MAX_BYTES))
        after = Cursor(len(content), zlib.crc32(content), status.st_mtime_ns)
        if status.st_size > MAX_BYTES:
            os.ftruncate(descriptor, 0)
            after = Cursor()
    except OSError:
        return set(), cursor
    finally:
        os.close(descriptor)
    # `>>` leaves the earlier content in place; `>` does not, or writes the same again.
    appended = len(content) > cursor.size and zlib.crc32(content[: cursor.size]) == cursor.checksum
    written = min(max(int(status.st_mtime), begin), now)
    return _marks(content[cursor.size :] if appended else content, begin, written, now), after


def _marks(content: bytes, begin: int, written: int, now: int) -> set[tuple[int, str]]:
    times: dict[str, list[int]] = {}
    for word, stated in _LINE.findall(content):
        time = int(stated) if stated and int(stated) <= now else written
        # An earlier time would reach another attempt, or another job that had this id.
        if time >= begin - CLOCK_SKEW_SECONDS:
            times.setdefault(word.decode().lower(), []).append(max(time, begin))
    # Only the first of each word and the last checkpoint count, so a flood stores three or four.
    kept = {(min(found), word) for word, found in times.items()}
    return kept | {(max(found), word) for word, found in times.items() if word == "checkpoint"}
