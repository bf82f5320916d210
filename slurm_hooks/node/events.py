"""The files by which hooks speak to the sampler. A file's own time is the event's."""

import ctypes
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NAME = re.compile(r"(\d+)\.\d+\.(begin|end|resume)")
_KINDS = ("begin", "end", "resume")
_IN_CLOSE_WRITE = 0x8
# After this long, a file without its last line is one that a full disk cut short.
_WRITING_SECONDS = 0.5


class Event(NamedTuple):
    time: float
    kind: str
    job_id: str
    path: Path
    cluster: str = ""
    node: str = ""
    positions: tuple[int, ...] = ()
    uuids: tuple[str | None, ...] = ()
    slurm_conf: str = ""

    @property
    def marks(self) -> Path:
        """Where the epilog has put the job's mark file."""
        return self.path.with_suffix(".marks")


class Events:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # inotify lets a hook wake the sampler with no signal, pipe or process that could block.
        libc = ctypes.CDLL(None, use_errno=True)
        self._inotify: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if libc.inotify_add_watch(self._inotify, bytes(folder), _IN_CLOSE_WRITE) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), f"inotify {folder}")

    def fileno(self) -> int:
        return self._inotify

    def any_waiting(self) -> bool:
        return any(map(_NAME.fullmatch, os.listdir(self._folder)))

    def ready(self, now: float) -> list[Event]:
        """Events in order, up to the first that is still being written."""
        with suppress(BlockingIOError):
            os.read(self._inotify, 1 << 20)
        names = filter(None, map(_NAME.fullmatch, os.listdir(self._folder)))
        events = [_read(self._folder / name[0], name[1], name[2]) for name in names]
        events.sort(key=lambda event: (event.time, _KINDS.index(event.kind)))
        for index, event in enumerate(events):
            if (
                not event.node
                and event.kind != "resume"
                and abs(now - event.time) < _WRITING_SECONDS
            ):
                return events[:index]
        return events


def discard(event: Event) -> None:
    event.marks.unlink(missing_ok=True)
    event.path.unlink(missing_ok=True)


def _read(path: Path, job_id: str, kind: str) -> Event:
    lines = path.read_text(errors="replace").splitlines()
    event = Event(path.stat().st_mtime, kind, job_id, path)
    if len(lines) != 6 or lines[5] != ".":
        return event
    cluster, node, gpus, visible, slurm_conf, _ = lines
    # With MPS or shards, Slurm can name one device more than once.
    positions = tuple(dict.fromkeys(map(int, re.findall(r"\d+", gpus))))
    tokens = (
        visible.split(",") if visible.count(",") + 1 == len(positions) else [""] * len(positions)
    )
    uuids = tuple(token if token.startswith(("GPU-", "MIG-")) else None for token in tokens)
    return event._replace(
        cluster=cluster, node=node, positions=positions, uuids=uuids, slurm_conf=slurm_conf
    )
