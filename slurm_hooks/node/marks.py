"""Reading a job's mark file. Its user controls every byte of it."""

import os
import re
import stat
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from slurm_hooks.ledger.attempts import CLOCK_SKEW_SECONDS

MAX_BYTES = 65536
_LINE = re.compile(
    rb"^[ \t]*(ready|checkpoint|service)(?:[ \t]+(\d{1,20})(?:\.\d*)?)?[ \t\r]*$",
    re.MULTILINE | re.IGNORECASE,
)


_NUMBER = rb"(\d{1,24}(?:\.\d{0,24})?(?:e\+?[012]?\d)?)"
_PROGRESS = re.compile(
    rb"^[ \t]*progress[ \t]+%s(?:[ \t]+([a-z][\w/.-]{0,31})(?:[ \t]+%s)?)?"
    rb"(?:[ \t]+@(\d{1,20}))?[ \t\r]*$" % (_NUMBER, _NUMBER),
    re.MULTILINE | re.IGNORECASE,
)


class Said(NamedTuple):
    """Each mark's time and word; each report's time, count, unit and FLOPs."""

    marks: Sequence[tuple[int, str]] = ()
    progress: Sequence[tuple[int, float, str, float | None]] = ()


class Cursor(NamedTuple):
    """How much of the file has been read, and what that part was."""

    size: int = 0
    checksum: int = 0
    modified_ns: int = 0


def read_new(
    path: str | os.PathLike[str], cursor: Cursor, begin: int, now: int
) -> tuple[Said, Cursor]:
    """What is new since a cursor."""
    try:
        # Without O_NONBLOCK, a lease on the file would make the open wait.
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except OSError:
        return Said(), cursor
    try:
        status = os.fstat(descriptor)
        unchanged = (status.st_size, status.st_mtime_ns) == (cursor.size, cursor.modified_ns)
        if unchanged or not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            return Said(), cursor
        content = os.read(descriptor, min(status.st_size, 2 * MAX_BYTES))
        after = Cursor(len(content), zlib.crc32(content), status.st_mtime_ns)
        if status.st_size > MAX_BYTES:
            os.ftruncate(descriptor, 0)
            after = Cursor()
    except OSError:
        return Said(), cursor
    finally:
        os.close(descriptor)
    # `>>` leaves the earlier content in place; `>` does not, or writes the same again.
    appended = len(content) > cursor.size and zlib.crc32(content[: cursor.size]) == cursor.checksum
    written = min(max(int(status.st_mtime), begin), now)
    return _said(content[cursor.size :] if appended else content, begin, written, now), after


def _said(content: bytes, begin: int, written: int, now: int) -> Said:
    def instant(stated: bytes) -> int | None:
        time = int(stated) if stated and int(stated) <= now + 1 else written
        # An earlier time would reach another attempt, or another job that had this id.
        return min(max(time, begin), now) if time >= begin - CLOCK_SKEW_SECONDS else None

    times: dict[str, list[int]] = {}
    for word, stated in _LINE.findall(content):
        if time := instant(stated):
            times.setdefault(word.decode().lower(), []).append(time)
    # Only the first of each word and the last checkpoint count, so a flood stores three or four.
    kept = {(min(found), word) for word, found in times.items()}
    kept |= {(max(found), word) for word, found in times.items() if word == "checkpoint"}
    reports = [
        (time, float(done), unit.decode() or "steps", float(flops) if flops else None)
        for done, unit, flops, stated in _PROGRESS.findall(content)
        if (time := instant(stated))
    ]
    return Said(sorted(kept), reports[:1] + reports[1:][-1:])
