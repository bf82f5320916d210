"""Copying batches from the journal to the spool, in a child, because a shared file system hangs."""

import logging
import os
import pwd
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from slurm_hooks.node.children import Child
from slurm_hooks.node.journal import Journal
from slurm_hooks.spool import Batch

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 120
_BATCHES_A_TRIP = 200


class Shipper:
    def __init__(self, journal: Journal, spool: str, user: str) -> None:
        self._journal = journal
        self._write = partial(write, Path(spool), user)
        self._child: Child | None = None
        self._names: list[str] = []
        self._deadline = 0.0
        self._wanted = False
        self._complaint = ""

    @property
    def under_way(self) -> "Connection[Any, Any] | None":
        return self._child.pipe if self._child and self._names else None

    def request(self) -> None:
        self._wanted = True

    def advance(self) -> None:
        """Note how the last trip went, and start the next if one is wanted. Never waits."""
        if self._child is not None and self._names:
            self._hear(self._child)
        # A child that is stuck in the kernel is the only one until it comes back.
        if self._wanted and not self._names and (self._child is None or self._child.is_gone()):
            self._wanted = False
            if batches := self._journal.outbox(_BATCHES_A_TRIP):
                self._child = Child("gpueff-shipper", partial(self._write, batches))
                self._names = [batch.name for batch in batches]
                self._deadline = time.monotonic() + _PATIENCE_SECONDS

    def _hear(self, child: Child) -> None:
        try:
            if child.pipe.poll():
                complaint = child.pipe.recv()
            elif time.monotonic() > self._deadline:
                complaint = "the spool does not answer"
            else:
                return
        except (EOFError, OSError):
            complaint = "the shipper died"
        child.kill(wait_seconds=0.1)
        names, self._names = self._names, []
        if not complaint:
            self._journal.forget(names)
            self._wanted = True
        elif complaint != self._complaint:
            log.warning("batches stay in the journal for now: %s", complaint)
        self._complaint = complaint


def write(
    spool: Path,
    user: str,
    batches: Sequence[Batch],
    pipe: "Connection[Any, Any]",
    keep: bool = True,
) -> None:
    try:
        _become(user)
        os.umask(0o027)
        for batch in batches:
            path = spool / batch.name
            # Never the spool itself: where it is not mounted, that would hide batches on this node.
            path.parent.mkdir(exist_ok=True)
            unfinished = path.with_suffix(".part")
            with unfinished.open("wb") as file:
                file.write(batch.content)
                file.flush()
                os.fsync(file.fileno())
            unfinished.rename(path)
            if not keep:
                path.unlink()
    except OSError as error:
        pipe.send(str(error))
    else:
        pipe.send("")


def _become(user: str) -> None:
    """Root may be squashed on the spool. Without the service user, stay as we are."""
    with suppress(KeyError):
        account = pwd.getpwnam(user)
        if os.geteuid() == 0:
            os.setgroups([])
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
